"""Keeps each camera's reference view in the state folder, so that a restart does not excuse a move."""

import base64
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from edged.core.errors import InputError
from edged.core.files import PARTIAL_SUFFIX, write_atomically
from edged.core.text import read_bytes
from edged.core.view import HEIGHT, WIDTH, ReferenceView, View

MAX_FILE_BYTES = 64 * 1024

_EDGE_BYTES = HEIGHT * WIDTH * 2
_EDGE_SCALE = 127  # Edges are stored as int8.


class _Record(BaseModel, allow_inf_nan=False):
    version: Literal[1, 2]  # 2 added the views `covered` and `frozen`.
    camera: str
    view: View
    edges: Annotated[Base64Bytes, Field(min_length=_EDGE_BYTES, max_length=_EDGE_BYTES)]
    sharpness: float
    match: float
    samples: Annotated[int, Field(ge=1)]


def view_path(state_dir: Path, camera: str) -> Path:
    """Where a camera's reference view is kept."""
    return state_dir / "views" / f"{camera}.json"


def remove_other_views(state_dir: Path, cameras: Collection[str]) -> None:
    """Removes the views of all but these cameras, and any file that a crash left half written."""
    for path in {*state_dir.glob("views/*.json"), *state_dir.glob(f"views/.*{PARTIAL_SUFFIX}")}:
        if path.stem not in cameras:
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class ViewFile:
    """The file that holds one camera's reference view."""

    path: Path
    identity: str  # Tells apart the cameras that have had this name.

    def load(self) -> tuple[ReferenceView, View] | None:
        """The reference and the last view. None if there is no file, or it is another camera's."""
        if not os.path.lexists(self.path):
            return None
        try:
            record = _Record.model_validate_json(read_bytes(self.path, MAX_FILE_BYTES))
        except ValidationError:
            raise InputError(f"{self.path} is damaged, or was written by a later edged") from None
        if record.camera != self.identity:
            return None
        edges = np.frombuffer(record.edges, np.int8).reshape(HEIGHT, WIDTH, 2).astype(np.float32)
        edges /= _EDGE_SCALE
        return ReferenceView(edges, record.sharpness, record.match, record.samples), record.view

    def save(self, reference: ReferenceView | None, view: View) -> None:
        """Replaces the file, or removes it when there is no reference."""
        if reference is None:
            self.path.unlink(missing_ok=True)
            return
        record = _Record(
            version=2,
            camera=self.identity,
            view=view,
            edges=base64.b64encode(np.round(reference.edges * _EDGE_SCALE).astype(np.int8).tobytes()),
            sharpness=reference.sharpness,
            match=reference.match,
            samples=reference.samples,
        )
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.path, record.model_dump_json().encode(), 0o600)

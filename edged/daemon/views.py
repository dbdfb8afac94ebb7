"""Gives each camera its view check, and saves what that has learnt, so that a restart excuses no move."""

import base64
import hashlib
import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from edged.config.camera import CameraConfig
from edged.core.errors import InputError
from edged.core.files import PARTIAL_SUFFIX, write_atomically
from edged.core.text import read_bytes
from edged.core.view import HEIGHT, WIDTH, ReferenceView, View
from edged.core.watchdog import MAX_DISK_STALL_S, run_watched
from edged.pipeline.view_check import ViewCheck

MAX_FILE_BYTES = 64 * 1024

_EDGE_BYTES = HEIGHT * WIDTH * 2
_EDGE_SCALE = 127  # Edges are stored as int8.
SAVE_EVERY_S = 6 * 3600.0  # Seldom, so that an idle camera writes under 1 MB a day.

log = logging.getLogger(__name__)


class _Record(BaseModel, allow_inf_nan=False):
    version: Literal[1, 2]  # 2 added the views `covered` and `frozen`.
    camera: str
    view: View
    edges: Annotated[Base64Bytes, Field(min_length=_EDGE_BYTES, max_length=_EDGE_BYTES)]
    sharpness: float
    match: float
    samples: Annotated[int, Field(ge=1)]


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


@dataclass
class _Entry:
    check: ViewCheck
    file: ViewFile
    saved: View | None  # None while no reference is saved.
    saved_at: float
    private: bool = False  # Its reference is a small picture, and so stays in memory.


class CameraViews:
    """The view check of each camera. Only the main thread uses it; the files are written on another."""

    def __init__(self, state_dir: Path, disk: Executor) -> None:
        self._state_dir, self._disk = state_dir, disk
        self._entries: dict[str, _Entry] = {}
        self._writing: Future[None] | None = None
        self._cleared_for: set[str] | None = None  # The cameras whose files were last spared.

    def configure(self, cameras: Mapping[str, CameraConfig]) -> dict[str, ViewCheck]:
        """The checks of these cameras. One that now has another picture starts afresh."""
        self._entries = {name: self._entry(name, config) for name, config in cameras.items()}
        for name, entry in self._entries.items():
            entry.private = cameras[name].private
        return {name: entry.check for name, entry in self._entries.items()}

    def save_if_due(self) -> None:
        """Saves a view that is new, changed or hours old, and removes those of no camera. Call it often."""
        if self._writing and not self._writing.done():
            return
        if (cameras := set(self._entries)) != self._cleared_for:
            self._cleared_for = cameras
            self._write(partial(_remove_others, self._state_dir, cameras))
        for entry in self._entries.values():
            reference = None if entry.private else entry.check.learnt
            view, now = entry.check.status.view, time.monotonic()
            wanted = view if reference else None
            if wanted != entry.saved or (reference and now - entry.saved_at >= SAVE_EVERY_S):
                entry.saved, entry.saved_at = wanted, now
                self._write(partial(_save, entry.file, reference, view))
                return

    def _write(self, work: Callable[[], None]) -> None:
        self._writing = self._disk.submit(run_watched, work, MAX_DISK_STALL_S)

    def _entry(self, name: str, config: CameraConfig) -> _Entry:
        picture = config.source.address, config.size, config.rotate, config.check_view, *config.mask
        identity = hashlib.sha256(ascii(picture).encode())
        file = ViewFile(self._state_dir / "views" / f"{name}.json", identity.hexdigest())
        if (entry := self._entries.get(name)) and entry.file == file:
            return entry
        try:
            reference, view = file.load() or (None, "ok")
        except InputError as error:
            log.warning("cameras.%s: %s; its view is learnt anew", name, error)
            reference, view = None, "ok"
        # A private or masked camera may have left a file of another picture, which must be removed too.
        saved = view if reference or config.private or config.mask else None
        return _Entry(ViewCheck(reference, view), file, saved, time.monotonic())


def _remove_others(state_dir: Path, cameras: set[str]) -> None:
    """Removes the views of all but these cameras, and any file that a crash left half written."""
    try:
        for path in {*state_dir.glob("views/*.json"), *state_dir.glob(f"views/.*{PARTIAL_SUFFIX}")}:
            if path.stem not in cameras:
                path.unlink(missing_ok=True)
    except OSError as error:
        log.warning("cannot remove %s, whose camera is gone: %s", error.filename, error.strerror)


def _save(file: ViewFile, reference: ReferenceView | None, view: View) -> None:
    try:
        file.save(reference, view)
    except OSError as error:
        log.warning("cannot write %s: %s; a restart would forget this view", file.path, error.strerror)

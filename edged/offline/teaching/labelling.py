"""The data set that the page's Teach view makes of one camera, in YOLO format."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from edged.core.errors import InputError, TooLarge
from edged.core.files import make_private_folder, write_atomically
from edged.core.geometry import centre
from edged.core.payloads import Json, rounded
from edged.offline.readers.yolo_dataset import label_file, read_labels, read_yolo_dataset
from edged.offline.teaching.examples import MAX_CLASSES

MAX_FRAMES, MAX_WAITING, MAX_OBJECTS = 200, 20, 40

_Label = Annotated[str, Field(pattern=r"^\p{L}([\w -]{0,30}\w)?$")]
_Place = Annotated[float, Field(ge=0, le=1)]
_Side = Annotated[float, Field(ge=0.001, le=1)]
_OBJECTS = TypeAdapter(list[tuple[_Label, _Place, _Place, _Side, _Side]])


class Labelling:
    """A frame waits in new/ until it is labelled, since trainers take one with no labels for empty."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.waiting, self.file = folder, folder / "new", folder / "data.yaml"

    def frames(self) -> dict[str, Path]:
        """The picture files by name, oldest first."""
        found = [*self.folder.glob("images/*.jpg"), *self.waiting.glob("*.jpg")]
        return dict(sorted((path.name, path) for path in found))

    def room(self) -> int:
        """How many more frames may be gathered."""
        paths = self.frames().values()
        return min(MAX_FRAMES - len(paths), MAX_WAITING - sum(path.parent == self.waiting for path in paths))

    def add(self, jpeg: bytes, series: str) -> None:
        """Saves a frame to be labelled. Its name ends with its series, as that of any saved picture does."""
        make_private_folder(self.waiting)
        write_atomically(self.waiting / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ-%f}-{series}.jpg", jpeg, 0o600)

    def described(self, paths: list[Path]) -> list[Json]:
        """Each frame's name and objects: a label, x, y, width and height for each, or null while it waits."""
        names = self._names()

        def objects(path: Path) -> list[list[object]] | None:
            if not (file := label_file(path)).exists():
                return None
            return [
                [names[class_id], *map(rounded, (*centre(box), box[2] - box[0], box[3] - box[1]))]
                for class_id, box in read_labels(file, len(names), 0)
            ]

        return [{"name": path.name, "objects": objects(path)} for path in paths]

    def label(self, path: Path, body: bytes) -> None:
        """Gives a frame these objects, which are JSON as `described` gives it."""
        try:
            objects = _OBJECTS.validate_json(body)
        except ValidationError:
            fix = "a name has up to 32 letters, digits, spaces or hyphens, and starts with a letter"
            raise InputError("an object needs a name and a box within the frame", fix=fix) from None
        names = [*(known := self._names()), *sorted({each[0] for each in objects} - set(known))]
        if len(objects) > MAX_OBJECTS or len(names) > MAX_CLASSES:
            raise TooLarge(f"that is past the limit of {MAX_OBJECTS} objects or {MAX_CLASSES} names")
        image, labels = self.folder / "images" / path.name, self.folder / "labels" / f"{path.stem}.txt"
        for file in (image, labels):
            make_private_folder(file.parent)
        if names != known:
            document = {"train": "images", "val": "images", "names": names}
            write_atomically(self.file, yaml.safe_dump(document, allow_unicode=True).encode(), 0o600)
        lines = (f"{names.index(label)} {x} {y} {width} {height}\n" for label, x, y, width, height in objects)
        write_atomically(labels, "".join(lines).encode(), 0o600)
        path.replace(image)

    def delete(self, path: Path) -> None:
        """Deletes a frame and its labels."""
        for file in (path, label_file(path)):
            file.unlink(missing_ok=True)

    def _names(self) -> list[str]:
        return list(read_yolo_dataset(self.file, "train").names) if self.file.exists() else []

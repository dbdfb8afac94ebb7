"""The label file of one picture in a YOLO-format data set."""

import re
from pathlib import Path

from edged.core.errors import InputError
from edged.core.text import read_text
from edged.offline.average_precision import TrueBox

MAX_LABEL_FILE_BYTES = 4 * 1024 * 1024
_OVERSHOOT = 0.02  # Labelling tools round, and let a box stick out a little.
_FORM = "write `class x y width height`, with the box's centre and size as fractions of the picture"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)


def read_labels(path: Path, classes: int, keypoint_values: int) -> list[TrueBox]:
    """The boxes in a file. An outline gives its bounding box, and a repeated line counts once."""
    boxes = []
    for number, line in enumerate(read_text(path, MAX_LABEL_FILE_BYTES).split("\n"), 1):
        if fields := _fields(line):
            try:
                boxes.append(_box(fields, classes, keypoint_values))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
    return list(dict.fromkeys(boxes))


def _fields(line: str) -> list[str]:
    """Splits a line into numbers. Beside another separator, a comma is a decimal mark."""
    line = line.partition("#")[0].strip().strip(",;")
    fields = re.split(r",?[\s;]+", line) if re.search(r"[\s;]", line) else line.split(",")
    return [field.replace(",", ".") for field in fields if field]


def _box(fields: list[str], classes: int, keypoint_values: int) -> TrueBox:
    for field in fields:
        if not _NUMBER.fullmatch(field):
            raise InputError(f"{field[:40]} is not a number; {_FORM}")
    class_id, *values = map(float, fields)
    is_box = len(values) in (4, 4 + keypoint_values)
    if not is_box and (keypoint_values or len(values) < 6 or len(values) % 2):
        raise InputError(f"it has {len(fields)} numbers; {_FORM}")
    if not class_id.is_integer() or not 0 <= class_id < classes:
        raise InputError(f"there is no class {fields[0][:40]}; `names` has classes 0 to {classes - 1}")
    for value in values[:4] if is_box else values:
        if not -_OVERSHOOT <= value <= 1 + _OVERSHOOT:
            raise InputError(f"{value:g} is outside 0 to 1; {_FORM}")
    if is_box:
        x, y, width, height = values[:4]
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        box = min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])
    if box[2] <= box[0] or box[3] <= box[1]:
        raise InputError("the box has no width or no height; mend or remove the line")
    return TrueBox(int(class_id), box)

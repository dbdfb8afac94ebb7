"""A YOLO-format data set: the file that describes it, its pictures, and their label files."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from edged.config.document import parse
from edged.config.syntax import Mistake
from edged.core.errors import InputError, TooLarge
from edged.core.text import read_text
from edged.decoders.labels.files import MAX_STRUCTURED_CHARACTERS, labels_from
from edged.imaging import pictures
from edged.offline.average_precision import TrueBox
from edged.offline.readers.folders import is_folder, walk

MAX_CLASSES = 2000
MAX_LIST_BYTES = 32 * 1024 * 1024
FILE_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "obj.data", "train/_darknet.labels")
SPLITS = {"val": "val", "valid": "val", "validation": "val", "test": "test", "train": "train"}  # By spelling.

_YAML = (".yaml", ".yml")
_CLASS_LISTS = ("classes.txt", "labels.txt", "labels/classes.txt", "labels/labels.txt")
_EXAMPLE = "a YOLO data set has lines such as `val: images/val` and `names: [cat, dog]`"

MAX_LABEL_FILE_BYTES = 4 * 1024 * 1024
_OVERSHOOT = 0.02  # Labelling tools round, and let a box stick out a little.
_FORM = "write `class x y width height`, with the box's centre and size as fractions of the picture"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class YoloDataset:
    """One split of a data set."""

    split: str
    names: tuple[str, ...]  # By class number.
    root: Path
    sources: tuple[Path, ...]  # Folders of pictures, and text files that list pictures.
    keypoint_values: int  # How many numbers follow each box in a pose data set.

    def pictures(self, on_error: Callable[[InputError], None]) -> Iterator[Path]:
        """The path of each picture."""
        for source in self.sources:
            if is_folder(source):
                # Some tools put a copy of each picture beside its label file.
                copies = {os.path.realpath(source / "labels")} if is_folder(source / "images") else set()
                yield from walk(source, pictures.SUFFIXES, on_error, frozenset(copies))
                continue
            for line in read_text(source, MAX_LIST_BYTES).split("\n"):
                if name := line.strip():
                    yield _find(name, source.parent, self.root) or source.parent / name

    def true_boxes(self, picture: Path, missing_is_empty: bool) -> list[TrueBox]:
        """The objects in one of its pictures."""
        labels = label_file(picture)
        if os.path.lexists(labels):
            return read_labels(labels, len(self.names), self.keypoint_values)
        if missing_is_empty or not os.path.lexists(picture):  # Reading the picture will report the second.
            return []
        raise InputError(
            f"{picture} has no label file {labels}; if such pictures show no objects, add --missing-is-empty"
        )


def label_file(picture: Path) -> Path:
    """The .txt under `labels` in place of the last `images` in the path, or else beside the picture."""
    folders = [picture.parent]
    parts = (picture if "images" in picture.parts else picture.absolute()).parent.parts
    if indices := [index for index, part in enumerate(parts) if part.lower() == "images"]:
        above, below = parts[: indices[-1]], parts[indices[-1] + 1 :]
        folders[:0] = [Path(*above, name, *below) for name in ("labels", "Labels")]
    paths = [folder / (picture.stem + suffix) for folder in folders for suffix in (".txt", ".TXT")]
    return next(filter(os.path.exists, paths), paths[0])


def choose_split(path: Path, splits: Collection[str], asked: str | None) -> str:
    """The split that was asked for, or else the first that there is of val, test and train."""
    present = [each for each in ("val", "test", "train") if each in splits]
    split = SPLITS.get(asked.lower(), asked.lower()) if asked else next(iter(present), "val")
    if split not in splits:
        others = " or ".join(f"--split {other}" for other in present if split != "train")
        raise InputError(f"{path} has no `{split}`; {f'give {others}' if others else _EXAMPLE}")
    return split


def read_yolo_dataset(path: Path, split: str | None) -> YoloDataset:
    """Reads one split of a data set."""
    document = None
    if path.suffix.lower() not in _YAML:
        data = _without_yaml(path)
    else:
        try:
            document = parse(read_text(path, MAX_STRUCTURED_CHARACTERS), fill_variables=False)
        except Mistake as mistake:
            raise InputError(f"{path}, line {mistake.line}: {mistake.message}") from None
        data = document.data if isinstance(document.data, dict) else {}
    keys = {SPLITS.get(key.lower(), key.lower()): value for key, value in data.items() if value}

    def where(key: str) -> str:
        return f"{path}, line {document.line_of((key,))}" if document else str(path)

    split = choose_split(path, keys, split)
    if "names" not in keys:
        raise InputError(f"{path} has no `names`; {_EXAMPLE}")
    names = _class_names(keys["names"], where("names"))
    if keys.get("nc", str(len(names))) != str(len(names)):
        raise InputError(f"{where('nc')}: `nc` differs from the {len(names)} classes in `names`; mend either")
    # `path` is often that of the machine that trained the model, so the file's own folder is tried too.
    root = _find(str(keys.get("path", ".")), path.parent) or path.parent
    sources = []
    for name in map(str, keys[split] if isinstance(keys[split], list) else [keys[split]]):
        # Roboflow writes ../valid/images for a folder beside the file. One above it is another export's.
        own = _find(name.removeprefix("../"), root) if re.fullmatch(r"\.\./\w+/images", name) else None
        if not (source := own or _find(name, root, path.parent)):
            other = "" if split == "train" else ", or give another --split"  # Roboflow names empty ones too.
            raise InputError(f"{where(split)}: there is no {root / name}; mend `{split}` or `path`{other}")
        sources.append(source)
    return YoloDataset(split, names, root, tuple(sources), _keypoint_values(keys, where("kpt_shape")))


def find_dataset(path: Path) -> Path | None:
    """The file that describes a data set: the one that was named, or the one in the folder that was named."""
    if not is_folder(path):
        if path.suffix.lower() == ".zip":
            raise InputError(f"{path} is an archive", fix="unpack it, and give its folder")
        return path if path.suffix.lower() in (*_YAML, ".data", ".names", ".labels", ".txt") else None
    is_apart = any(path.glob("labels/**/*.txt")) or any(path.glob("*/labels/*.txt"))
    label_files = map(label_file, walk(path, pictures.SUFFIXES, lambda _: None))
    names = FILE_NAMES + _CLASS_LISTS if is_apart or any(map(os.path.exists, label_files)) else FILE_NAMES
    file = next(filter(os.path.exists, (path / name for name in names)), None)
    if not file and is_apart:
        fix = "give its .yaml file, or add a classes.txt with one name a line"
        raise InputError(f"{path} does not name its classes", fix=fix)
    return file


def _without_yaml(path: Path) -> dict[str, Any]:
    """What a data.yaml would say, from darknet's obj.data or from a bare list of the classes."""
    data: dict[str, Any]
    if path.suffix.lower() == ".data":
        text = read_text(path, MAX_STRUCTURED_CHARACTERS)
        data = dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*([^#\n]*[^#\s])", text))
        name = data.get("names", "obj.names")
        path = _find(name, path.parent) or path.parent / name
    else:
        data = _splits_around(path)
    names = [line.strip() for line in read_text(path, MAX_STRUCTURED_CHARACTERS).rstrip().split("\n")]
    if Path(names[0]).suffix.lower() in pictures.SUFFIXES:
        raise InputError(f"{path} lists pictures, and no classes", fix="give the data set's folder")
    for number, name in enumerate(names, 1):
        if not name or name.startswith(("# ", "```")):  # Some tools count such a line, and some do not.
            fix = f"write the name of class {number - 1} there, or remove the line"
            raise InputError(f"{path}, line {number} names no class", fix=fix)
    return data | {"names": names}


def _splits_around(class_list: Path) -> dict[str, str]:
    """The folder of each split, as seen from a list of classes. With no such folders, all is `train`."""
    folder = class_list.absolute().parent
    # labelImg puts the list among the label files, and Roboflow in the folder of each split.
    is_apart = folder.name == "labels" and is_folder(folder / "../images")
    top = "../" if is_apart or class_list.name == "_darknet.labels" else ""
    places = ((name, top + place) for name in SPLITS for place in (name, f"images/{name}"))
    splits = {name: place for name, place in places if is_folder(folder / place)}
    return {"train": "../images" if is_apart else "."} | splits


def _class_names(value: Any, where: str) -> tuple[str, ...]:
    if isinstance(value, str):
        raise InputError(f"{where}: `names` must be a list, as in [cat, dog]")
    names = labels_from(value, f"{where}: `names`").readings[0]
    if len(names) > MAX_CLASSES:
        raise TooLarge(f"{where}: `names` is past the limit of {MAX_CLASSES:,} classes")
    return tuple(name or str(number) for number, name in enumerate(names))


def _keypoint_values(keys: dict[str, Any], where: str) -> int:
    try:
        return prod(map(int, keys.get("kpt_shape", [0])))
    except (TypeError, ValueError):
        raise InputError(f"{where}: `kpt_shape` must be two whole numbers, as in [17, 3]") from None


def _find(name: str, *folders: Path) -> Path | None:
    """Finds a name in the first folder that has it. It may have been written on another machine."""
    name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
    # Tools write names as seen from a program that has the data set in its folder `data`, or above it.
    names = [name, re.sub(r"^(data|\.\.)/", "", name)]
    if re.match(r"([A-Za-z]:)?/", name):  # The end of a full path outlasts a move of the data set.
        names += ["/".join(name.rstrip("/").split("/")[-count:]) for count in (4, 3, 2)]
    return next(filter(os.path.exists, (folder / each for each in names for folder in folders)), None)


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
    has_track = len(fields) == 6 and fields[5].isdigit()  # CVAT adds its number to a box in a video.
    class_id, *values = map(float, fields[:5] if has_track else fields)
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

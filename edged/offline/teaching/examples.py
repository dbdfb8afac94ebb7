"""The pictures to teach from: a folder for each class, and each picture's embedding."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from edged.core.errors import InputError, TooLarge
from edged.core.frame import Picture
from edged.core.model import Tensor
from edged.imaging import pictures
from edged.imaging.near_duplicates import NearDuplicates
from edged.model.model import Model
from edged.offline.evaluation import UNKNOWN
from edged.offline.inputs import OnError, read_inputs
from edged.offline.readers.folders import entries, is_folder, walk

MIN_PICTURES = 3  # Of each class.
ADVISED_PICTURES = 15
MAX_PICTURES = 2000
MAX_CLASSES = 100

ClassPictures = Mapping[str, Sequence[Path]]  # By label.


@dataclass(frozen=True, eq=False)
class Example:
    """One picture of a class."""

    path: Path
    class_id: int
    embedding: Tensor  # Of length 1.
    group: int  # Shared by the near-duplicates within its class.
    is_distinct: bool  # It is the first of its group.


def find_classes(folder: Path, on_error: OnError) -> ClassPictures:
    """The pictures in each folder of `folder`, under that folder's name. One named unknown comes last."""
    layout = "make a folder in it for each class, such as open and closed, and put the pictures in those"
    if len(folders := [entry for entry in entries(folder) if is_folder(entry)]) < 2:
        raise InputError(f"{folder} does not hold two or more classes; {layout}")
    if len(folders) > MAX_CLASSES:
        raise TooLarge(f"{folder} is past the limit of {MAX_CLASSES} classes")
    classes: dict[str, list[Path]] = {}
    for each in folders:
        label = " ".join(unicodedata.normalize("NFC", each.name).split())
        label = UNKNOWN if label.casefold() == UNKNOWN else label
        if label in classes or not label.isprintable():
            raise InputError(f"{each} has the name of another class, or one that is not text; rename it")
        classes[label] = list(islice(walk(each, pictures.SUFFIXES, on_error), MAX_PICTURES + 1))
        _check_enough(label, len(classes[label]))
    if sum(map(len, classes.values())) > MAX_PICTURES:
        raise TooLarge(f"{folder} is past the limit of {MAX_PICTURES:,} pictures; keep the most varied")
    return dict(sorted(classes.items(), key=lambda item: item[0] == UNKNOWN))


def embed(classes: ClassPictures, model: Model, on_error: OnError) -> Iterator[Example]:
    """Runs each picture through the base model. One that cannot be read is reported and left out."""
    for class_id, (label, paths) in enumerate(classes.items()):
        duplicates, count = NearDuplicates(), 0
        for source, picture in read_inputs(paths, model, on_error):
            assert isinstance(picture, Picture)
            (output,) = model.predict(picture, threshold=0).tensors.values()
            embedding = output.ravel().astype(np.float32)
            embedding /= max(float(np.linalg.norm(embedding)), 1e-6)  # As L2_NORMALIZATION does.
            count += 1
            yield Example(source.path, class_id, embedding, *duplicates.add(picture))
        _check_enough(label, count)


def _check_enough(label: str, count: int) -> None:
    if count < MIN_PICTURES:
        raise InputError(
            f"too few pictures: {label} has {count}, and each class needs at least {MIN_PICTURES}; "
            f"{ADVISED_PICTURES} is a good start"
        )

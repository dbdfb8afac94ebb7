"""Lining a list of labels up with a model's class numbers, so that no name is shifted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from edged.decoders.labels.files import GAP, LabelList, Names

# COCO numbers its 80 classes 0 to 89. TensorFlow's detectors keep the gaps, and YOLO closes them.
_COCO_GAPS = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)
_COCO_NUMBERS = [number for number in range(90) if number not in _COCO_GAPS]
_BACKGROUND = re.compile(r"|_*back_?ground_*|bg|unlabell?ed|dummy", re.IGNORECASE)


@dataclass(frozen=True)
class Classes:
    """What a model's outputs say about its classes."""

    counts: tuple[int, ...] = ()  # Each number of classes that it may have. Empty when unknown.
    background: bool | None = None  # Whether class 0 is the background. None when it may be.
    coco_count: int | None = None  # How the family counts COCO's classes, for when `counts` is empty.


@dataclass(frozen=True)
class Alignment:
    """Names by class number, and whether their count is the model's."""

    names: Names
    fits: bool


def align(labels: LabelList, classes: Classes) -> Alignment:
    """Finds the reading of a label list that matches the model's classes."""
    objects = [name for name in _without_background(labels.readings[0]) if name]
    is_coco = len(objects) == len(_COCO_NUMBERS) and objects[0].casefold() == "person"
    counts = classes.counts or ((classes.coco_count,) if is_coco else ())
    for reading in labels.readings:
        for names in _arrangements(reading, classes):
            if len(names) in counts:
                return Alignment(names, fits=True)
    names = labels.readings[0]
    if classes.background is False:
        names = _without_background(names)
    return Alignment(names, fits=not classes.counts)


def has_background(labels: LabelList | None, classes: Classes) -> bool:
    """Whether the list names the model's class 0 as the background."""
    names = align(labels, classes).names if labels else ()
    return names != _without_background(names)


def _arrangements(names: Names, classes: Classes) -> Iterator[Names]:
    objects = _without_background(names)
    if classes.background:  # Whatever the count, no object's name may land on class 0.
        yield names if objects != names else ("background", *names)
        return
    # Order matters only for an SSD, whose count is known to within one.
    yield objects
    yield names
    if len(objects) == len(_COCO_NUMBERS):
        spread = dict(zip(_COCO_NUMBERS, objects, strict=True))
        yield (gapped := tuple(spread.get(number, GAP) for number in range(90)))
        yield (GAP, *gapped)
    if len(objects) == 90 and objects[0].casefold() == "person":
        yield tuple(objects[number] for number in _COCO_NUMBERS)
    if GAP in names:
        yield tuple(name for name in objects if name)
        yield tuple(name for name in names if name)
    # Elsewhere one name too few is as likely a mistake, but ImageNet models come in both kinds.
    if objects == names and classes.background is None and len(names) == 1000:
        yield ("background", *names)


def _without_background(names: Names) -> Names:
    return names[1:] if names and _BACKGROUND.fullmatch(names[0]) else names

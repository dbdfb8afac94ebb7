"""The labelled frames that a detector is taught from, and how well it finds their objects."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np

from edged.core.errors import InputError, TooLarge
from edged.core.frame import Pixels
from edged.core.geometry import Size, iou
from edged.core.model import Tensor
from edged.core.payloads import Json
from edged.core.prediction import Detection
from edged.decoders.labels.files import parse_labels
from edged.decoders.labels.order import Classes, align
from edged.imaging.canvas import Canvas
from edged.imaging.draw import encode_jpeg
from edged.imaging.fit import to_rgb
from edged.imaging.pictures import read_picture, size_for_model
from edged.offline.average_precision import TrueBox
from edged.offline.inputs import OnError
from edged.offline.readers.yolo_dataset import YoloDataset, read_yolo_dataset
from edged.offline.teaching.examples import ADVISED_PICTURES, MAX_CLASSES, MIN_PICTURES
from edged.scene.assignment import best_pairs

MAX_FRAMES = 500
LEAST_IOU = 0.25  # A tap and one size for all place a box only roughly.
SHEET_COLUMNS, SHEET_ROWS, TILE_SIDE = 3, 8, 640
SHEET_SUFFIX = ".wrong.jpg"
YELLOW, RED = (255, 214, 10), (255, 110, 110)


@dataclass(frozen=True)
class LabelledFrame:
    """A picture file and its objects. The pixels are read when they are needed."""

    path: Path
    size: Size
    objects: Sequence[TrueBox]

    @property
    def class_ids(self) -> list[int]:
        """The class of each object."""
        return [each.class_id for each in self.objects]

    @property
    def boxes(self) -> Tensor:
        """A row of x, y, width and height for each object, in fractions."""
        corners = np.reshape([each.box for each in self.objects], (-1, 2, 2))
        return np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])

    def rgb(self, size: Size) -> Pixels:
        """The picture, stretched to a size."""
        return to_rgb(read_picture(self.path, size_for_model(size)).picture, size=size)


def read_frames(
    file: Path, missing_is_empty: bool, on_error: OnError
) -> tuple[Sequence[str], list[LabelledFrame], list[LabelledFrame]]:
    """A data set's labels, the frames of its `train`, and those of its `val` that are not among them."""
    dataset, others = read_yolo_dataset(file, "train"), []
    labels, text = dataset.names, "\n".join(dataset.names)
    if len(labels) > MAX_CLASSES:
        raise TooLarge(f"{file} is past the limit of {MAX_CLASSES} classes")
    if align(parse_labels(text, str(file)), Classes((len(labels),), background=False)).names != labels:
        raise InputError(f"{file}: a list of labels cannot hold these `names`; use plain words")
    if not (frames := list(_frames(dataset, missing_is_empty, on_error))):
        raise InputError(
            f"{file} has no picture that can be used", fix="export the pictures with their labels"
        )
    if (count := sum(bool(frame.objects) for frame in frames)) < MIN_PICTURES:
        raise InputError(f"{file}: too few frames: {count} show an object; label about {ADVISED_PICTURES}")
    with suppress(InputError):  # Exports name a `val` even when they have none.
        others = list(_frames(read_yolo_dataset(file, "val"), missing_is_empty, on_error, frames))
    return labels, frames, others


def _frames(
    dataset: YoloDataset, missing_is_empty: bool, on_error: OnError, but: Sequence[LabelledFrame] = ()
) -> Iterator[LabelledFrame]:
    """One that cannot be read is reported and left out. An earlier sheet of mistakes is no frame."""
    known = {os.path.realpath(frame.path) for frame in but}
    found = (path for path in dataset.pictures(on_error) if not path.name.endswith(SHEET_SUFFIX))
    new = (path for path in found if os.path.realpath(path) not in known)
    if len(paths := list(islice(new, MAX_FRAMES + 1))) > MAX_FRAMES and not but:
        raise TooLarge(f"{dataset.root} is past the limit of {MAX_FRAMES} frames; keep the most varied")
    for path in paths[:MAX_FRAMES]:
        try:
            objects = dataset.true_boxes(path, missing_is_empty)
            yield LabelledFrame(path, read_picture(path, size_for_model()).size, objects)
        except InputError as error:
            on_error(error)


class Trial:
    """What a detector found in a frame that it was not taught on."""

    def __init__(self, frame: LabelledFrame, found: Sequence[Detection]) -> None:
        overlaps = [
            {
                index: shared
                for index, each in enumerate(found)
                if each.class_id == true.class_id and (shared := iou(each.box, true.box)) >= LEAST_IOU
            }
            for true in frame.objects
        ]
        pairs = best_pairs(overlaps)
        self.frame = frame
        self.missed = [true for index, true in enumerate(frame.objects) if index not in pairs]
        self.invented = [each for index, each in enumerate(found) if index not in pairs.values()]

    def drawn(self, labels: Sequence[str], size: Size) -> Pixels:
        """The frame with its mistakes."""
        canvas = Canvas(self.frame.rgb(size))
        for word, colour, boxes in (("missed", YELLOW, self.missed), ("invented", RED, self.invented)):
            for each in boxes:
                canvas.box(each.box, colour)
                canvas.tag(f"{word} {labels[each.class_id]}", each.box[:2], colour, above=True)
        return canvas.pixels


def summary(trials: Sequence[Trial], labels: Sequence[str]) -> Json:
    """Counts the objects, those that were found and those that were invented, and lists the wrong frames."""
    true = Counter(each for trial in trials for each in trial.frame.class_ids)
    missed = Counter(each.class_id for trial in trials for each in trial.missed)
    invented = Counter(each.class_id for trial in trials for each in trial.invented)
    return {
        "tested": len(trials),
        "objects": true.total(),
        "found": true.total() - missed.total(),
        "invented": invented.total(),
        "per_class": {
            label: {
                "objects": true[number],
                "found": true[number] - missed[number],
                "invented": invented[number],
            }
            for number, label in enumerate(labels)
        },
        "wrong": [
            {"input": str(trial.frame.path), "missed": len(trial.missed), "invented": len(trial.invented)}
            for trial in trials
            if trial.missed or trial.invented
        ],
    }


def sheet_of_mistakes(trials: Sequence[Trial], labels: Sequence[str]) -> bytes | None:
    """A JPEG of the first wrong frames, row by row, if there are any."""
    if not (
        wrong := [trial for trial in trials if trial.missed or trial.invented][: SHEET_COLUMNS * SHEET_ROWS]
    ):
        return None
    shape = wrong[0].frame.size
    width, height = (ceil(side * TILE_SIDE / max(shape)) for side in shape)
    tiles = [trial.drawn(labels, (width, height)) for trial in wrong]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % min(len(tiles), SHEET_COLUMNS))
    return encode_jpeg(
        np.vstack([np.hstack(tiles[at : at + SHEET_COLUMNS]) for at in range(0, len(tiles), SHEET_COLUMNS)])
    )

"""What the decoders of all the families have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edged.core.geometry import area
from edged.core.model import ModelInfo, Tensor, TensorInfo, Tensors
from edged.core.picture_input import Fit, PictureInput, Placement, Scaling
from edged.core.prediction import Detection, Prediction, Task
from edged.decoders.input_format import NUMBER_TYPES, UNIT
from edged.decoders.labels.files import LabelList
from edged.decoders.labels.order import Classes, align

MAX_DETECTIONS = 100
_SCORE_SLACK = 0.25  # Quantization can put a score a little outside 0..1.
_MAX_ODD_SHARE = 0.75


class ShapeMismatch(Exception):
    """Raised when the outputs cannot be a family's. The message says what the family needs."""


class OutOfRange(Exception):
    """Raised when what was decoded cannot be scores or boxes. The message says what was seen."""


@dataclass(frozen=True)
class Evidence:
    """All that a model is recognised by."""

    info: ModelInfo
    picture: PictureInput | None
    labels: LabelList | None
    export: dict[str, object]  # What Ultralytics notes in its exports; else empty.

    def only_output(self, needed: str) -> TensorInfo:
        """Gives the model's one output of numbers, or raises ShapeMismatch with `needed`."""
        if len(self.info.outputs) != 1 or not self.info.outputs[0].dtype.startswith(NUMBER_TYPES):
            raise ShapeMismatch(needed)
        return self.info.outputs[0]

    def needed_picture(self) -> PictureInput:
        """Gives the model's picture input, or raises ShapeMismatch."""
        if self.picture is None:
            raise ShapeMismatch("one input, which is a picture")
        return self.picture

    def labels_fit(self, classes: Classes) -> bool:
        """Whether the model has a list of labels that matches this count of classes."""
        return self.labels is not None and align(self.labels, classes).fits


@dataclass(frozen=True)
class Context:
    """What one inference is decoded with."""

    placement: Placement
    labels: Sequence[str]
    threshold: float
    strict: bool = False  # Whether boxes that make no sense raise OutOfRange. Otherwise they are dropped.

    def label(self, class_id: int) -> str:
        """Gives a class's name, or else its number."""
        return self.labels[class_id] if 0 <= class_id < len(self.labels) else str(class_id)

    def detections(self, boxes: Tensor, scores: Tensor, classes: Tensor) -> Prediction:
        """Gives the best of these boxes, which are x0, y0, x1, y1 in fractions of the model's input."""
        found = (each for _, each in self.ranked(boxes, scores, classes))
        return Prediction("detect", detections=tuple(found))

    def ranked(self, boxes: Tensor, scores: Tensor, classes: Tensor) -> list[tuple[int, Detection]]:
        """Gives the same detections, each with its row, for the families that add to them."""
        sound = np.isfinite(boxes).all(axis=1) & np.isfinite(classes) & np.isfinite(scores)
        kept = np.flatnonzero(sound & (scores >= self.threshold) & (scores > 0))
        kept = kept[np.argsort(-scores[kept], kind="stable")[:MAX_DETECTIONS]]
        check_scores(scores[kept])
        if self.strict:
            _check_boxes(boxes[kept])
        rows = zip(
            boxes[kept].tolist(), scores[kept].tolist(), map(round, classes[kept].tolist()), strict=True
        )
        found = (
            Detection(self.label(class_id), class_id, min(score, 1.0), self.placement.box(box))
            for box, score, class_id in rows
        )
        return [(row, each) for row, each in zip(kept.tolist(), found, strict=True) if area(each.box)]


class Decoder(ABC):
    """Reads one family's outputs.

    It is made from Evidence, and its constructor raises ShapeMismatch when the outputs rule the family out.
    """

    name: str
    task: Task
    reason: str  # What shows that the model is of this family.
    doubt: str | None = None  # The outputs fit, but may well mean something else: the user has to choose.
    unlikely = False  # The shapes fit, but nothing else does: it is neither chosen nor suggested.
    guess: str | None = None  # Likely enough to go on, but the user is told.
    flaw: str | None = None  # It is of this family, but cannot give right answers. Says how to mend that.
    classes = Classes()
    own_labels: tuple[str, ...] = ()  # They are used even if a list is given.
    usual_labels: tuple[str, ...] = ()  # They are used if no list is given.
    fit: Fit = "stretch"
    usual_scaling: Scaling = UNIT  # For a float input about which the model says nothing.
    one_scaling = False  # Whether every model of the family is trained so, which makes it no guess.
    needs_whole_view = False  # Whether it knows objects only at their size there, so crops mislead it.
    bgr = False  # Whether the family is trained on OpenCV's order of channels.

    @abstractmethod
    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Makes the prediction for a batch's first sample, from outputs as the model stores them."""


def check_scores(scores: Tensor) -> None:
    """Raises OutOfRange if the best of these scores is no probability, as a logit or a percentage is not."""
    if scores.size and not -_SCORE_SLACK <= (best := float(scores.max())) <= 1 + _SCORE_SLACK:
        raise OutOfRange(f"a score of {best:.3g}, where scores lie between 0 and 1")


def _check_boxes(boxes: Tensor) -> None:
    """Raises OutOfRange if most boxes are impossible. A sound model may give a few such weak ones."""
    most = _MAX_ODD_SHARE * len(boxes)
    if (boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum() > most:
        raise OutOfRange("boxes that end before they start, as a centre and a size do when read as corners")
    if (np.abs(boxes[:, :2] + boxes[:, 2:] - 1) > 2).any(axis=1).sum() > most:
        raise OutOfRange("boxes that lie far outside the picture")


def as_fractions(boxes: Tensor, width: int, height: int) -> Tensor:
    """Converts boxes or points to fractions, if they are in pixels. Exporters differ on the unit.

    No real box lies within 3 pixels of the corner. A stray fraction may pass 3, so the majority decides,
    without the rows of zeros that pad a list.
    """
    reach = np.max(boxes, axis=-1, initial=0, where=np.isfinite(boxes))
    if 2 * np.count_nonzero(reach > 3) <= np.count_nonzero(reach):
        return boxes
    return np.asarray(boxes / np.array([width, height] * (boxes.shape[-1] // 2), np.float32))


@dataclass(frozen=True)
class Grid:
    """The layout of an output that lies over the picture: a mask, a heat map or another picture."""

    tensor: TensorInfo
    channels: int
    channels_first: bool
    batched: bool
    stride: float  # Input pixels for each cell.

    def read(self, outputs: Tensors) -> Tensor:
        """Gives the stored values as rows × columns × channels."""
        values = outputs[self.tensor.name][0] if self.batched else outputs[self.tensor.name]
        return np.moveaxis(values, 0, 2) if self.channels_first else np.atleast_3d(values)

    def read_content(self, outputs: Tensors, placement: Placement) -> Tensor:
        """Gives them without the cells that lie on padding."""
        values = self.read(outputs)
        return values[placement.content_slices(values.shape[1], values.shape[0])]


def find_grid(evidence: Evidence, needed: str) -> Grid:
    """Finds the layout under which the only output has the proportions of the input."""
    tensor, picture = evidence.only_output(needed), evidence.needed_picture()
    layouts = {3: ("CHW", "HWC") if "CHW" in picture.layout else ("HWC", "CHW"), 2: ("HW",)}
    width, height = picture.size
    # Some graphs drop the batch axis of a batch of one.
    batched = "N" in picture.layout and tensor.shape[:1] == picture.tensor.shape[:1]
    for layout in layouts.get(len(tensor.shape) - batched, ()):
        axes = dict(zip(layout, tensor.shape[batched:], strict=True))
        if layout.index("H") + batched in tensor.dynamic_axes and axes["H"] <= 1:
            axes["W"], axes["H"] = picture.size  # Known only once it has run.
        in_proportion = abs(axes["W"] * height - axes["H"] * width) < max(width, height)
        if in_proportion and min(axes["W"], axes["H"]) > 1 and axes.get("C", 1) > 0:
            return Grid(tensor, axes.get("C", 1), layout == "CHW", batched, width / axes["W"])
    raise ShapeMismatch(needed)

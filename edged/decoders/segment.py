"""Semantic segmentation: for each pixel the scores of the classes, or the number of the best."""

import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction, Segment
from edged.core.quantization import is_quantized, stored_threshold
from edged.decoders.decoder import Context, Decoder, Evidence, find_grid
from edged.decoders.graph import UNIT_RANGE, activation, input_shapes, is_u_net, origin, upsamples
from edged.decoders.input_format import usual_for_backbone
from edged.decoders.labels.files import MAX_LABELS
from edged.decoders.labels.order import Classes

_THRESHOLDS = ("GREATER", "GREATER_EQUAL")
_ONE_NUMBER = "one number for each pixel may as well be a depth or a gray picture"


class Segmentation(Decoder):
    """Decodes a class for each pixel."""

    name = "segment"
    task = "segment"

    def __init__(self, evidence: Evidence) -> None:
        self._grid = grid = find_grid(
            evidence, "one output of [1, height, width] or [1, height, width, classes]"
        )
        self.usual_scaling = usual_for_backbone(evidence.info)
        last = activation(evidence.info, grid.tensor)
        whole_numbers = "int" in grid.tensor.dtype and not is_quantized(grid.tensor)
        self._numbered = grid.channels == 1 and (whole_numbers or last == "ARG_MAX")
        self._foreground_above = 0.0 if last in ("CONV_2D", "TRANSPOSE_CONV") else 0.5  # Logits, or not.
        if self._numbered:
            self._weigh_class_numbers(evidence, last)
        elif grid.channels == 1:
            self._weigh_one_score(evidence, last)
        else:
            self._weigh_scores(evidence, last)

    def _weigh_class_numbers(self, evidence: Evidence, last: str) -> None:
        self.reason = "its output is a class number for each pixel"
        operator, _ = origin(evidence.info, self._grid.tensor)
        if operator and last == "ARG_MAX":
            for shape in input_shapes(evidence.info, operator)[:1]:
                counts = [count for count in shape[1:] if count not in self._grid.tensor.shape[1:]]
                self.classes = Classes(tuple(counts), background=True)
        elif self._grid.tensor.dtype in ("uint8", "uint16") and evidence.labels is None:
            self.doubt = _ONE_NUMBER

    def _weigh_one_score(self, evidence: Evidence, last: str) -> None:
        self.reason = "its output is one score for each pixel"
        self.classes = Classes((2,), background=True)
        sigmoid = last in ("LOGISTIC", UNIT_RANGE)
        if last in _THRESHOLDS or (sigmoid and evidence.labels_fit(self.classes)):
            return
        # From gray to gray, a U-Net is as likely to be removing noise.
        if sigmoid and is_u_net(evidence.info) and evidence.needed_picture().channels != "gray":
            self.guess = "the U-Net's sigmoid is taken for a mask, not a depth"
        else:
            self.doubt = _ONE_NUMBER

    def _weigh_scores(self, evidence: Evidence, last: str) -> None:
        grid = self._grid
        self.reason = f"its output is {grid.channels} scores for each pixel"
        self.classes = Classes((grid.channels,), background=True)
        fine = grid.stride <= 2 or upsamples(evidence.info)
        if last in ("SOFTMAX", "LOG_SOFTMAX") and fine:
            return
        # Two names beside three channels are too weak a sign: it may be a picture.
        if evidence.labels_fit(Classes((grid.channels,)) if grid.channels == 3 else self.classes) and fine:
            return
        colours = grid.channels == 3 or (grid.channels == 2 and evidence.needed_picture().channels == "gray")
        if not 1 <= grid.stride <= 2 or colours or last in ("LOGISTIC", "TANH"):
            self.doubt = "such a grid may as well hold heat maps, features or colours"
        elif grid.channels <= 4:
            self.guess = f"the {grid.channels} numbers for each pixel are taken for class scores"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the mask, and each class's share of it."""
        values = self._grid.read_content(outputs, context.placement)
        if self._numbered:
            return segments(values[..., 0], context)
        if self._grid.channels == 1:
            return segments(
                values[..., 0] > stored_threshold(self._foreground_above, self._grid.tensor), context
            )
        return segments(values.argmax(axis=2), context)  # Quantizing keeps the order.


def segments(mask: Tensor, context: Context) -> Prediction:
    """Makes a segmentation prediction from the class number of each pixel that the model saw."""
    numbers = np.clip(mask.astype(np.intp, copy=False), 0, MAX_LABELS)
    counts = np.bincount(numbers.ravel())
    present = sorted(np.flatnonzero(counts).tolist(), key=lambda class_id: -counts[class_id])
    found = (Segment(context.label(each), each, float(counts[each] / numbers.size)) for each in present)
    return Prediction(
        "segment", segments=tuple(found), mask=numbers.astype(np.uint8), mask_box=context.placement.seen
    )

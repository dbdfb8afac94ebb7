"""Seeed's Swift-YOLO: the layout of YOLOv5, with boxes in pixels and scores in percent."""

from math import prod

import numpy as np

from edged.core.model import ModelInfo, Tensor, Tensors
from edged.decoders.decoder import Evidence, ShapeMismatch
from edged.decoders.graph import tensor_at
from edged.decoders.yolo import Rows, Yolo

_PERCENT = 100


class SwiftYolo(Yolo):
    """Decodes Swift-YOLO, which is told from YOLOv5 by the step that multiplies its scores by 100."""

    name = "swift_yolo"

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        if self._head.kind != "YOLOv5":
            raise ShapeMismatch("one output of [1, N, 5 + classes]")
        self.reason += ", in percent"
        self.unlikely = not _makes_percent(evidence.info)
        self.flaw = None  # Percentages survive a quantization that is made for pixels.

    def _candidates(self, outputs: Tensors, threshold: float) -> Rows:
        return super()._candidates(outputs, threshold * _PERCENT)

    def _class_scores(self, objectness: Tensor, classes: Tensor) -> Tensor:
        # As on Seeed's devices, objectness is the score. A model of one class never learns its class score.
        return np.where(classes == classes.max(axis=1, keepdims=True), objectness / _PERCENT, 0)


def _makes_percent(info: ModelInfo) -> bool:
    """Whether the graph multiplies by the single number 100. A YOLOv5's anchors may be as large."""
    factors = (
        tensor_at(info, index) for each in info.operators if each.name == "MUL" for index in each.inputs
    )
    numbers = (factor.magnitude for factor in factors if factor and prod(factor.shape) == 1)
    return any(number and abs(number - _PERCENT) < 1 for number in numbers)

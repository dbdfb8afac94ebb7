"""SSD and EfficientDet: outputs of boxes, classes, scores and their count. Any others are left unread."""

from math import prod

import numpy as np

from edged.core.model import DETECTION_OP, ModelInfo, Tensor, TensorInfo, Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import dequantize
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch, as_fractions
from edged.decoders.graph import activation, input_shapes, origin
from edged.decoders.input_format import SIGNED
from edged.decoders.labels.order import Classes

_NEEDED = "four outputs: boxes [1, N, 4], classes [1, N], scores [1, N] and a count [1]"
_NAMES = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")
# The outputs of a SavedModel from the Object Detection API. The converter numbers them in this order.
_SAVED_MODEL = (
    *("detection_anchor_indices", "detection_boxes", "detection_classes", "detection_multiclass_scores"),
    *("detection_scores", "num_detections", "raw_detection_boxes", "raw_detection_scores"),
)


class Ssd(Decoder):
    """Decodes a detector that has already selected its boxes."""

    name = "ssd"
    task = "detect"
    usual_scaling = SIGNED
    classes = Classes(background=False, coco_count=90)
    _first_class = 0

    def __init__(self, evidence: Evidence) -> None:
        if len(evidence.info.outputs) < 4:
            raise ShapeMismatch(_NEEDED)
        self._size = evidence.needed_picture().size
        self._by_operator = self._follow_operator(evidence)
        if not (self._by_operator or self._follow_names(evidence.info)):
            self._follow_shapes(evidence)

    def _follow_operator(self, evidence: Evidence) -> bool:
        """Finds the outputs by the detection operator's own order, which no exporter changes."""
        info = evidence.info
        by_origin = {origin(info, tensor)[1]: tensor for tensor in info.outputs}
        for operator in info.operators:
            if (
                operator.name == DETECTION_OP
                and len(by_origin.keys() & operator.outputs) == len(operator.outputs) == 4
            ):
                self._outputs = [by_origin[index] for index in operator.outputs]
                self.reason = f"its outputs come from {DETECTION_OP}"
                for shape in input_shapes(info, operator)[1:2]:
                    if len(shape) == 3:  # Scores, with or without a column for the background.
                        self.classes = Classes((shape[2] - 1, shape[2]), background=False)
                return True
        return False

    def _follow_names(self, info: ModelInfo) -> bool:
        """Finds the outputs of a whole converted SavedModel, which counts its classes from 1."""
        by_name = {tensor.name: tensor for tensor in info.outputs}
        numbered = [by_name.get(f"StatefulPartitionedCall:{number}") for number in range(len(_SAVED_MODEL))]
        if [len(each.shape) for each in numbered if each] == [2, 3, 2, 3, 2, 1, 3, 3]:
            by_name = {name: each for name, each in zip(_SAVED_MODEL, numbered, strict=True) if each}
        if len(info.outputs) == 4 or not by_name.keys() >= set(_NAMES):
            return False
        self._outputs, self._first_class = [by_name[name] for name in _NAMES], 1
        self.reason = "its outputs are those of TensorFlow's Object Detection API"
        return True

    def _follow_shapes(self, evidence: Evidence) -> None:
        outputs = evidence.info.outputs
        boxes = [tensor for tensor in outputs if len(tensor.shape) == 3 and tensor.shape[2] == 4]
        lists = [tensor for tensor in outputs if boxes and tensor.shape == boxes[0].shape[:2]]
        counts = [tensor for tensor in outputs if len(tensor.shape) < 3 and tensor not in lists]
        if (len(outputs), len(boxes), len(lists), len(counts)) != (4, 1, 2, 1) or prod(counts[0].shape) != 1:
            raise ShapeMismatch(_NEEDED)
        # Where the values leave it open: TensorFlow 1 lists boxes first, and 2 lists scores first.
        self._outputs = [*boxes, *(lists if outputs[0] in boxes else reversed(lists)), *counts]
        self.reason = "its outputs are shaped as boxes, classes, scores and a count"
        self._find_first_class(evidence.info, lists)
        self.guess = (
            f"boxes are taken as top, left, bottom, right, and classes to count from {self._first_class}"
        )

    def _find_first_class(self, info: ModelInfo, lists: list[TensorInfo]) -> None:
        """Decides whether classes count from 1, as when TensorFlow's own NMS ends by adding 1 to them."""
        if info.flex_ops or any(each.name.startswith(("NON_MAX", "WHILE")) for each in info.operators):
            if [activation(info, tensor) for tensor in lists].count("ADD") == 1:
                self._first_class = 1
            else:
                self.doubt = "it selects boxes in its own way, so the order of their corners is unknown"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the boxes that reach the threshold."""
        boxes, classes, scores, count = (_first(outputs, tensor) for tensor in self._outputs)
        valid = slice(int(np.clip(np.nan_to_num(count), 0, len(scores))))  # The rest is uninitialized.
        boxes, classes, scores = boxes[valid][:, [1, 0, 3, 2]], classes[valid], scores[valid]
        if not self._by_operator:
            boxes = as_fractions(boxes, *self._size)
            if _unlike_classes(classes) > _unlike_classes(scores):
                classes, scores = scores, classes
        return context.detections(boxes, scores, classes - self._first_class)


def _first(outputs: Tensors, tensor: TensorInfo) -> Tensor:
    return np.asarray(np.atleast_1d(dequantize(outputs[tensor.name], tensor))[0])


def _unlike_classes(values: Tensor) -> float:
    """Measures how unlike class numbers these are. Those are whole, and no score is far above 1."""
    return -1.0 if values.max(initial=0) > 1.5 else float(np.abs(values - np.rint(values)).max(initial=0))

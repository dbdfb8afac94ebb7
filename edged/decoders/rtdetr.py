"""RT-DETR as Ultralytics exports it: a centre and a size for each query, with no need of NMS."""

import re

import numpy as np

from edged.core.model import ModelInfo, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import corners, lost_scores, real
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch, as_fractions
from edged.decoders.labels.order import Classes

_NEEDED = "one output of [1, N, 6] or [1, N, 4 + classes]"


class RtDetr(Decoder):
    """Decodes RT-DETR. Newer exports give a score and a class for each box, and older ones every score."""

    name = "rtdetr"
    task = "detect"
    one_scaling = True

    def __init__(self, evidence: Evidence) -> None:
        self._output = output = evidence.only_output(_NEEDED)
        self._size = evidence.needed_picture().size
        if len(output.shape) != 3 or output.shape[2] < 5:
            raise ShapeMismatch(_NEEDED)
        self._features = output.shape[2]
        counts = () if self._features == 6 else (self._features - 4,)
        self.classes = Classes(counts, background=False, coco_count=80)
        self.flaw = lost_scores(evidence.info, output)
        if stated := evidence.export.get("head"):
            self.reason = "its metadata names RT-DETR's head"
            self.unlikely = stated != "RTDETRDecoder"
        elif re.search(r"Ultralytics rt-?detr", str(evidence.export.get("description")), re.IGNORECASE):
            self.reason = "its metadata describes it as RT-DETR"
        else:
            self.reason = "it selects its queries before attention refines them, as RT-DETR does"
            self.unlikely = not _attends_after_selecting(evidence.info)

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the box of each query that reaches the threshold."""
        rows = real(outputs[self._output.name][0], self._output)
        boxes = as_fractions(rows[:, :4], *self._size)
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        # Six columns may also be the scores of two classes, but those are not whole numbers.
        if self._features == 6 and (rows[:, 5].max() > 1.5 or np.isin(rows[:, 5], (0, 1)).all()):
            scores, classes = rows[:, 4], rows[:, 5]
        return context.detections(corners(boxes[:, :2], boxes[:, 2:]), scores, classes)


def _attends_after_selecting(info: ModelInfo) -> bool:
    """Whether attention follows the choice of the best boxes. In a YOLO nothing does."""
    names = [operator.name for operator in info.operators]
    return "TOPK_V2" in names and names[names.index("TOPK_V2") :].count("SOFTMAX") > 1

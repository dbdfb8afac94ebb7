"""YOLO oriented bounding boxes (OBB): a centre, a size and an angle for each object."""

from dataclasses import replace

import cv2
import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import SAME_OBJECT_IOU
from edged.decoders.decoder import Context, Evidence, as_fractions, check_scores
from edged.decoders.yolo import Yolo, joined_parts

_NEEDED = "one output of [1, 4 + classes + 1, N] or [1, N, 7]"
_STOCK_CLASSES = 15  # Of the DOTA data set.
_MAX_COMPARED = 300  # Of each class. The overlap of turned rectangles is slow to work out.
_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


class YoloObb(Yolo):
    """Decodes oriented boxes. The four corners are the outline, and the upright box encloses them."""

    name = "yolo_obb"
    exported_as = "obb"

    def __init__(self, evidence: Evidence) -> None:
        output = evidence.only_output(_NEEDED)
        super().__init__(evidence, output, extras=1)
        self.reason += ", with an angle"
        head, widths = self._head, [width for width, _ in joined_parts(evidence.info, output)]
        if evidence.export.get("task") or (
            head.features_first and head.kind == "YOLOv8" and widths[1:] == [1]
        ):
            return
        stock = not widths and head.kind == "YOLOv8" and head.classes.counts == (_STOCK_CLASSES,)
        self.unlikely = not (stock or head.has_nms)
        self.doubt = "nothing shows that the last number of each box is an angle"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object, with its corners."""
        rows = self._candidates(outputs, context.threshold)
        # Angles hold only in pixels, since the input need not be square.
        boxes, angles = as_fractions(rows.boxes, *self._size) * (self._size * 2), rows.extras[:, 0]
        kept = np.flatnonzero(np.isfinite(boxes).all(axis=1) & np.isfinite(angles))
        if not self._head.has_nms:
            kept = kept[_suppress(boxes[kept], angles[kept], rows.scores[kept], rows.classes[kept])]
        corners = _corners(boxes[kept], angles[kept]) / self._size
        upright = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        # Moving a corner into the frame would bend the rectangle.
        placed = context.placement.points(corners, clip=False).tolist()
        ranked = context.ranked(upright, rows.scores[kept], rows.classes[kept])
        found = (replace(each, outline=tuple(map(tuple, placed[row]))) for row, each in ranked)
        return Prediction("detect", detections=tuple(found))


def _corners(boxes: Tensor, angles: Tensor) -> Tensor:
    """Gives the four corners of each box, turned clockwise about its centre."""
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return np.asarray((_CORNERS * boxes[:, None, 2:]) @ rotations + boxes[:, None, :2])


def _suppress(boxes: Tensor, angles: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """Gives the index of the best box of each object, by the overlap of the turned rectangles."""
    check_scores(scores)
    kept = [np.empty(0, np.intp)]
    for class_id in np.unique(classes):
        own = np.flatnonzero(classes == class_id)
        turned = zip(boxes[own].tolist(), np.degrees(angles[own]).tolist(), strict=True)
        rectangles = [(box[:2], box[2:], angle) for box, angle in turned]
        best = cv2.dnn.NMSBoxesRotated(
            rectangles, scores[own].tolist(), 0, SAME_OBJECT_IOU, top_k=_MAX_COMPARED
        )
        kept.append(own[np.asarray(best, np.intp)])
    return np.concatenate(kept)

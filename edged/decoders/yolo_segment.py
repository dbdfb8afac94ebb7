"""YOLO instance segmentation: each object has a box, and a mask that is mixed from prototype masks."""

from dataclasses import replace
from math import ceil, floor

import cv2
import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import real
from edged.decoders.decoder import Context, Evidence, ShapeMismatch
from edged.decoders.input_format import NUMBER_TYPES
from edged.decoders.yolo import Yolo

MAX_OUTLINE_POINTS = 64

_NEEDED = "two outputs: [1, 4 + classes + masks, N], and prototype masks of [1, rows, columns, masks]"
_STOCK_MASKS = 32
_TRACED_SIDE = 96  # A small mask is enlarged towards this before it is traced, so that its edge has no steps.


class YoloSegment(Yolo):
    """Decodes YOLO segmentation models into boxes with outlines."""

    name = "yolo_segment"
    exported_as = "segment"

    def __init__(self, evidence: Evidence) -> None:
        outputs = sorted(evidence.info.outputs, key=lambda tensor: len(tensor.shape))
        ranks = [len(each.shape) for each in outputs if each.dtype.startswith(NUMBER_TYPES)]
        if len(outputs) != 2 or ranks != [3, 4]:
            raise ShapeMismatch(_NEEDED)
        output, self._prototypes = outputs
        picture = evidence.needed_picture()
        _, first, middle, last = self._prototypes.shape
        usual = (picture.size[1] // 4, picture.size[0] // 4)
        last_fits, first_fits = (first, middle) == usual, (middle, last) == usual
        if last_fits == first_fits:
            last_fits, first_fits = last == _STOCK_MASKS, first == _STOCK_MASKS
        self._masks_first = "CHW" in picture.layout if last_fits == first_fits else first_fits
        masks = first if self._masks_first else last
        super().__init__(evidence, output, masks)
        self.reason += f", with the weights of {masks} prototype masks"
        self.unlikely = not (last_fits or first_fits or "task" in evidence.export)

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object, with its outline."""
        rows = self._objects(outputs, context.threshold)
        prototypes = outputs[self._prototypes.name][0]
        prototypes = np.moveaxis(prototypes, 0, 2) if self._masks_first else prototypes
        outlined = []
        for row, found in context.ranked(rows.boxes, rows.scores, rows.classes):
            points = self._outline(prototypes, rows.extras[row], rows.boxes[row].clip(0, 1))
            placed = context.placement.points(points).tolist()
            outlined.append(replace(found, outline=tuple(map(tuple, placed))))
        return Prediction("detect", detections=tuple(outlined))

    def _outline(self, prototypes: Tensor, weights: Tensor, box: Tensor) -> Tensor:
        """Gives an object's outline in fractions of the input. Only the cells inside its box are mixed."""
        grid = prototypes.shape[1::-1]
        x0, y0, x1, y1 = (box * (grid * 2)).tolist()
        cells = prototypes[floor(y0) : ceil(y1), floor(x0) : ceil(x1)]
        logits = real(cells, self._prototypes).reshape(-1, len(weights)) @ weights
        points = _traced(logits.reshape(cells.shape[:2])) + np.array([floor(x0), floor(y0)])
        return np.asarray((points / grid).clip(box[:2], box[2:]))


def _traced(logits: Tensor) -> Tensor:
    """Gives the polygon around the largest piece of a mask, measured in its cells. It may have no points."""
    if not (logits > 0).any():
        return np.empty((0, 2))
    zoom = ceil(_TRACED_SIDE / max(logits.shape))
    inside = (cv2.resize(logits, None, fx=zoom, fy=zoom) > 0).astype(np.uint8)
    pieces, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not pieces:
        return np.empty((0, 2))
    largest, tolerance = max(pieces, key=cv2.contourArea), 0.8
    while len(polygon := cv2.approxPolyDP(largest, tolerance, closed=True)) > MAX_OUTLINE_POINTS:
        tolerance *= 1.5
    return (polygon[:, 0] + 0.5) / zoom if len(polygon) > 2 else np.empty((0, 2))

"""YOLOX: an offset, a log size, objectness and class scores for each cell of three grids."""

from math import ceil

import numpy as np

from edged.core.model import ModelInfo, Tensor, Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import is_quantized, real_range
from edged.decoders.boxes import candidates, corners, lost_scores, real, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch, as_fractions
from edged.decoders.graph import joined_widths
from edged.decoders.input_format import PIXELS
from edged.decoders.labels.order import Classes

_NEEDED = "one output of [1, N, 5 + classes], with a row for each cell at strides 8, 16 and 32"
_STRIDES = ((8, 16, 32), (8, 16, 32, 64))


class Yolox(Decoder):
    """Decodes YOLOX, whether or not its graph has already turned the offsets into boxes."""

    name = "yolox"
    task = "detect"
    fit = "letterbox"
    usual_scaling = PIXELS
    one_scaling = True
    bgr = True

    def __init__(self, evidence: Evidence) -> None:
        self._output = output = evidence.only_output(_NEEDED)
        self._size = evidence.needed_picture().size
        grids = (_cells(self._size, strides) for strides in _STRIDES)
        cells = next((each for each in grids if len(each) in output.shape[1:]), None)
        if len(output.shape) != 3 or cells is None:
            raise ShapeMismatch(_NEEDED)
        self._features_first = output.shape[1] != len(cells)
        count = output.shape[1 if self._features_first else 2] - 5
        if count < 1:
            raise ShapeMismatch(_NEEDED)
        self.classes = Classes((count,), background=False, coco_count=80)
        self.reason = f"it gives a box, objectness and {count} class scores for each cell, as YOLOX does"

        head = _last_head(evidence.info, count)
        low, high = real_range(output) if is_quantized(output) else (0, 0)
        if head is not None:
            decoded = any(each.name == "EXP" for each in evidence.info.operators[head:])
        else:
            decoded = high > 16
            # In a compiled model only the range is left to see: offsets and logarithms go well below 0.
            self.unlikely = self._features_first or not evidence.info.for_edgetpu
            if low < -0.5 and not decoded:
                self.guess = "the output's range is taken for that of YOLOX's offsets and log sizes"
            else:
                self.doubt = "its graph cannot be seen, and other YOLO heads have the same shape"
        self.flaw = lost_scores(evidence.info, output)
        self._cells = None if decoded else cells

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object."""
        stored = outputs[self._output.name][0]
        stored = stored.T if self._features_first else stored
        chosen = candidates(stored[:, 4], context.threshold, self._output)
        rows = real(stored[chosen], self._output)
        if self._cells is None:
            boxes = as_fractions(corners(rows[:, :2], rows[:, 2:4]), *self._size)
        else:
            cells, steps = self._cells[chosen, :2], self._cells[chosen, 2:]
            boxes = corners((rows[:, :2] + cells) * steps, np.exp(rows[:, 2:4]) * steps)
        scores, classes = rows[:, 5:].max(axis=1) * rows[:, 4], rows[:, 5:].argmax(axis=1)
        kept = suppress(boxes, scores, classes, context.threshold)
        return context.detections(boxes[kept], scores[kept], classes[kept])


def _cells(size: tuple[int, int], strides: tuple[int, ...]) -> Tensor:
    """Gives each cell's column and row, and its width and height as fractions of the input."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((ceil(size[1] / stride), ceil(size[0] / stride))).reshape(2, -1)
        grids.append(np.stack(np.broadcast_arrays(columns, rows, stride / size[0], stride / size[1]), axis=1))
    return np.concatenate(grids).astype(np.float32)


def _last_head(info: ModelInfo, classes: int) -> int | None:
    """Finds where the graph joins a grid's boxes, objectness and classes. Other YOLOs flatten them first."""
    heads = [
        position
        for position, operator in enumerate(info.operators)
        if joined_widths(info, operator) == [4, 1, classes]
        and len(info.tensors[operator.outputs[0]].shape) == 4
    ]
    return heads[-1] if len(heads) > 1 else None

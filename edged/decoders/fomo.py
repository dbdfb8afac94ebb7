"""Edge Impulse's FOMO: a coarse grid of class probabilities, in which neighbouring cells are one object."""

import cv2
import numpy as np

from edged.core.model import Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import dequantize
from edged.decoders.decoder import MAX_DETECTIONS, Context, Decoder, Evidence, ShapeMismatch, find_grid
from edged.decoders.graph import UNIT_RANGE, activation, upsamples
from edged.decoders.labels.order import Classes

_NEEDED = "one output of [1, rows, columns, 1 + classes]"


class Fomo(Decoder):
    """Decodes FOMO's grid into boxes."""

    name = "fomo"
    task = "detect"

    def __init__(self, evidence: Evidence) -> None:
        self._grid = grid = find_grid(evidence, _NEEDED)
        if grid.channels < 2:
            raise ShapeMismatch(_NEEDED)
        self.classes = Classes((grid.channels,), background=True)
        last = activation(evidence.info, grid.tensor)
        self.reason = f"its output is a grid from {last}, with a cell for every {grid.stride:.3g} pixels"
        if last not in ("SOFTMAX", UNIT_RANGE) or upsamples(evidence.info) or not 3.5 < grid.stride <= 16:
            self.doubt = "FOMO ends in a softmax over a coarse grid"
        elif last == UNIT_RANGE or round(grid.stride) != 8:
            self.guess = "the output grid is taken for FOMO's"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives a box around each group of neighbouring cells of one class."""
        cells = dequantize(self._grid.read(outputs), self._grid.tensor)[..., 1:]
        best, winners = cells.max(axis=2), cells.argmax(axis=2) + 1
        winners[~(best >= context.threshold)] = 0
        found = []
        for class_id in np.unique(winners[winners > 0]):
            count, groups, stats, _ = cv2.connectedComponentsWithStats((winners == class_id).astype(np.uint8))
            peaks = np.zeros(count, np.float32)
            np.maximum.at(peaks, groups[groups > 0], best[groups > 0])
            for group in np.argsort(-peaks[1:])[:MAX_DETECTIONS] + 1:
                x, y, width, height = stats[group, :4]
                found.append((x, y, x + width, y + height, peaks[group], class_id))
        table = np.array(found, np.float64).reshape(-1, 6)
        return context.detections(table[:, :4] / (best.shape[::-1] * 2), table[:, 4], table[:, 5])

"""The detectors of `edged teach`: a heat map whose peaks are the centres of objects, as in CenterNet."""

import cv2
import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import candidates, corners, real, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.labels.order import Classes

CENTRES, BOXES = "centres", "boxes"  # The outputs.
BOX = 4  # Numbers, in cells: x and y from the cell's middle, and the logarithms of the width and the height.
SAME_OBJECT_IOU = 0.3
_NEEDED = f"the outputs {CENTRES} of [1, rows, columns, classes] and {BOXES} of [1, rows, columns, {BOX}]"


class Centres(Decoder):
    """Decodes a heat map and the box that each cell votes for."""

    name = "centres"
    task = "detect"
    reason = f"its outputs are {CENTRES} and {BOXES}, as `edged teach` names them"
    needs_whole_view = True

    def __init__(self, evidence: Evidence) -> None:
        evidence.needed_picture()
        self._outputs = {tensor.name: tensor for tensor in evidence.info.outputs}
        shapes = {name: tensor.shape for name, tensor in self._outputs.items()}
        if len(heat := shapes.get(CENTRES, ())) != 4 or shapes.get(BOXES) != (*heat[:3], BOX):
            raise ShapeMismatch(_NEEDED)
        self.classes = Classes(heat[3:], background=False)

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives a box for each peak."""
        heat, coded = (real(outputs[name][0], self._outputs[name]) for name in (CENTRES, BOXES))
        return find_peaks(heat, coded, context)


def find_peaks(heat: Tensor, coded: Tensor, context: Context) -> Prediction:
    """Gives a box for each cell that no neighbour outscores. It is the mean of their votes, by score."""
    best = heat.max(axis=2)
    peaks = np.where(best == cv2.dilate(best, np.ones((3, 3), np.uint8)), best, 0).ravel()
    cells = candidates(peaks, max(context.threshold, 1e-3))
    rows, columns = np.indices(best.shape, np.float32) + 0.5
    weighted = np.dstack([np.dstack([columns, rows]) + coded[..., :2], coded[..., 2:], np.ones_like(best)])
    weighted *= best[..., None]
    sums = cv2.blur(weighted, (3, 3), borderType=cv2.BORDER_CONSTANT).reshape(-1, 5)[cells]
    means = sums[:, :4] / sums[:, 4:]
    boxes = corners(means[:, :2], np.exp(means[:, 2:])) / (best.shape[::-1] * 2)
    classes = heat.argmax(axis=2).ravel()[cells]
    kept = suppress(boxes, peaks[cells], classes, context.threshold, SAME_OBJECT_IOU)
    return context.detections(boxes[kept], peaks[cells][kept], classes[kept])

"""The detectors of `edged teach`: a heat map whose peaks are the centres of objects, as in CenterNet."""

import cv2
import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import candidates, corners, real, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.labels.order import Classes

CENTRES, SIZES = "centres", "log_sizes"  # The outputs. A size is a width and a height, in cells.
_NEEDED = f"the outputs {CENTRES} of [1, rows, columns, classes] and {SIZES} of [1, rows, columns, 2]"


class Centres(Decoder):
    """Decodes a heat map and a map of sizes into boxes."""

    name = "centres"
    task = "detect"
    reason = f"its outputs are {CENTRES} and {SIZES}, as `edged teach` names them"
    one_scale = True

    def __init__(self, evidence: Evidence) -> None:
        evidence.needed_picture()
        self._outputs = {tensor.name: tensor for tensor in evidence.info.outputs}
        shapes = {name: tensor.shape for name, tensor in self._outputs.items()}
        if len(heat := shapes.get(CENTRES, ())) != 4 or shapes.get(SIZES) != (*heat[:3], 2):
            raise ShapeMismatch(_NEEDED)
        self.classes = Classes(heat[3:], background=False)

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives a box for each peak."""
        heat, log_sizes = (real(outputs[name][0], self._outputs[name]) for name in (CENTRES, SIZES))
        return find_peaks(heat, log_sizes, context)


def find_peaks(heat: Tensor, log_sizes: Tensor, context: Context) -> Prediction:
    """Gives a box for each cell that no neighbour outscores. The neighbours place it within the cell."""
    best = heat.max(axis=2)
    peaks = np.where(best == cv2.dilate(best, np.ones((3, 3), np.uint8)), best, 0).ravel()
    cells = candidates(peaks, max(context.threshold, 1e-3))
    rows, columns = np.indices(best.shape, np.float32) + 0.5
    weighted = np.dstack([columns, rows, log_sizes, np.ones_like(best)]) * best[..., None]
    sums = cv2.blur(weighted, (3, 3), borderType=cv2.BORDER_CONSTANT).reshape(-1, 5)[cells]
    means = sums[:, :4] / sums[:, 4:]
    boxes = corners(means[:, :2], np.exp(means[:, 2:])) / (best.shape[::-1] * 2)
    classes = heat.argmax(axis=2).ravel()[cells]
    kept = suppress(boxes, peaks[cells], classes, context.threshold)  # Neighbours may tie.
    return context.detections(boxes[kept], peaks[cells][kept], classes[kept])

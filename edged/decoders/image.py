"""Image to image: style transfer, enhancement, super-resolution."""

import numpy as np

from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import dequantize, is_quantized, real_range
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch, find_grid
from edged.decoders.graph import UNIT_RANGE, activation, is_u_net
from edged.decoders.input_format import SIGNED

_NEEDED = "one output of [1, height, width, 3] or [1, height, width, 1]"


class Image(Decoder):
    """Decodes an output that is itself a picture."""

    name = "image"
    task = "image"

    def __init__(self, evidence: Evidence) -> None:
        self._grid = grid = find_grid(evidence, _NEEDED)
        if grid.channels not in (1, 3):
            raise ShapeMismatch(_NEEDED)
        self._bgr = evidence.needed_picture().channels == "bgr"
        self._range: tuple[float, float] | None = None
        last = activation(evidence.info, grid.tensor)
        if last in ("LOGISTIC", UNIT_RANGE, "TANH"):
            self._range = (-1 if last == "TANH" else 0, 1)
        elif is_quantized(grid.tensor):
            self._range = _usual_range(*real_range(grid.tensor))
        elif "int" in grid.tensor.dtype:
            self._range = (0, 255)
        if last == "TANH":  # As pix2pix and CycleGAN, which take the range that they give.
            self.usual_scaling = SIGNED
        self.reason = "its output is shaped as a picture"
        if grid.stride > 1 or last == "SOFTMAX" or (grid.channels == 1 and grid.stride == 1):
            self.doubt = "it may as well hold a depth, a mask or features"
        elif grid.stride == 1 and last in ("CONV_2D", "TRANSPOSE_CONV") and is_u_net(evidence.info):
            self.doubt = "a U-Net with no activation may as well give the logits of three classes"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the picture, in levels of 0..255."""
        values = np.nan_to_num(
            dequantize(self._grid.read_content(outputs, context.placement), self._grid.tensor)
        )
        black, white = self._range or _usual_range(values.min(), values.max())
        return picture((values.astype(np.float32) - black) * (255 / (white - black)), self._bgr)


def picture(levels: Tensor, bgr: bool = False) -> Prediction:
    """Makes an image prediction from rows × columns × 1 or 3 levels of 0..255."""
    pixels = np.rint(np.clip(levels, 0, 255)).astype(np.uint8)
    rgb = np.broadcast_to(pixels[..., ::-1] if bgr else pixels, (*pixels.shape[:2], 3))
    return Prediction("image", image=rgb.copy())


def _usual_range(low: float, high: float) -> tuple[float, float]:
    """Black and white, allowing for the overshoot of an output with no activation."""
    return (0, 255) if high > 4 else (-1, 1) if low < -0.5 else (0, 1)

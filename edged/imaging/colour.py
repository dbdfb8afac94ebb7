"""YUV to RGB, for each range and standard. OpenCV's own conversions know only limited-range BT.601."""

from collections.abc import Sequence
from functools import cache
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Pixels


def yuv_to_rgb(planes: Sequence[Pixels], full_range: bool, bt709: bool) -> Pixels:
    """The three planes have one size."""
    return cast(Pixels, cv2.transform(cv2.merge(planes), _matrix(full_range, bt709)))


@cache
def _matrix(full_range: bool, bt709: bool) -> NDArray[np.float32]:
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)  # Their shares of luma.
    green = 1 - red - blue
    weights = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        weights *= [255 / 219, 255 / 224, 255 / 224]
    offsets = -weights @ [0 if full_range else 16, 128, 128]
    return np.column_stack([weights, offsets]).astype(np.float32)

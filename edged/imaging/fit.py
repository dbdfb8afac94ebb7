"""Fitting a picture to a size or a tensor. Planes are cropped and resized first, so the rest is cheap."""

from collections.abc import Sequence
from functools import cache
from math import ceil
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Picture, Pixels
from edged.core.geometry import WHOLE, Box, Polygon, Size
from edged.core.model import Tensor
from edged.core.picture_input import Fit, PictureInput, Placement
from edged.core.quantization import quantize

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in whole pixels

LETTERBOX_GRAY = 114  # What YOLO models are trained with.

_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}

_CONVERSIONS = {"bgr": cv2.COLOR_RGB2BGR, "gray": cv2.COLOR_RGB2GRAY}
_LEVELS = np.arange(256)[:, None]


def to_rgb(picture: Picture, region: Box = WHOLE, size: Size | None = None) -> Pixels:
    """Gives a fresh, upright RGB array of a region, at its own size or stretched to `size`."""
    window = _window(region, picture.size)
    return _render(picture, window, size or _size(window))


def fit(picture: Picture, region: Box, size: Size, mode: Fit) -> tuple[Pixels, Placement]:
    """Gives a region as RGB of exactly this size, and where that lies in the frame."""
    window = _window(region, picture.size)
    if mode == "crop":
        window = _centred(size, window)
    whole = (0, 0, *size)
    content = _centred(_size(window), whole) if mode == "letterbox" else whole
    rgb = _render(picture, window, _size(content))
    if content != whole:
        x0, y0, x1, y1 = content
        padded = np.full((size[1], size[0], 3), LETTERBOX_GRAY, np.uint8)
        padded[y0:y1, x0:x1] = rgb
        rgb = padded
    return rgb, Placement(_fractions(window, picture.size), _fractions(content, size))


def blank(rgb: Pixels, polygons: Sequence[Polygon], placement: Placement) -> None:
    """Paints polygons of the frame gray, in a picture that `fit` has made."""
    to_input = Placement(seen=placement.content, content=placement.seen)
    for polygon in polygons:
        corners = to_input.points(np.array(polygon), clip=False) * rgb.shape[1::-1] - 0.5
        cv2.fillPoly(rgb, [corners.round().astype(np.int32)], (LETTERBOX_GRAY,) * 3)


def resize(plane: Pixels, size: Size) -> Pixels:
    """Resizes a plane without aliasing, and without INTER_AREA, which is ten times slower at most ratios.

    Bilinear sampling reads every pixel as long as it shrinks by 2 at most, so larger steps are halvings.
    """
    while (now := (plane.shape[1], plane.shape[0])) != size:
        step = (max(size[0], (now[0] + 1) // 2), max(size[1], (now[1] + 1) // 2))
        # Along an odd length the samples drift until they sit on one pixel and skip its neighbours.
        taps = [3 if now[axis] % 2 and step[axis] != size[axis] else 1 for axis in (0, 1)]
        if 3 in taps:
            plane = cast(Pixels, cv2.GaussianBlur(plane, taps, 0, borderType=cv2.BORDER_REPLICATE))
        plane = cast(Pixels, cv2.resize(plane, step, interpolation=cv2.INTER_LINEAR))
    return plane


def _render(picture: Picture, window: Window, size: Size) -> Pixels:
    stored = _before_rotation(window, picture)
    stored_size = (size[1], size[0]) if picture.rotate % 180 else size
    planes = [resize(_crop(plane, stored, picture.planes[0]), stored_size) for plane in picture.planes]
    if picture.rotate:
        planes = [cast(Pixels, cv2.rotate(plane, _ROTATIONS[picture.rotate])) for plane in planes]
    if picture.is_yuv:
        return cast(Pixels, cv2.transform(cv2.merge(planes), _yuv_to_rgb(picture.full_range, picture.bt709)))
    return planes[0].copy() if np.may_share_memory(planes[0], picture.planes[0]) else planes[0]


def _crop(plane: Pixels, window: Window, luma: Pixels) -> Pixels:
    down, across = (ceil(luma.shape[axis] / plane.shape[axis]) for axis in (0, 1))
    x0, y0, x1, y1 = window
    return plane[y0 // down : ceil(y1 / down), x0 // across : ceil(x1 / across)]


def _before_rotation(window: Window, picture: Picture) -> Window:
    width, height = picture.size
    x0, y0, x1, y1 = window
    for _ in range(picture.rotate // 90):
        x0, y0, x1, y1, width, height = y0, width - x1, y1, width - x0, height, width
    return x0, y0, x1, y1


def _window(region: Box, size: Size) -> Window:
    """Converts a region to whole pixels: at least one, and inside the picture."""
    width, height = size
    x0 = min(max(round(region[0] * width), 0), width - 1)
    y0 = min(max(round(region[1] * height), 0), height - 1)
    x1 = min(max(round(region[2] * width), x0 + 1), width)
    y1 = min(max(round(region[3] * height), y0 + 1), height)
    return x0, y0, x1, y1


def _centred(shape: Size, within: Window) -> Window:
    """The largest window of that shape in the middle of another."""
    room = _size(within)
    scale = min(room[0] / shape[0], room[1] / shape[1])
    width, height = (max(1, round(side * scale)) for side in shape)
    x0, y0 = within[0] + (room[0] - width) // 2, within[1] + (room[1] - height) // 2
    return x0, y0, x0 + width, y0 + height


def _size(window: Window) -> Size:
    return window[2] - window[0], window[3] - window[1]


def _fractions(window: Window, size: Size) -> Box:
    return window[0] / size[0], window[1] / size[1], window[2] / size[0], window[3] / size[1]


@cache
def _yuv_to_rgb(full_range: bool, bt709: bool) -> NDArray[np.float32]:
    """The matrix for a range and a standard. OpenCV's own conversions know only limited-range BT.601."""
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


class TensorFiller:
    """Converts pictures to one model's input tensor, through one table that both normalizes and quantizes."""

    def __init__(self, target: PictureInput) -> None:
        self._target = target
        scaling = target.normalization
        self._table = quantize((_LEVELS - np.array(scaling.mean)) / np.array(scaling.std), target.tensor)
        # Most quantized models take the pixels as they are, or less 128, which needs no table.
        self._as_they_are = self._table.dtype == np.uint8 and bool((self._table == _LEVELS).all())
        self._less_128 = self._table.dtype == np.int8 and bool((self._table == _LEVELS - 128).all())

    def fill(self, rgb: Pixels) -> Tensor:
        """Converts a picture of the input's size. The result may share the memory of `rgb`."""
        target = self._target
        pixels: Tensor = rgb if target.channels == "rgb" else cv2.cvtColor(rgb, _CONVERSIONS[target.channels])
        values = self._look_up(pixels).reshape(*rgb.shape[:2], -1)
        if target.layout.endswith("CHW"):
            values = np.ascontiguousarray(values.transpose(2, 0, 1))
        elif "C" not in target.layout:
            values = values[..., 0]
        return values[None] if "N" in target.layout else values

    def _look_up(self, pixels: Pixels) -> Tensor:
        if self._as_they_are:
            return pixels
        if self._less_128:
            return (pixels ^ np.uint8(128)).view(np.int8)
        if self._table.dtype.name in ("uint8", "int8", "int16", "int32", "float32"):
            return cv2.LUT(pixels, self._table[None])
        return np.asarray(self._table[pixels, np.arange(self._table.shape[1])])

"""How a model takes a picture, and where that input lies in the frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edged.core.geometry import WHOLE, Box, Point
from edged.core.model import Tensor, TensorInfo

Fit = Literal["stretch", "letterbox", "crop"]
Layout = Literal["NHWC", "NCHW", "NHW", "HWC", "CHW"]


@dataclass(frozen=True)
class Scaling:
    """Gives the model (pixel - mean) / std. Each has one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def ends(self) -> Tensor:
        """The numbers that the model is given for black and for white, in each channel."""
        return np.asarray((np.array([[0], [255]]) - self.mean) / self.std)

    def __str__(self) -> str:
        mean, std = (", ".join(f"{number:.4g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"{{mean: [{mean}], std: [{std}]}}" if "," in mean + std else f"{{mean: {mean}, std: {std}}}"


@dataclass(frozen=True)
class PictureInput:
    """A model's picture input, and how a frame is fitted and scaled for it."""

    tensor: TensorInfo
    layout: Layout
    size: tuple[int, int]  # width, height
    channels: Literal["rgb", "bgr", "gray"]
    fit: Fit = "stretch"
    normalization: Scaling = Scaling((0.0,), (1.0,))


@dataclass(frozen=True)
class Placement:
    """The one place that maps coordinates from a model's input back to the frame."""

    seen: Box = WHOLE  # The part of the upright frame that the model was shown.
    content: Box = WHOLE  # The part of the model's input that it fills. The rest is padding.

    def point(self, x: float, y: float) -> Point:
        """Maps a point from fractions of the input to fractions of the frame, within what was seen."""
        return self._along(0, x), self._along(1, y)

    def points(self, points: Tensor, clip: bool = True) -> Tensor:
        """Maps an array whose last axis is x and y, as `point` does. Without `clip` they may lie outside."""
        (low, high), (start, end) = np.reshape((self.seen, self.content), (2, 2, 2))
        placed: Tensor = low + (points - start) * ((high - low) / (end - start))
        return placed.clip(low, high) if clip else placed

    def box(self, box: Box) -> Box:
        """Maps a box, as `point` maps its corners."""
        return (*self.point(box[0], box[1]), *self.point(box[2], box[3]))

    def content_slices(self, width: int, height: int) -> tuple[slice, slice]:
        """The rows and columns that are not padding, of a grid that covers the model's input."""
        x0, y0, x1, y1 = self.content
        return _cells(y0, y1, height), _cells(x0, x1, width)

    def _along(self, axis: int, value: float) -> float:
        start, end = self.content[axis], self.content[axis + 2]
        low, high = self.seen[axis], self.seen[axis + 2]
        return min(high, max(low, low + (value - start) / (end - start) * (high - low)))


def _cells(start: float, end: float, count: int) -> slice:
    first = min(round(start * count), count - 1)
    return slice(first, max(round(end * count), first + 1))

"""Pictures, and frames: pictures with their place in a stream."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edged.core.geometry import Box, Mask

Pixels = NDArray[np.uint8]


def cells_in(thumbnail: NDArray[Any], box: Box) -> NDArray[Any]:
    """The part of a thumbnail or mask that a box covers, as a view."""
    (height, width), (x0, y0, x1, y1) = thumbnail.shape, box
    return thumbnail[max(0, int(y0 * height)) : ceil(y1 * height), max(0, int(x0 * width)) : ceil(x1 * width)]


@dataclass(frozen=True, eq=False)
class Picture:
    """Pixels as their decoder left them. Rows may be padded, and the planes must not be written to."""

    planes: tuple[Pixels, ...]  # One H×W×3 RGB array, or Y, U and V at any chroma subsampling.
    rotate: int = 0  # Clockwise degrees that make the planes upright.
    full_range: bool = False  # YUV only: 0..255 rather than 16..235.
    bt709: bool = False  # YUV only: BT.709 rather than BT.601.
    mask: Mask = ()  # The areas that have been blanked.

    @property
    def is_yuv(self) -> bool:
        """Whether the planes are Y, U and V, and not one RGB array."""
        return len(self.planes) == 3

    @property
    def size(self) -> tuple[int, int]:
        """Width and height when upright."""
        height, width = self.planes[0].shape[:2]
        return (height, width) if self.rotate % 180 else (width, height)


class DecodeMode(Enum):
    """How much of its stream a source decodes."""

    FULL = "full"
    CHEAP = "cheap"  # Every frame, with the deblocking filter only on keyframes.
    KEYFRAMES = "keyframes"  # With probes for motion between them.


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a stream: its times, and its picture on demand."""

    index: int
    position_s: float  # The stream's own time. It starts at 0 and only rises.
    time: float  # The wall clock at arrival, for display only: it may step.
    arrived: float  # The monotonic clock at arrival.
    load: Callable[[], Picture]  # Most frames are never looked at, so the picture is made on demand.
    decode_mode: DecodeMode = DecodeMode.FULL
    backlog: bool = False  # Decoded late, on waking. A newer frame does not replace it.
    stands_alone: bool = False  # A JPEG or raw pixels, which no encoder has made from earlier frames.

    @cached_property
    def picture(self) -> Picture:
        """The frame's pixels, made at the first use."""
        return self.load()

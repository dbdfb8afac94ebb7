"""FFmpeg's frames as Pictures, without a copy where the format allows."""

from typing import cast

import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from edged.core.frame import Picture, Pixels

_PLANAR = {f"yuv{full}{sampling}p" for full in ("", "j") for sampling in (420, 422, 444, 440, 411)}
_BT709 = 1  # AVCOL_SPC_BT709
_FULL_RANGE = 2  # AVCOL_RANGE_JPEG


def to_picture(frame: VideoFrame, rotate: int) -> Picture:
    name = frame.format.name
    if frame.format.is_rgb or frame.format.has_palette or name.startswith(("gray", "ya")):
        return Picture((_converted(frame, "rgb24").to_ndarray().astype(np.uint8, copy=False),), rotate)
    full_range = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
    planar = frame if name in _PLANAR else _converted(frame, "yuv420p")
    planes = tuple(_pixels(plane) for plane in planar.planes)
    return Picture(planes, rotate, full_range, bt709=frame.colorspace == _BT709)


def _converted(frame: VideoFrame, pixel_format: str) -> VideoFrame:
    # The frame's own reformatter would be shared by all threads that look at it, and is not safe for that.
    return VideoReformatter().reformat(frame, format=pixel_format, threads=1)


def _pixels(plane: VideoPlane) -> Pixels:
    rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
    return rows[: plane.height, : plane.width]

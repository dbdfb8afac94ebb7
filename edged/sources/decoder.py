"""Packets to frames, more cheaply while nothing happens, and with no copy where the format allows."""

import os
from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import cast

import av
import cv2
import numpy as np
from av.codec.context import ThreadType
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType, VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from edged.core.frame import DecodeMode, Frame, Picture, Pixels
from edged.sources.arrivals import Arrival
from edged.sources.motion_probes import MotionProbes
from edged.sources.stream import MAX_FRAME_PIXELS, Packet, Stream
from edged.sources.timeline import MAX_REORDERED

# A stream whose keyframes are further apart than this is always decoded in full.
MAX_GROUP_S = 4.5
MAX_GROUP_BYTES = 8 * 1024 * 1024
VERDICT_S = 1.0  # A keyframe that has woken nothing by then showed no change, so the group before is dropped.
_MAX_THREADS = 4
_OPTIONS: dict[DecodeMode, dict[str, str]] = {
    DecodeMode.FULL: {},
    # A keyframe is deblocked, since its flaws would grow in every frame that builds on it.
    DecodeMode.CHEAP: {"skip_loop_filter": "nokey", "flags2": "+fast"},
    # This gives a frame whose references are missing, and none that it could only guess at.
    DecodeMode.KEYFRAMES: {
        "skip_loop_filter": "all",
        "flags": "+output_corrupt",
        "flags2": "+fast+showall",
        "err_detect": "explode",
    },
}

_PLANAR = {f"yuv{full}{sampling}p" for full in ("", "j") for sampling in (420, 422, 444, 440, 411)}
_LEAST_STRETCH = 0.02  # Less is not worth a copy.
_MOST_STRETCH = 3  # More is a damaged header.
_BT709 = 1  # AVCOL_SPC_BT709
_FULL_RANGE = 2  # AVCOL_RANGE_JPEG


class VideoDecoder:
    """Decodes packets to frames, in the order they are shown. A damaged packet costs only its own frames."""

    def __init__(
        self, stream: Stream, rotate: int, decode_mode: DecodeMode = DecodeMode.FULL, threaded: bool = False
    ):
        self.decode_mode = decode_mode
        self.has_b_frames = False
        self._rotate = (stream.rotate + rotate) % 360
        self._context = _open(stream, decode_mode, threaded)
        self._inside: dict[int, Arrival] = {}  # Fed and not yet out, by index.
        self._last_index = 0
        self._stamps_give_order = stream.stamps != "sent"
        self._stream = stream

    def decode(self, arrival: Arrival) -> list[Frame]:
        """Feeds one packet, and gives the frames that are ready."""
        self._inside[arrival.index] = arrival
        if len(self._inside) > MAX_REORDERED + _MAX_THREADS:
            del self._inside[next(iter(self._inside))]
        self._last_index = arrival.packet.pts = arrival.packet.dts = arrival.index
        return list(self._frames(arrival.packet))

    def drain(self) -> list[Frame]:
        """Gives the frames held back for reordering. The next packet must be a keyframe."""
        frames = list(self._frames(None))
        self._context.flush_buffers()
        self._inside.clear()
        return frames

    def decode_alone(self, arrival: Arrival) -> list[Frame]:
        """Gives the frame of one packet at once, with no help from the packets before it."""
        return self.decode(arrival) + self.drain()

    def _frames(self, packet: Packet | None) -> Iterator[Frame]:
        try:
            decoded = self._context.decode(packet)
        except av.FFmpegError:
            return
        for frame in decoded:
            self.has_b_frames |= frame.pict_type == PictureType.B
            if arrival := self._arrival_of(frame.pts):
                index = self._last_index - len(self._inside)
                load = partial(to_picture, frame, self._rotate, self._pixel_aspect())
                times = arrival.position_s, arrival.time, arrival.arrived
                backlog = arrival.is_late and self.decode_mode is DecodeMode.FULL
                yield Frame(index, *times, load, self.decode_mode, backlog, self._stream.frames_stand_alone)

    def _pixel_aspect(self) -> float:
        # A JPEG's dots per inch would count as one, and cameras fill them in carelessly.
        coded = None if self._stream.frames_stand_alone else self._context.sample_aspect_ratio
        return self._stream.pixel_aspect or float(coded or 1)

    def _arrival_of(self, index: int | None) -> Arrival | None:
        if not self._stamps_give_order or index is None:
            return self._inside.pop(next(iter(self._inside))) if self._inside else None
        if (arrival := self._inside.pop(index, None)) is None:
            return None
        # What should have been shown before this frame is lost.
        self._inside = {
            key: held for key, held in self._inside.items() if held.position_s > arrival.position_s
        }
        return arrival


def _open(stream: Stream, decode_mode: DecodeMode, threaded: bool) -> VideoCodecContext:
    context = stream.new_decoder()
    if not context.is_open:
        context.thread_count = min(_MAX_THREADS, os.cpu_count() or 1) if threaded else 1
        context.thread_type = ThreadType.AUTO
        context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        context.options |= _OPTIONS[decode_mode]
    return context


class AdaptiveDecoder:
    """Decodes in the mode asked for, and keeps the packets needed to go back to full decoding."""

    def __init__(self, stream: Stream, rotate: int) -> None:
        self._new = partial(VideoDecoder, stream, rotate)
        self._decoder = self._new()
        self._can_save = stream.codec in ("h264", "hevc")
        self._threaded = False
        self._earlier: list[Arrival] = []  # The group before this one, while only keyframes are decoded.
        self._group: list[Arrival] | None = None  # Since the last keyframe; None when that was too long ago.
        self._group_bytes = 0
        self._has_b_frames = False
        self.probes = MotionProbes()

    @property
    def decode_mode(self) -> DecodeMode:
        """The decode mode in use."""
        return self._decoder.decode_mode

    @property
    def is_idle(self) -> bool:
        """Whether only keyframes are decoded, and no probe has asked for more."""
        return self.decode_mode is DecodeMode.KEYFRAMES and not self.probes.wants_decoding

    def must_wake(self, wanted: DecodeMode) -> bool:
        """Whether `wake` must be called before the next packet."""
        if self.decode_mode is DecodeMode.FULL:
            return False
        if self.decode_mode is DecodeMode.KEYFRAMES and self.probes.wants_decoding:
            return True
        return wanted not in (self.decode_mode, DecodeMode.KEYFRAMES) or self._group_is_full()

    def wake(self) -> Iterator[Frame]:
        """Decodes the kept packets again, in full."""
        kept, self._earlier = [*self._earlier, *(self._group or [])], []
        self._decoder = self._new(DecodeMode.FULL, self._threaded)
        return self.probes.checked_by(frame for arrival in kept for frame in self._decoder.decode(arrival))

    def decode(self, arrival: Arrival, wanted: DecodeMode) -> list[Frame]:
        """Feeds one packet. A cheaper mode starts at the next whole keyframe."""
        self._has_b_frames |= self._decoder.has_b_frames
        can_probe = not self._has_b_frames and self.probes.are_trusted(arrival.position_s)
        if wanted is DecodeMode.KEYFRAMES and not can_probe:
            wanted = DecodeMode.CHEAP
        frames = self._start_group(wanted) if arrival.is_intra and self._can_save else []
        if self._group_is_full():
            self._group = None
        elif self._group is not None:
            self._group.append(arrival)
            self._group_bytes += arrival.packet.size
            if wanted is DecodeMode.KEYFRAMES and arrival.position_s - self._group[0].position_s > VERDICT_S:
                self._earlier = []
        if self.decode_mode is not DecodeMode.KEYFRAMES:
            return frames + self._decoder.decode(arrival)
        if not arrival.is_intra:
            self.probes.add(arrival, self._decoder.decode_alone)
            return frames
        self.probes.start_group(arrival.position_s)
        if not (keyframe := self._decoder.decode_alone(arrival)):  # It is damaged, or one field of two.
            self.probes.distrust(arrival.position_s)
        return frames + keyframe

    def drain(self) -> list[Frame]:
        """Gives the frames held back for reordering."""
        return self._decoder.drain()

    def hurry(self) -> None:
        """Starts afresh on several cores, after packets were dropped for lack of time."""
        self.drain()
        self._threaded, self._earlier, self._group = True, [], None
        self._decoder = self._new(DecodeMode.FULL, self._threaded)

    def _start_group(self, wanted: DecodeMode) -> list[Frame]:
        frames = []
        self._earlier = (self._group or []) if self.decode_mode is DecodeMode.KEYFRAMES else []
        if wanted is not self.decode_mode and self._group is not None and not self._group_is_full():
            frames = self.drain()
            self._decoder = self._new(wanted, self._threaded)
        self._group, self._group_bytes = [], 0
        return frames

    def _group_is_full(self) -> bool:
        if not self._group:
            return False
        span_s = self._group[-1].position_s - self._group[0].position_s
        return span_s > MAX_GROUP_S or self._group_bytes > MAX_GROUP_BYTES


def to_picture(frame: VideoFrame, rotate: int, pixel_aspect: float = 1.0) -> Picture:
    """The frame as a Picture with square pixels. `pixel_aspect` is a stored pixel's width over its height."""
    name = frame.format.name
    if frame.format.is_rgb or frame.format.has_palette or name.startswith(("gray", "ya")):
        rgb = _converted(frame, "rgb24").to_ndarray().astype(np.uint8, copy=False)
        return Picture(_squared((rgb,), pixel_aspect), rotate)
    full_range = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
    planar = frame if name in _PLANAR else _converted(frame, "yuv420p")
    planes = tuple(_pixels(plane) for plane in planar.planes)
    return Picture(_squared(planes, pixel_aspect), rotate, full_range, bt709=frame.colorspace == _BT709)


def _squared(planes: tuple[Pixels, ...], pixel_aspect: float) -> tuple[Pixels, ...]:
    """Anamorphic planes, stretched to the width at which a player shows them."""
    if abs(pixel_aspect - 1) < _LEAST_STRETCH or not 1 / _MOST_STRETCH <= pixel_aspect <= _MOST_STRETCH:
        return planes
    stored = planes[0].shape[1]
    width = max(1, round(stored * pixel_aspect / 2)) * 2
    sizes = [(ceil(width / ceil(stored / plane.shape[1])), plane.shape[0]) for plane in planes]
    return tuple(cast(Pixels, cv2.resize(*each)) for each in zip(planes, sizes, strict=True))


def _converted(frame: VideoFrame, pixel_format: str) -> VideoFrame:
    # The frame's own reformatter would be shared by all threads that look at it, and is not safe for that.
    return VideoReformatter().reformat(frame, format=pixel_format, threads=1)


def _pixels(plane: VideoPlane) -> Pixels:
    rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
    return rows[: plane.height, : plane.width]

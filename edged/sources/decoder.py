"""Packets to frames, more cheaply while nothing happens."""

import os
from collections.abc import Iterator
from functools import partial

import av
from av.codec.context import ThreadType
from av.video.codeccontext import VideoCodecContext

from edged.core.frame import DecodeMode, Frame
from edged.sources.arrivals import Arrival
from edged.sources.packet_sizes import PacketSizes
from edged.sources.planes import to_picture
from edged.sources.stream import MAX_FRAME_PIXELS, Packet, Stream
from edged.sources.timeline import MAX_REORDERED

# A stream whose keyframes are further apart than this is always decoded in full.
MAX_GROUP_S = 4.5
MAX_GROUP_BYTES = 8 * 1024 * 1024
VERDICT_S = 1.0  # A keyframe that has woken nothing by then showed no change, so the group before is dropped.
_MAX_THREADS = 4


class VideoDecoder:
    """Decodes packets to frames, in the order they are shown. A damaged packet costs only its own frames."""

    def __init__(
        self, stream: Stream, rotate: int, decode_mode: DecodeMode = DecodeMode.FULL, threaded: bool = False
    ):
        self.decode_mode = decode_mode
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

    def _frames(self, packet: Packet | None) -> Iterator[Frame]:
        try:
            decoded = self._context.decode(packet)
        except av.FFmpegError:
            return
        for frame in decoded:
            if arrival := self._arrival_of(frame.pts):
                index = self._last_index - len(self._inside)
                load = partial(to_picture, frame, self._rotate, self._pixel_aspect())
                times, alone = (
                    (arrival.position_s, arrival.time, arrival.arrived),
                    self._stream.frames_stand_alone,
                )
                yield Frame(index, *times, load, self.decode_mode, stands_alone=alone)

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
        if decode_mode is not DecodeMode.FULL:
            context.options |= {"skip_loop_filter": "all", "flags2": "+fast"}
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
        self._sizes = PacketSizes()

    @property
    def decode_mode(self) -> DecodeMode:
        """The decode mode in use."""
        return self._decoder.decode_mode

    def must_wake(self, wanted: DecodeMode) -> bool:
        """Whether `wake` must be called before the next packet."""
        if self.decode_mode is DecodeMode.FULL:
            return False
        if self.decode_mode is DecodeMode.KEYFRAMES and self._sizes.has_jumped:
            return True
        return wanted not in (self.decode_mode, DecodeMode.KEYFRAMES) or self._group_is_full()

    def wake(self) -> Iterator[Frame]:
        """Decodes the kept packets again, in full."""
        kept, self._earlier = [*self._earlier, *(self._group or [])], []
        self._decoder = self._new(DecodeMode.FULL, self._threaded)
        for arrival in kept:
            yield from self._decoder.decode(arrival)

    def decode(self, arrival: Arrival, wanted: DecodeMode) -> list[Frame]:
        """Feeds one packet. A cheaper mode starts at the next whole keyframe."""
        self._sizes.add(arrival, is_quiet=wanted is DecodeMode.KEYFRAMES)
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
        if arrival.is_intra:
            keyframe = self._decoder.decode(arrival) + self._decoder.drain()
            self._can_save = bool(keyframe)  # Some give no picture by themselves, such as one field of two.
            frames += keyframe
        return frames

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
        return span_s > MAX_GROUP_S or self._group_bytes > MAX_GROUP_BYTES or not self._can_save

"""Turns a ring's packets into an MP4, or into one picture."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edged.core.files import private_opener
from edged.core.frame import Picture
from edged.sources.decoder import to_picture
from edged.sources.nal import annex_b, parameter_sets
from edged.sources.ring import COPIED_CODECS, RingPacket
from edged.sources.stream import MAX_FRAME_PIXELS, PROBE_OPTIONS, blank_decoder, packet_of

# Written in fragments, so that what a crash cuts short still plays. Closing makes it an ordinary MP4.
_MUXING = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000", "flush_packets": "1"}
_ENCODING = {"preset": "ultrafast", "tune": "zerolatency", "crf": "28", "threads": "1"}
_TICKS_A_SECOND = 90_000
_TICK = Fraction(1, _TICKS_A_SECOND)
_REORDER_TICKS = _TICKS_A_SECOND // 2  # No camera shows a frame this much later than those sent after it.


class Mp4Writer:
    """One clip's file. H.264 and H.265 packets are copied, and others are encoded."""

    def __init__(self, path: Path, first: RingPacket, size: tuple[int, int]) -> None:
        self.path, self.first, self.last = path, first, first
        self._last_dts: int | None = None
        self._file = open(path, "wb", buffering=0, opener=private_opener)  # noqa: SIM115
        self._container = av.open(self._file, "w", format="mp4", options=_MUXING)
        self._decoder = None if first.coding.codec in COPIED_CODECS else _decoder_for(first)
        self._stream: Any
        if self._decoder:
            self._stream = self._container.add_stream("libx264", options=_ENCODING, pix_fmt="yuv420p")
            self._stream.width, self._stream.height = size
            self._stream.codec_context.time_base = _TICK
        else:
            keyframe = io.BytesIO(_with_parameters(first))
            with av.open(keyframe, "r", first.coding.codec, PROBE_OPTIONS) as sample:
                self._stream = self._container.add_stream_from_template(sample.streams.video[0], opaque=True)
            self._stream.width, self._stream.height = size
            if first.coding.codec == "hevc":
                self._stream.codec_tag = "hvc1"  # The only tag that Safari plays.
        self._stream.time_base = _TICK
        if first.coding.rotate:
            self._stream.set_display_rotation(-first.coding.rotate)

    def write(self, packet: RingPacket) -> None:
        """Appends a packet, which must be coded like the first."""
        self.last = packet
        pts, last = round((packet.position_s - self.first.position_s) * _TICKS_A_SECOND), self._last_dts
        if self._decoder:
            self._last_dts = pts if last is None else max(pts, last + 1)
            for jpeg in self._decoder.decode(packet_of(packet.data)):
                # A JPEG's range is full, and players take video's for limited.
                frame = jpeg.reformat(format="yuv420p", src_color_range="JPEG", dst_color_range="MPEG")
                frame.pts, frame.time_base, frame.pict_type = self._last_dts, _TICK, 0
                self._container.mux(self._stream.encode(frame))
            return
        if pts < 0:  # It builds on the group before the clip's first.
            return
        av_packet = packet_of(annex_b(packet.coding.codec, packet.data, packet.coding.extradata))
        self._last_dts = pts - _REORDER_TICKS if last is None else max(pts - _REORDER_TICKS, last + 1)
        av_packet.stream, av_packet.time_base, av_packet.is_keyframe = self._stream, _TICK, packet.is_keyframe
        av_packet.pts, av_packet.dts = max(pts, self._last_dts), self._last_dts
        self._container.mux(av_packet)

    def close(self) -> None:
        """Finishes the file, and waits until it is on the disk."""
        with self._file:
            self._container.close()
            os.fsync(self._file.fileno())


def coded_size(packets: Sequence[RingPacket]) -> tuple[int, int] | None:
    """The width and height of the first picture in these packets, if they hold one yet."""
    frame = next(_decoded(packets), None)
    return (frame.width, frame.height) if frame else None


def picture_at(packets: Sequence[RingPacket], arrived: float) -> Picture | None:
    """The picture whose packet came nearest to that moment."""
    if not packets:
        return None
    wanted = min(packets, key=lambda packet: abs(packet.arrived - arrived))
    for frame in _decoded([packet for packet in packets if packet.number <= wanted.number]):
        if frame.pts == wanted.number:
            return to_picture(frame, wanted.coding.rotate)
    return None


def _with_parameters(keyframe: RingPacket) -> bytes:
    codec, extradata = keyframe.coding.codec, keyframe.coding.extradata
    return parameter_sets(codec, extradata) + annex_b(codec, keyframe.data, extradata)


def _decoded(packets: Sequence[RingPacket]) -> Iterator[av.VideoFrame]:
    if not packets:
        return
    decoder = _decoder_for(packets[0])
    for packet in packets:
        av_packet = packet_of(packet.data)
        av_packet.pts = packet.number
        with suppress(av.FFmpegError):  # A damaged packet costs only its own picture.
            yield from decoder.decode(av_packet)
    with suppress(av.FFmpegError):
        yield from decoder.decode(None)


def _decoder_for(packet: RingPacket) -> av.VideoCodecContext:
    decoder = blank_decoder(packet.coding.codec)
    decoder.extradata, decoder.thread_count = packet.coding.extradata, 1
    decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    return decoder

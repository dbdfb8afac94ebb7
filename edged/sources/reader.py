"""One source's frames, thinned to the rate that is wanted."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.source import Source
from edged.core import watchdog
from edged.core.errors import SourceError
from edged.core.frame import DecodeMode, Frame, Pixels
from edged.core.meters import Rate
from edged.imaging.mask import masked_frame
from edged.sources.arrivals import (
    Arrival,
    dozing,
    evenly,
    in_bursts,
    in_real_time,
    keeping_up,
    newest_only,
    place,
)
from edged.sources.containers import open_file
from edged.sources.decoder import AdaptiveDecoder
from edged.sources.network import AnswerTimeout, look_up, open_network
from edged.sources.picamera import open_picamera
from edged.sources.ring import COPIED_CODECS, PacketRing
from edged.sources.stream import LoginRefused, NoFrames, SlowAnswer, Stream, undecodable
from edged.sources.timeline import CameraClock, Pace, Timeline
from edged.sources.usb import open_device

MAX_UNDECODABLE_S = 30.0  # From a keyframe.
MAX_KEYFRAME_WAIT_S = 300.0
MAX_READ_STALL_S = 120.0  # A name lookup has no timeout of ours, and can take most of a minute.
POLL_INTERVAL_S = (0.05, 2.0)  # The least and the most between two fetches of a JPEG.

_KEYFRAME_ADVICE = "set the camera's keyframe interval to 1 or 2 s, and switch its smart codec off"
# What a connection waits for until its first frame, as the message to show if that takes long.
AWAITING_DNS = "the DNS server has not answered yet; check the network, or use the IP address"
AWAITING_ANSWER = "the camera has not answered yet; it may be slow, or still starting"
AWAITING_KEYFRAME = f"no picture is coming; waiting for a keyframe, so {_KEYFRAME_ADVICE}"
AWAITING_PICTURE = "no picture is coming; check the camera and its connection"
FELL_BEHIND = "decoding fell behind, so frames were dropped; use the camera's smaller stream"

log = logging.getLogger(__name__)


class Reader:
    """Connects to one source and decodes its frames.

    One thread uses it. Others may set `decode_mode`, `watched`, `mask`, `pace.fps` and `stop`, and read all.
    """

    def __init__(
        self,
        config: CameraConfig,
        timeline: Timeline | None = None,
        real_time: bool = False,
        ring: PacketRing | None = None,
    ):
        self.decodes = True  # If not, it gives no frames, and only fills its ring.
        self._decode_mode, self._is_needed = DecodeMode.FULL, threading.Event()
        self.watched: Pixels | None = None  # The cells of a thumbnail in which probes look for motion.
        self.mask = config.mask
        self.pace = Pace(config.fps)
        self.stop = threading.Event()
        self.timeline = timeline or Timeline()
        self.rate = Rate()
        self.last_frame: float | None = None  # On the monotonic clock; decoded, or skipped on purpose.
        self.last_packet: float | None = None
        self.last_dropped: float | None = None  # When packets were last skipped for lack of time.
        self.packet_wait_s = 0.0  # How long the last packet was in coming.
        self.awaiting = AWAITING_ANSWER
        self.codec = ""  # Of the last connection.
        self.was_refused = False  # Whether the camera has refused the login, and not accepted it since.
        self.timeout = AnswerTimeout()
        self._config, self._ring = config, ring or PacketRing()
        self._clock = CameraClock()
        self._live = config.source.kind != "file"
        self._real_time = real_time
        self._passwords = list(config.source.passwords) or [""]
        self._last_given_s = self._last_poll = float("-inf")
        self._warned_of_drift = False
        self._asked = 0.0  # When the connection was begun.

    @property
    def decode_mode(self) -> DecodeMode:
        """How much of the stream is wanted. Asking for more than keyframes ends a doze at once."""
        return self._decode_mode

    @decode_mode.setter
    def decode_mode(self, mode: DecodeMode) -> None:
        self._decode_mode = mode
        if mode is DecodeMode.KEYFRAMES:
            self._is_needed.clear()
        else:
            self._is_needed.set()

    def frames(self, is_behind: Callable[[], bool] = lambda: False) -> Generator[Frame, None, None]:
        """Connects, and reads to the stream's end. While `is_behind`, frames that are not due come too."""
        self.timeline.restart()
        with self._learning_timeout(), ExitStack() as connection:
            for frame in self._decode(self._log_in(connection), is_behind):
                if frame.position_s <= self._last_given_s:
                    continue
                if self.pace.is_due(frame.position_s):
                    self.pace.take(frame.position_s)
                elif frame.backlog or not is_behind():
                    continue
                self._last_given_s = frame.position_s
                frame = masked_frame(frame, self.mask)
                if self._ring.enabled and (self.mask or self.codec not in COPIED_CODECS):
                    self._ring.add_frame(frame)
                yield self.timeline.from_first(frame)

    @contextmanager
    def _learning_timeout(self) -> Iterator[None]:
        packets = self.timeline.count
        try:
            yield
        except (SlowAnswer, NoFrames) as error:
            if self.timeline.count == packets:
                self.timeout.connection_timed_out()
            elif isinstance(error, SlowAnswer):
                self.timeout.snapshot_timed_out()
            raise

    def _log_in(self, connection: ExitStack) -> Stream:
        """Tries each reading of the password. Once refused, it tries one at a time, lest the camera lock."""
        if self._config.source.is_network:
            self.awaiting = AWAITING_DNS
            look_up(self._config.source.address)
        self.awaiting, self._asked = AWAITING_ANSWER, time.monotonic()
        for _ in range(1 if self.was_refused else len(self._passwords)):
            with suppress(LoginRefused):
                stream = connection.enter_context(self._open(self._passwords[0]))
                self.was_refused = False
                return stream
            self._passwords.reverse()
        self.was_refused = True
        raise LoginRefused

    def _open(self, password: str) -> AbstractContextManager[Stream]:
        source, size = self._config.source, self._config.size
        match source.kind:
            case "rtsp" | "rtmp" | "tcp":
                return open_network(source, password, self.timeout.seconds)
            case "http":
                from edged.sources.http import open_http

                return open_http(source, password, self._rest, self.timeout.seconds)
            case "v4l2":
                return open_device(source.address, size, self.pace.fps)
            case "picamera":
                return open_picamera(source.address, size, self.pace.fps, self.stop)
            case "file":
                return open_file(Path(source.address))

    def _rest(self) -> None:
        least_s, most_s = POLL_INTERVAL_S
        interval_s = min(max(1 / self.pace.fps, least_s), most_s) if self.pace.fps else least_s
        self.stop.wait(self._last_poll + interval_s - time.monotonic())
        self._last_poll = time.monotonic()

    def _decode(self, stream: Stream, is_behind: Callable[[], bool]) -> Iterator[Frame]:
        decoder = AdaptiveDecoder(stream, self._config.rotate)
        self.codec, self.awaiting = stream.codec, AWAITING_PICTURE
        has_keyframe, since = stream.frames_stand_alone, time.monotonic()
        arrivals = self._worth_decoding(stream, decoder)
        if not self.decodes:
            if stream.codec not in COPIED_CODECS:
                raise SourceError(f"it is {stream.codec}, which no clip can hold", fix="use H.264 or H.265")
            for arrival in arrivals:
                self.last_frame = arrival.arrived
            return
        for arrival in in_bursts(arrivals, lambda position_s: self.pace.is_due(position_s) or is_behind()):
            if decoder.must_wake(self.decode_mode):
                yield from self._wake(decoder)
            if decoder.decode_mode is DecodeMode.CHEAP and arrival.is_intra:
                self.pace.align(arrival.position_s)  # Leaves the most frames unwanted before the next one.
            decoder.probes.watched = self.watched
            frames = decoder.decode(arrival, self.decode_mode)
            if not has_keyframe and (frames or arrival.packet.is_keyframe):
                has_keyframe, since = True, arrival.arrived
            self.awaiting = AWAITING_PICTURE if has_keyframe else AWAITING_KEYFRAME
            if frames or decoder.decode_mode is DecodeMode.KEYFRAMES:
                self.last_frame = time.monotonic()
            elif self._live:
                self._check_progress(arrival.arrived - max(since, self.last_frame or 0))
            yield from frames
        if decoder.must_wake(self.decode_mode):
            yield from self._wake(decoder)
        if frames := decoder.drain():
            self.last_frame = time.monotonic()
        yield from frames

    def _check_progress(self, without_frame_s: float) -> None:
        if self.awaiting != AWAITING_KEYFRAME and without_frame_s > MAX_UNDECODABLE_S:
            raise undecodable()
        if without_frame_s > MAX_KEYFRAME_WAIT_S:
            raise SourceError(f"no keyframe came in {MAX_KEYFRAME_WAIT_S:g} s; {_KEYFRAME_ADVICE}")

    def _wake(self, decoder: AdaptiveDecoder) -> Iterator[Frame]:
        if decoder.decode_mode is DecodeMode.KEYFRAMES:  # Nobody has seen the frames between them yet.
            self._last_given_s = float("-inf")
            self.pace.restart()
        for frame in decoder.wake():
            yield replace(frame, backlog=True)

    def _worth_decoding(self, stream: Stream, decoder: AdaptiveDecoder) -> Iterator[Arrival]:
        may_drift = self._config.source.is_network and not stream.segmented
        arrivals = place(stream, self.timeline, self._live, self._clock if may_drift else None)
        if stream.segmented:
            arrivals = evenly(arrivals, self.stop)
        elif self._real_time and not self._live:
            arrivals = in_real_time(arrivals, stream.interval_s, self.stop)
        if self._real_time and not stream.segmented:
            arrivals = dozing(arrivals, lambda: decoder.is_idle, self._is_needed)
        arrivals = self._until_stopped(arrivals)
        if stream.codec in COPIED_CODECS:
            arrivals = self._into_ring(stream, arrivals)
        if stream.frames_stand_alone:
            arrivals = self._due(arrivals)
            return newest_only(arrivals) if self._live else arrivals
        return keeping_up(arrivals, lambda: self._hurry(decoder)) if self._live else arrivals

    def _until_stopped(self, arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
        for arrival in arrivals:
            if self.stop.is_set():
                return
            watchdog.heartbeat(MAX_READ_STALL_S)
            self.rate.tick()
            self.packet_wait_s = arrival.arrived - max(self._asked, self.last_packet or 0.0)
            self.last_packet = arrival.arrived
            self.timeout.answered(self.packet_wait_s)
            if self._clock.scale != 1 and not self._warned_of_drift:
                self._warned_of_drift = True
                log.warning(
                    "%s: its clock runs at %.2f of real time, so its timestamps are corrected",
                    self._config.source,
                    1 / self._clock.scale,
                )
            yield arrival

    def _into_ring(self, stream: Stream, arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
        for arrival in arrivals:
            if self._ring.enabled and not self.mask:
                self._ring.add_packet(stream, arrival, self._config.rotate)
            yield arrival

    def _due(self, arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
        for arrival in arrivals:
            if self.pace.is_due(arrival.position_s):
                yield arrival
            else:
                self.last_frame = arrival.arrived

    def _hurry(self, decoder: AdaptiveDecoder) -> None:
        decoder.hurry()
        if self.last_dropped is None:
            log.warning("%s: %s", self._config.source, FELL_BEHIND)
        self.last_dropped = time.monotonic()


def read_video(path: Path) -> Iterator[Frame]:
    """Yields every frame of a video file."""
    return read_to_end(
        Reader(CameraConfig.model_validate({"source": Source("file", str(path)), "fps": "max"})), path
    )


def read_to_end(reader: Reader, path: Path, is_behind: Callable[[], bool] = lambda: False) -> Iterator[Frame]:
    """The reader's frames, with the file's name in any error."""
    try:
        yield from reader.frames(is_behind)
    except SourceError as error:
        raise SourceError(f"{path}: {error}") from None
    if reader.last_frame is None:
        raise SourceError(f"{path}: {undecodable()}")

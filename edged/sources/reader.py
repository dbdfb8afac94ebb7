"""One source's frames, thinned to the rate that is wanted."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.core.errors import SourceError
from edged.core.frame import Effort, Frame
from edged.core.meters import Rate
from edged.sources.containers import open_device, open_file, open_network
from edged.sources.decoder import Arrival, ThriftyDecoder
from edged.sources.picamera import open_picamera
from edged.sources.stream import LoginRefused, Stream
from edged.sources.timeline import Pace, Timeline

MAX_LAG_S = 3.0
MAX_UNDECODABLE_S = 30.0  # Long enough to wait for a rare keyframe.
POLL_INTERVAL_S = (0.05, 2.0)  # The least and the most between two fetches of a JPEG.
_STAND_ALONE_CODECS = ("mjpeg", "rawvideo")  # Frames that nobody wants need not be decoded at all.

log = logging.getLogger(__name__)


class Reader:
    """Used by one thread. Others may set `effort`, `pace.fps` and `stop`, and read the figures."""

    def __init__(self, config: CameraConfig, timeline: Timeline | None = None, real_time: bool = False):
        self.effort = Effort.FULL
        self.pace = Pace(config.fps)
        self.stop = threading.Event()
        self.timeline = timeline or Timeline()
        self.rate = Rate()
        self.last_frame: float | None = None  # On the monotonic clock; decoded, or skipped on purpose.
        self._config = config
        self._live = config.source.kind != "file"
        self._real_time = real_time
        self._passwords = list(config.source.passwords) or [""]
        self._last_given_s = self._last_poll = float("-inf")
        self._warned_of_lag = False

    def frames(self, is_behind: Callable[[], bool] = lambda: False) -> Iterator[Frame]:
        """Connects, and reads to the stream's end. While `is_behind`, frames that are not due come too."""
        self.timeline.restart()
        try:
            with self._open() as stream:
                for frame in self._decode(stream, is_behind):
                    if frame.position_s > self._last_given_s and (
                        (due := self.pace.is_due(frame.position_s)) or (is_behind() and not frame.backlog)
                    ):
                        if due:
                            self.pace.take(frame.position_s)
                        self._last_given_s = frame.position_s
                        yield frame
        except LoginRefused:
            self._passwords.reverse()
            raise

    def _open(self) -> AbstractContextManager[Stream]:
        source, size = self._config.source, self._config.size
        match source.kind:
            case "rtsp":
                return open_network(source.address, source.username, self._passwords[0])
            case "http":
                from edged.sources.http import open_http

                return open_http(source.address, source.username, self._passwords[0], self._rest)
            case "v4l2":
                return open_device(source.address, size)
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
        decoder = ThriftyDecoder(stream, self._config.rotate)
        arrivals = self._arrivals(stream)
        stand_alone = stream.codec in _STAND_ALONE_CODECS
        decoded_at, works = self.timeline.newest_s, None
        for arrival in self._keeping_up(arrivals, decoder, stand_alone) if self._live else arrivals:
            if works is None:
                decoded_at, works = arrival.position_s, False
            if decoder.must_wake(self.effort):
                yield from self._wake(decoder)
            if stand_alone and not (self.pace.is_due(arrival.position_s) or is_behind()) and works:
                frames, skipped = [], True
            else:
                frames = decoder.decode(arrival, self.effort)
                skipped = decoder.effort is Effort.KEYFRAMES
                works = bool(frames)
            if frames or skipped:
                decoded_at, self.last_frame = arrival.position_s, time.monotonic()
            elif self._live and arrival.position_s - decoded_at > MAX_UNDECODABLE_S:
                raise SourceError("its video cannot be decoded; set the camera to H.264, H.265 or MJPEG")
            yield from frames
        if decoder.must_wake(self.effort):
            yield from self._wake(decoder)
        for frame in decoder.drain():
            self.last_frame = time.monotonic()
            yield frame

    def _wake(self, decoder: ThriftyDecoder) -> Iterator[Frame]:
        if decoder.effort is Effort.KEYFRAMES:  # Nobody has seen the frames between them yet.
            self._last_given_s = float("-inf")
            self.pace.restart()
        for frame in decoder.wake():
            yield replace(frame, backlog=True)

    def _arrivals(self, stream: Stream) -> Iterator[Arrival]:
        timeline = self.timeline
        started = started_s = None
        for packet in stream.packets:
            stamp = packet.dts if packet.pts is None else packet.pts
            stamp_s = float(stamp * packet.time_base) if stream.stamped and stamp is not None else None
            position_s = timeline.place(stamp_s, time.monotonic() if self._live else None, stream.interval_s)
            if started is None or started_s is None:
                started, started_s = time.monotonic(), position_s
            elif self._real_time and not self._live:
                self.stop.wait(started + timeline.newest_s - started_s - time.monotonic())
            if self.stop.is_set():
                return
            self.rate.tick()
            yield Arrival(packet, timeline.count - 1, position_s, time.time(), time.monotonic())

    def _keeping_up(
        self, arrivals: Iterable[Arrival], decoder: ThriftyDecoder, stand_alone: bool
    ) -> Iterator[Arrival]:
        """Drops packets up to a keyframe when decoding is slower than the camera, so lag cannot build."""
        lag_s, last_s, dropping = 0.0, self.timeline.newest_s, False
        for arrival in arrivals:
            lag_s, last_s = max(0.0, lag_s - (self.timeline.newest_s - last_s)), self.timeline.newest_s
            if lag_s > MAX_LAG_S:
                dropping = True
            elif dropping and lag_s < MAX_LAG_S / 3 and (stand_alone or arrival.packet.is_keyframe):
                dropping = False
                decoder.hurry()
                self._warn_of_lag()
            if dropping:
                self.last_frame = time.monotonic()
            else:
                yield arrival
                lag_s += time.monotonic() - arrival.arrived

    def _warn_of_lag(self) -> None:
        if not self._warned_of_lag:
            self._warned_of_lag = True
            log.warning(
                "%s: decoding fell behind, so frames were dropped; use the camera's smaller stream",
                self._config.source,
            )

"""A thread that reads one source for ever, and holds its newest frame."""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from copy import copy
from functools import partial

from edged.config.camera import CameraConfig
from edged.core import watchdog
from edged.core.backoff import Backoff
from edged.core.errors import SourceError
from edged.core.frame import Frame
from edged.sources.reader import FELL_BEHIND, MAX_READ_STALL_S, Reader
from edged.sources.ring import PacketRing
from edged.sources.stream import LoginRefused, undecodable

RETRY_S, MAX_RETRY_S = 0.25, 2.0
# After a refused login the wait grows fast, since some cameras lock the account at the fifth wrong try.
LOGIN_RETRY_S, MAX_LOGIN_RETRY_S = 10.0, 900.0
_LOGIN_BACK_OFF = 6
SILENT_S = 7.0  # With no frame for this long, a camera is offline.
GRACE_S = 3.0  # A dropped connection that is back this soon is no outage.
MAX_CATCH_UP_S = 2.0  # How long a backlog may hold up the live stream.
DROP_SHOWN_S = 60.0

log = logging.getLogger(__name__)


class Feed:
    """Reads a source on a thread of its own, and connects again whenever it fails."""

    real_time = True

    def __init__(self, config: CameraConfig, previous: "Feed | None" = None, ring: PacketRing | None = None):
        """Positions and counts carry on from the `previous` feed of the same camera."""
        timeline = copy(previous.reader.timeline) if previous else None
        self.reader: Reader = Reader(config, timeline, self.real_time, ring)
        self.reconnects: int = previous.reconnects if previous else 0
        self.ended = False  # A file has played to its end.
        self.latest: Frame | None = None
        self._config = config
        self._slot: Frame | None = None
        self._slot_changed = threading.Condition()
        self._failure: str | None = None
        self._started = self._last_attempt = time.monotonic()
        self._thread: threading.Thread | None = None

    def start(self, part: str, on_frame: Callable[[], None] = lambda: None) -> None:
        """Starts reading. `part` names the thread to the watchdog."""
        self._thread = watchdog.start_thread(part, partial(self._run, on_frame))

    def now(self) -> float:
        """The clock by which its frames arrive."""
        return time.monotonic()

    @property
    def has_frame(self) -> bool:
        """Whether a frame is waiting to be taken."""
        return self._slot is not None

    @property
    def has_backlog(self) -> bool:
        """Whether the waiting frame is one that a newer frame should not replace."""
        return bool(self._slot and self._slot.backlog)

    def take(self) -> Frame | None:
        """Hands over the waiting frame, if there is one."""
        with self._slot_changed:
            frame, self._slot = self._slot, None
            self._slot_changed.notify()
        return frame

    @property
    def online(self) -> bool:
        """Whether frames are coming."""
        if self.reader.last_frame is None or self.ended:
            return False
        if self._config.source.kind == "file":
            return self._failure is None
        allowed_s = (
            GRACE_S if self._failure else SILENT_S + self.reader.packet_wait_s
        )  # Some are always slow.
        return time.monotonic() - self.reader.last_frame < allowed_s

    @property
    def problem(self) -> str | None:
        """Why no frames are coming, once that is worth telling, or why some have just been lost."""
        if self.online:
            dropped = self.reader.last_dropped
            is_behind = dropped is not None and time.monotonic() - dropped < DROP_SHOWN_S
            return f"{self._config.source}: {FELL_BEHIND}" if is_behind else None
        starting = self._failure is None and time.monotonic() - self._started < SILENT_S
        if self.ended or starting:
            return None
        # A failure is old news once the connection after it has long been bringing packets.
        is_over = (self.reader.last_packet or 0.0) - self._last_attempt > SILENT_S
        return f"{self._config.source}: {(not is_over and self._failure) or self.reader.awaiting}"

    def stop(self) -> None:
        """Asks the thread to end, without waiting for it."""
        # Closing from another thread crashes FFmpeg, so the reader closes, at its next packet or timeout.
        self.reader.stop.set()
        with self._slot_changed:
            self._slot_changed.notify()

    def join(self, timeout_s: float) -> None:
        """Waits for the thread to end."""
        if self._thread:
            self._thread.join(timeout_s)

    def _run(self, on_frame: Callable[[], None]) -> None:
        retry = Backoff(RETRY_S, MAX_RETRY_S)
        login_retry = Backoff(LOGIN_RETRY_S, MAX_LOGIN_RETRY_S, _LOGIN_BACK_OFF)
        while not self.reader.stop.is_set() and not self.ended:
            watchdog.heartbeat(MAX_READ_STALL_S)
            self._last_attempt = time.monotonic()
            try:
                self._read(on_frame)
                continue
            except SourceError as error:
                self._failure, refused = str(error), isinstance(error, LoginRefused)
            except Exception as error:
                # Only the type and the place are told: a library's message may hold a password.
                log.debug("%s", "".join(traceback.format_tb(error.__traceback__)))
                self._failure, refused = f"reading failed with {type(error).__name__}", False
            log.debug("%s: %s", self._config.source, self._failure)
            if (self.reader.last_frame or 0.0) > self._last_attempt:
                retry.reset()
                login_retry.reset()
            wait_s = (login_retry if refused else retry).fail()
            watchdog.heartbeat(wait_s + MAX_READ_STALL_S)
            self._last_attempt = time.monotonic()  # This failure is news, however long the connection was.
            self.reader.stop.wait(wait_s)
        on_frame()

    def _read(self, on_frame: Callable[[], None]) -> None:
        catch_up_until = 0.0
        for frame in self.reader.frames(lambda: self.has_frame):
            if self._failure and self.latest:
                self.reconnects += 1
            self._failure = None
            if not (self.latest and self.latest.backlog):
                catch_up_until = time.monotonic() + MAX_CATCH_UP_S
            with self._slot_changed:
                if self.has_backlog and not self.reader.stop.is_set():
                    self._slot_changed.wait(catch_up_until - time.monotonic())
                self._slot = self.latest = frame
            on_frame()
        if self.reader.stop.is_set():
            return
        if self._config.source.kind != "file":
            raise SourceError("the stream ended; the camera may be restarting")
        if (self.reader.last_frame or 0.0) < self._last_attempt:
            raise undecodable()
        self.ended = not self._config.loop


class RecordedFeed(Feed):
    """A feed with no thread. A replay reads its frames, puts them in, and sets its clock."""

    real_time = False
    now_s = 0.0

    def start(self, part: str, on_frame: Callable[[], None] = lambda: None) -> None:
        """Starts nothing."""

    def now(self) -> float:
        """The position that the recording has reached."""
        return self.now_s

    def put(self, frame: Frame) -> None:
        """Makes this the waiting frame."""
        self._slot = self.latest = frame

"""The thread that encodes, writes and prunes all pictures and clips."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av

from edged.config.schema import HistoryConfig
from edged.core.errors import EdgedError
from edged.core.frame import Frame
from edged.core.payloads import Json
from edged.core.problems import PASSING_S, Problems
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat, start_thread
from edged.outputs.media.folder import RESERVE_BYTES, Limits, MediaFolder
from edged.outputs.media.jobs import Job

PART = "media"
MAX_JOBS = 128  # Pictures and clips under way, for all cameras.
MAX_FRAME_BYTES = 64 * 2**20  # Of the frames that wait to be encoded.
MAX_LAG_S = 10.0
TICK_S = 0.5
PRUNE_S = 5.0
SCAN_S = 3600.0  # Users add and take away files too.

_FAULT = "saving met a fault in edged; see the log, and please report it"
_BEHIND = "saving is behind, so pictures and clips are late or left out; use a faster disk"

log = logging.getLogger(__name__)


class MediaWriter:
    """Advances each job twice a second, and prunes in between. Thread-safe, and only `close` waits."""

    def __init__(
        self,
        state_dir: Path,
        limits: Callable[[], Limits],
        problems: Problems,
        may_save: Callable[[str], bool],
    ) -> None:
        """A job is given up as soon as `may_save` refuses its path."""
        self._may_save = may_save
        self._folder, self._limits, self._problems = MediaFolder(state_dir), limits, problems
        self._jobs: list[Job] = []
        self._disk_is_full = False
        self._logged_config: HistoryConfig | None = None
        self._tick_at = time.monotonic()
        self._closing = threading.Event()
        problems.watch(PART, lambda: _BEHIND if time.monotonic() - self._tick_at > MAX_LAG_S else None, "lag")
        self._thread = start_thread(PART, self._run)

    def health(self) -> Json:
        """Its entry in `health`."""
        used, days = self._folder.finished_bytes, self._folder.kept_days
        return {"used_mb": round(used / 1e6, 1), "deleted_after_days": days and round(days, 3)}

    def has_room(self, frame: Frame, share: float = 1.0) -> bool:
        """Whether the frames that wait would, with this one, be within that share of their bound."""
        frames = {frame}.union(*(job.frames for job in self._jobs.copy()))
        held = sum(plane.nbytes for each in frames for plane in each.picture.planes)
        return len(frames) == 1 or held <= share * MAX_FRAME_BYTES

    def start(self, job: Job) -> bool:
        """Takes a job. False if there is no room for it, so that no event names its file."""
        if len(self._jobs) >= MAX_JOBS:
            self._fail(f"{MAX_JOBS} pictures and clips are under way, so more are not saved; narrow objects:")
        elif not all(map(self.has_room, job.frames)):
            self._fail(_BEHIND)
        elif not self._disk_is_full:
            self._jobs.append(job)
            return True
        return False

    def close(self, timeout_s: float) -> None:
        """Finishes every job with what there is, as far as the time allows."""
        self._closing.set()
        self._thread.join(max(0.0, timeout_s))
        self._problems.forget(PART)

    def _run(self) -> None:
        pruning = self._prune()
        while not self._closing.wait(self._tick_at + TICK_S - time.monotonic()):
            heartbeat(MAX_DISK_STALL_S)
            now = self._tick_at = time.monotonic()
            for job in self._jobs.copy():
                # Frames can wait for the next tick, but a clip's packets would leave their ring.
                if not job.frames or time.monotonic() < now + TICK_S:
                    self._advance(job, now)
            until = time.monotonic() + TICK_S
            while not next(pruning) and time.monotonic() < until:
                pass
        for job in self._jobs.copy():
            self._advance(job, math.inf)

    def _advance(self, job: Job, now: float) -> None:
        self._folder.writing.add(file := self._folder.path / job.path)
        try:
            if self._may_save(job.path) and not job.advance(file, now):
                return
        except (OSError, av.FFmpegError) as error:
            self._fail(f"cannot save in {self._folder.path}: {error.strerror}; check the disk and the stream")
        except EdgedError as error:
            self._fail(str(error))
        except Exception:  # One file's fault must not end all saving and pruning.
            if self._problems.current().get(PART) != _FAULT:
                log.exception("saving %s failed", job.path)
            self._fail(_FAULT)
        job.close()
        self._jobs.remove(job)
        self._folder.finish(file, self._limits().now)

    def _prune(self) -> Iterator[bool | None]:
        """Prunes for ever, in small steps. It yields True when there is nothing to do."""
        scan_at, knew_date = 0.0, False
        while True:
            began, limits = time.monotonic(), self._limits()
            knows_date = limits.keep_since is not None
            if began >= scan_at or (knows_date and not knew_date):  # Only then can wrong dates be mended.
                scan_at, knew_date = began + SCAN_S, knows_date
                yield from self._folder.scan(limits)
            try:
                yield from self._folder.prune(limits)
            except OSError as error:
                self._fail(f"cannot delete in {self._folder.path}: {error.strerror}; check the disk")
            self._report_room(limits.config)
            while time.monotonic() < began + PRUNE_S:
                yield True

    def _report_room(self, config: HistoryConfig) -> None:
        """Tells of files that go before `keep_days`. That is no problem at a limit that the owner chose."""
        free, days, words = self._folder.free_bytes, self._folder.kept_days, None
        self._disk_is_full = free < RESERVE_BYTES and not self._folder.finished_bytes
        if self._disk_is_full:
            room = f"under {RESERVE_BYTES / 1e6:g} MB are free in {self._folder.path.parent}"
            words = f"{room}, so no pictures or clips are kept; free some space"
        elif days is not None and days < config.keep_days:
            early = f"pictures and clips are deleted after {days:.3g} days for lack of room, before keep_days"
            if not config.keep_mb:
                words = f"{early}; free some space, lower history.keep_days, or choose a history.keep_mb"
            elif free < 2 * RESERVE_BYTES:
                words = f"{early}; free some space, or lower history.keep_mb to what the disk holds"
            elif config != self._logged_config:
                self._logged_config = config
                log.warning("%s; raise history.keep_mb to keep them longer", early)
        self._problems.report(PART, words, "room")

    def _fail(self, words: str) -> None:
        self._problems.report(PART, words, "failure", PASSING_S)

"""The thread that encodes, writes and prunes all pictures and clips."""

import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

import av

from edged.core.errors import EdgedError
from edged.outputs.media.jobs import Job
from edged.store.media import RESERVE_BYTES, MediaFolder

MAX_JOBS = 128  # Pictures and clips under way, for all cameras.
MAX_LAG_S = 10.0  # Any further behind, it takes no more jobs: those that wait hold whole frames.
TICK_S = 0.5
PRUNE_S = 5.0
SCAN_S = 3600.0
FAILURE_SHOWN_S = 60.0

# Gives the bytes to keep, and the time before which to keep none.
Limits = Callable[[], tuple[float, float | None]]

_FAULT = "saving met a fault in edged; see the log, and please report it"
_BEHIND = f"saving is over {MAX_LAG_S:g} s behind, so pictures and clips are left out; use a faster disk"

log = logging.getLogger(__name__)


class MediaWriter:
    """Advances each job twice a second. Thread-safe, and no method but `close` waits."""

    def __init__(self, state_dir: Path, limits: Limits) -> None:
        self._folder, self._limits = MediaFolder(state_dir), limits
        self._jobs: list[Job] = []
        self._disk_is_short = self._folder.disk_is_short
        self._failure: tuple[float, str] | None = None
        self._advanced = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="media", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        """Why pictures and clips are not being saved, if they are not."""
        if not self._thread.is_alive():
            return _FAULT
        if self._is_behind():
            return _BEHIND
        if self._disk_is_short:
            free = f"under {RESERVE_BYTES / 1e6:g} MB are free in {self._folder.path.parent}"
            return f"{free}, so no pictures or clips are kept; free some space"
        failure = self._failure
        return failure[1] if failure and time.monotonic() - failure[0] < FAILURE_SHOWN_S else None

    def start(self, job: Job) -> bool:
        """Takes a job. False if there is no room for it, so that no event names its file."""
        if len(self._jobs) >= MAX_JOBS:
            self._fail(f"{MAX_JOBS} pictures and clips are under way, so more are not saved; narrow objects:")
        elif self._is_behind():
            self._fail(_BEHIND)
        elif not self._disk_is_short:
            self._jobs.append(job)
            return True
        return False

    def close(self, timeout_s: float) -> None:
        """Finishes every job with what there is, as far as the time allows."""
        self._closing.set()
        self._thread.join(max(0.0, timeout_s))

    def _is_behind(self) -> bool:
        return time.monotonic() - self._advanced > MAX_LAG_S

    def _run(self) -> None:
        prune_at = scan_at = 0.0
        while not self._closing.wait(TICK_S):
            now = self._advanced = time.monotonic()
            if now >= scan_at:
                scan_at = now + SCAN_S
                self._folder.scan()
            if self._advance(now) or now >= prune_at:
                prune_at = now if self._prune() else now + PRUNE_S
        self._advance(math.inf)

    def _advance(self, now: float) -> bool:
        """True if a file was finished."""
        finished = [job for job in self._jobs.copy() if self._try(job, now)]
        for job in finished:
            self._jobs.remove(job)
            self._folder.add(self._folder.path / job.path)
        return bool(finished)

    def _try(self, job: Job, now: float) -> bool:
        try:
            return job.advance(self._folder.path, now)
        except (OSError, av.FFmpegError) as error:
            self._fail(f"cannot save in {self._folder.path}: {error.strerror}; check the disk and the stream")
        except EdgedError as error:
            self._fail(str(error))
        except Exception:  # One file's fault must not end all saving and pruning.
            if self.problem != _FAULT:
                log.exception("saving %s failed", job.path)
            self._fail(_FAULT)
        job.abandon()
        return True

    def _prune(self) -> bool:
        """Prunes for part of a tick, and says whether more is due."""
        until, more = time.monotonic() + TICK_S, True
        try:
            while more and time.monotonic() < until:
                more = self._folder.prune(*self._limits())
        except OSError as error:
            self._fail(f"cannot delete in {self._folder.path}: {error.strerror}; check the disk")
            more = False
        # While old files can still make room, new ones are welcome.
        self._disk_is_short = not more and self._folder.disk_is_short
        return more

    def _fail(self, words: str) -> None:
        self._failure = time.monotonic(), words

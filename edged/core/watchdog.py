"""Threads that must show progress. The daemon feeds systemd's watchdog only while none has stalled."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

MAX_STALL_S = 15.0
MAX_DISK_STALL_S = 600.0  # A restart does not make a card faster, so only one that hangs is worth it.

Result = TypeVar("Result")

_deadlines: dict[threading.Thread, float] = {}  # When each must next show progress.


def start_thread(part: str, run: Callable[[], None]) -> threading.Thread:
    """Starts a watched thread, which calls `heartbeat` in its loop. `part` names it, also in `health`."""

    def watched() -> None:
        try:
            run_watched(run)
        except BaseException:
            _deadlines[thread] = -math.inf  # A thread that has died counts as stalled for good.
            raise

    thread = threading.Thread(target=watched, name=part, daemon=True)
    thread.start()
    return thread


def run_watched(work: Callable[[], Result], within_s: float = MAX_STALL_S) -> Result:
    """Watches this thread for one piece of work, such as a job in a pool, even one that raises."""
    thread = threading.current_thread()
    _deadlines[thread] = time.monotonic() + within_s
    try:
        return work()
    finally:
        del _deadlines[thread]


def heartbeat(within_s: float = MAX_STALL_S) -> None:
    """Shows progress, and promises the next sign of it within so long. An unwatched thread may call it."""
    if (thread := threading.current_thread()) in _deadlines:
        _deadlines[thread] = time.monotonic() + within_s


def stalled() -> list[str]:
    """The names of the threads that are past their deadline, or have died."""
    now = time.monotonic()
    return [thread.name for thread, deadline in _deadlines.copy().items() if now > deadline]

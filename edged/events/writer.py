"""The thread that writes the event log, so that no other thread waits for the disk."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from edged.core.events import Event
from edged.core.problems import Problems
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat, start_thread
from edged.events.log import EventLog, StoredEvent

MAX_WAITING_EVENTS = 10_000
# A commit writes about 15 KB however little it holds. After a short burst, events share one.
COMMIT_INTERVAL_S, COMMIT_BURST = 2.0, 6
LASTING_INTERVAL_S, LASTING_BURST = 3.0, 600  # After an hour of that, so that a day writes under 1 GB.
SAVE_INTERVAL_S = 0.5  # The least between two writes of cursors or notes.
SLOW_COMMIT_S = 1.0  # Twice running, this is a slow disk.
STUCK_COMMIT_S = 5.0
PROBE_AFTER_S = (3.0, 3600.0)  # The least and the most before a slow disk with nothing to do is tried again.
CHECK_EVERY_S = 86400.0
TICK_S = 2.0

_SLOW = (
    f"the disk is slow: a write takes over {SLOW_COMMIT_S:g} s, which delays events; "
    "use a faster card, or put state_dir on another disk"
)


class Writer:
    """Commits events in groups and in order, and then calls `on_stored` with them.

    That gets no events when only the tallies have changed. No method but `close` waits.
    """

    def __init__(
        self, log: EventLog, problems: Problems, on_stored: Callable[[Sequence[StoredEvent]], None]
    ) -> None:
        self._log, self._on_stored = log, on_stored
        self._changed = threading.Condition()
        self._queue: deque[Event | Callable[[], None]] = deque()
        self._told = log.tallies
        self._calls = 0  # In the queue.
        self._budget_spent_until = self._lasting_spent_until = -math.inf
        self._maintained_at = self._checked_at = -math.inf
        self._committed_at = time.monotonic()
        self._busy_since: float | None = None
        self._slow_commits, self._slow_since = 0, 0.0
        self._closing = False
        log.on_change = self._wake
        problems.watch("outbox", self._slow_disk, "slow")
        self._thread = start_thread("outbox", self._run)

    @property
    def full(self) -> bool:
        """Whether the cameras must stop making events. None is ever dropped here."""
        return len(self._queue) >= MAX_WAITING_EVENTS

    @property
    def idle(self) -> bool:
        """Whether all that was given has been stored."""
        with self._changed:
            return not (self._queue or self._busy_since)

    def put(self, events: Sequence[Event]) -> None:
        """Queues events for the next commit."""
        if events:
            self._log.clock.read()  # A step of the clock that ends before the commit must not go unseen.
            with self._changed:
                self._queue += events
                self._changed.notify()

    def then(self, work: Callable[[], None]) -> None:
        """Runs something on this thread, once all before it is on disk and before any later event is."""
        with self._changed:
            self._queue.append(work)
            self._calls += 1
            self._changed.notify()

    def close(self, timeout_s: float) -> None:
        """Commits what is waiting, closes the log, and ends the thread."""
        self._closing = True
        self._wake()
        self._thread.join(max(0.0, timeout_s))

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _run(self) -> None:
        while self._queue or not self._closing:
            heartbeat(MAX_DISK_STALL_S)
            with self._changed:
                while (wait_s := min(self._commit_at(), self._maintain_at()) - time.monotonic()) > 0:
                    self._changed.wait(wait_s)
                events, calls = self._take() if time.monotonic() >= self._commit_at() else ([], [])
                self._busy_since = time.monotonic()
            if events:
                self._commit(events)
            for call in (self._log.maintain, *calls):
                call()
                self._tell([])
            self._look_after_disk()
            self._busy_since, self._maintained_at = None, time.monotonic()
        self._log.close()

    def _commit_at(self) -> float:
        if self._calls or self._closing:
            return -math.inf
        at = self._budget_spent_until - (COMMIT_BURST - 1) * COMMIT_INTERVAL_S
        lasting_at = self._lasting_spent_until - (LASTING_BURST - 1) * LASTING_INTERVAL_S
        return max(at, lasting_at) if self._queue else math.inf

    def _maintain_at(self) -> float:
        if self._queue:  # The coming commit saves the cursors too, and a write of their own would add wear.
            return math.inf
        return self._maintained_at + (SAVE_INTERVAL_S if self._log.is_changed else TICK_S)

    def _take(self) -> tuple[list[Event], list[Callable[[], None]]]:
        """The first events in the queue, and the calls that follow them."""
        events, calls = [], []
        while self._queue and isinstance(event := self._queue[0], Event):
            events.append(event)
            self._queue.popleft()
        while self._queue and not isinstance(call := self._queue[0], Event):
            calls.append(call)
            self._queue.popleft()
        self._calls -= len(calls)
        return events, calls

    def _commit(self, events: Sequence[Event]) -> None:
        started = time.monotonic()
        self._budget_spent_until = max(self._budget_spent_until, started) + COMMIT_INTERVAL_S
        self._lasting_spent_until = max(self._lasting_spent_until, started) + LASTING_INTERVAL_S
        stored = self._log.append(events)
        self._note_pace(started)
        self._tell(stored)

    def _tell(self, stored: Sequence[StoredEvent]) -> None:
        if self._told is not (tallies := self._log.tallies):
            self._told = tallies
            self._on_stored(stored)

    def _note_pace(self, started: float) -> None:
        self._committed_at = time.monotonic()
        self._slow_since = self._slow_since if self._slow_commits else started
        self._slow_commits = self._slow_commits + 1 if self._committed_at - started > SLOW_COMMIT_S else 0

    def _look_after_disk(self) -> None:
        now, (least_s, most_s) = time.monotonic(), PROBE_AFTER_S
        probe_after_s = min(max(least_s, (self._committed_at - self._slow_since) / 4), most_s)
        if self._slow_commits and now - self._committed_at >= probe_after_s:
            self._log.flush()
            self._note_pace(now)
        if now - self._checked_at >= CHECK_EVERY_S and not self._log.failure:
            self._checked_at = now
            start_thread("history", self._log.check)

    def _slow_disk(self) -> str | None:
        since = self._busy_since
        is_stuck = since is not None and time.monotonic() - since > STUCK_COMMIT_S
        return _SLOW if is_stuck or self._slow_commits >= 2 else None

"""Notices when events wait too long in the outbox."""

import math
import time
from collections import deque

from edged.events.cursor import Cursor

MAX_WAIT_S = 60.0
CHECK_EVERY_S = 1.0


class OverdueEvents:
    """Times the oldest waiting event on the monotonic clock, since the wall clock may step.

    Only for an event from before the start is its own `time` used as well.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._marks: deque[tuple[int, float]] = deque()  # The newest position, and when it was first seen.
        self._inherited: int | None = None  # The newest position at the start.
        self._oldest_since = math.inf
        self._checked_at = -math.inf

    @property
    def found(self) -> bool:
        """Whether an event has waited for longer than MAX_WAIT_S. Any thread may ask."""
        return bool(self._cursor.waiting) and time.monotonic() - self._oldest_since > MAX_WAIT_S

    def check(self) -> None:
        """Looks at the oldest event, unless that has just been done."""
        now, waiting = time.monotonic(), self._cursor.waiting
        if not waiting:
            self._marks.clear()
            self._inherited, self._oldest_since = 0, math.inf
            return
        if now - self._checked_at < CHECK_EVERY_S or not (rows := self._cursor.read(0, 1)):
            return
        self._checked_at = now
        oldest, row = rows[0]
        newest = oldest + waiting - 1
        if self._inherited is None:
            self._inherited = newest
        self._marks.append((newest, now))
        # Of the marks that are overdue, the newest says all that is needed.
        while len(self._marks) > 1 and (self._marks[0][0] < oldest or now - self._marks[1][1] > MAX_WAIT_S):
            self._marks.popleft()
        since = self._marks[0][1]
        if oldest <= self._inherited:
            age_s = time.time() - row.time
            since = min(since, now - age_s)
        self._oldest_since = since

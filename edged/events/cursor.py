"""An output's place in the event log."""

import threading
from collections.abc import Callable

from edged.events.rows import EventRow
from edged.events.state import Owed

MAX_RANGES = 16  # Of waiting events. Past it, an output also gets those from while it was off.

Fetch = Callable[[int, int, int], list[EventRow] | None]  # After, through, how many. None is a failure.


class Cursor:
    """The events that one output is owed. The log keeps each until it is acknowledged. Thread-safe.

    An output knows an event by its position, which only rises, also when the log renumbers its events.
    """

    def __init__(self, fetch: Fetch, on_change: Callable[[], None]) -> None:
        self.owed: Owed = []  # Replaced whole.
        self.dropped = 0  # Since the start.
        self.is_overflowing = False
        self._fetch, self._on_change = fetch, on_change
        self._lock = threading.RLock()
        self._newest = self._offset = self._counted_through = 0
        self._limit = float("inf")

    @property
    def waiting(self) -> int:
        """How many events have not been acknowledged."""
        with self._lock:
            return sum(last - after for after, last in self._ranges())

    def open(self, limit: int) -> None:
        """Has the output get the events to come. Past `limit` waiting ones, it loses the oldest."""
        with self._lock:
            self._limit = limit
            ranges, after = self._ranges(), self._newest
            while ranges and (ranges[-1][1] == after or len(ranges) >= MAX_RANGES):
                after = ranges.pop()[0]
            self._set([*ranges, (after, None)])

    def suspend(self) -> None:
        """Keeps what waits for the output, and adds nothing until it is opened again."""
        with self._lock:
            self.is_overflowing = False
            self._set([(after, last) for after, last in self._ranges() if last > after])

    def discard(self) -> None:
        """Gives up what waits, for an output that is gone."""
        with self._lock:
            self._set([])

    def read(self, position: int, count: int) -> list[tuple[int, EventRow]]:
        """The oldest waiting events past a position, each with its own. Position 0 lies before all."""
        with self._lock:
            ranges, offset = self._ranges(), self._offset
        for index, (after, last) in enumerate(ranges):
            start = max(after, position - offset)
            if (rows := self._fetch(start, last, count) if start < last else []) is None:
                break
            self._count_gaps(start, rows[-1].number if rows else last, rows)
            if rows:
                return [(row.number + offset, row) for row in rows]
            if index == 0 and start == after < last:  # All that is left of these was lost or damaged.
                self.acknowledge(last + offset)
        return []

    def acknowledge(self, position: int, dropped: int = 0) -> None:
        """Notes that the output is done with every event up to a position, and has given up so many."""
        with self._lock:
            number, self.is_overflowing = position - self._offset, False
            self.dropped += dropped
            self._set([(max(after, number), last) for after, last in self.owed if not last or last > number])

    def advance(self, newest: int) -> None:
        """Lets the output see the events through this number. For the log."""
        with self._lock:
            self._newest = newest
            while (excess := self.waiting - self._limit) > 0:
                after, last = self._ranges()[0]
                dropped = int(min(excess, last - after))
                self.acknowledge(after + dropped + self._offset, dropped)
                self.is_overflowing = True

    def put_behind(self, stored: Owed, shift: int) -> None:
        """Follows the log, which has found its file and has added `shift` to the numbers so far."""
        with self._lock:
            earlier: Owed = [(after, last or shift) for after, last in stored if (last or shift) > after]
            self.owed = earlier + [(after + shift, last and last + shift) for after, last in self.owed]
            self._offset += self._newest
            self._newest, self._counted_through = self._newest + shift, 0

    def _count_gaps(self, after: int, through: int, found: list[EventRow]) -> None:
        """Counts as dropped, once, the events that the log no longer has."""
        if (after := max(after, self._counted_through)) < through:
            self.dropped += through - after - sum(row.number > after for row in found)
            self._counted_through = through

    def _ranges(self) -> list[tuple[int, int]]:
        return [(after, self._newest if last is None else last) for after, last in self.owed]

    def _set(self, owed: Owed) -> None:
        if owed != self.owed:
            self.owed = owed
            self._on_change()

"""A line's `reset_at`. Its counts are those of the crossings since that time, by the clock as it is now."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from edged.events.clock import EARLIEST_TRUE_TIME, Clock
from edged.events.rows import EventRow
from edged.events.tally import LineCounts


def follow_day(
    counts: LineCounts,
    reset_at: int | None,
    clock: Clock,
    crossings_after: Callable[[int], Iterable[EventRow]],
    newest: int,
) -> LineCounts | None:
    """A line's new counts, if its day or its `reset_at` has changed. The given ones stay as they are.

    A reset that an untrusted clock caused is undone in the same way when that clock goes back.
    """
    if not clock.is_settled or clock.now < EARLIEST_TRUE_TIME:
        return None
    time.tzset()  # The C library would keep the time zone of the start.
    shift = timedelta(minutes=reset_at or 0)
    day = 0 if reset_at is None else (datetime.fromtimestamp(clock.now) - shift).toordinal()
    is_sure = clock.epoch.trusted
    new = replace(counts, reset_at=reset_at, day=day, is_day_sure=is_sure)
    if reset_at == counts.reset_at:
        if day == counts.day or (day < counts.day and counts.is_day_sure and not is_sure):
            return None
        began, last_before = (datetime.fromordinal(day) + shift).timestamp(), newest
        new.reset()
        for row in crossings_after(counts.after):
            if clock.date(row.epoch, row.time) >= began:
                new.add(row)
                last_before = min(last_before, row.number - 1)
        if is_sure:
            new.after = last_before
    return new

"""A line's `reset_at`. Its counts are those of the crossings since that time, by the clock as it is now."""

import time
from collections.abc import Callable, Iterable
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
) -> bool:
    """Counts a line anew if its day has changed, and says whether anything about it has.

    A reset that an untrusted clock caused is undone in the same way when that clock goes back.
    """
    if not clock.is_settled or clock.now < EARLIEST_TRUE_TIME:
        return False
    time.tzset()  # The C library would keep the time zone of the start.
    shift = timedelta(minutes=reset_at or 0)
    day = 0 if reset_at is None else (datetime.fromtimestamp(clock.now) - shift).toordinal()
    is_sure = clock.epoch.trusted
    if reset_at == counts.reset_at:
        if day == counts.day or (day < counts.day and counts.is_day_sure and not is_sure):
            return False
        began = (datetime.fromordinal(day) + shift).timestamp()
        since = [row for row in crossings_after(counts.after) if clock.date(row.epoch, row.time) >= began]
        counts.reset()
        for row in since:
            counts.add(row.event())
        if is_sure:
            counts.after = since[0].number - 1 if since else newest
    counts.reset_at, counts.day, counts.is_day_sure = reset_at, day, is_sure
    return True

"""Periods of time as people type them, and their division into the device's local days and hours."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from edged.core.errors import InputError
from edged.events.rows import QUARTER_S

INTERVALS = ("15min", "hour", "day")
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGO = re.compile(r"(\d{1,9}(?:[.,]\d{1,9})?) *(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?")
_YEARS = range(1969, 3000)


class Period(NamedTuple):
    """From `start` up to but without `end`, in seconds since the epoch."""

    start: float
    end: float


ALL_TIME = Period(-math.inf, math.inf)


def parse_period(since: str | None, day: str | None, now: float, default_day: str | None = None) -> Period:
    """Returns the period that the two options name. With neither, it is the default day or all time."""
    if since is not None and day is not None:
        raise InputError("give since or day, not both")
    if since is not None:
        return Period(_moment(since, now), math.inf)
    if (day := default_day if day is None else day) is None:
        return ALL_TIME
    first, dots, last = day.partition("..")
    days = _day(first, now), _day(last if dots else first, now)
    if days[0] is None or days[1] is None:
        examples = "today, yesterday, 2026-03-29 or 2026-03-01..2026-03-31"
        raise InputError(f"day: cannot read {day[:40]!r}; write {examples}")
    if days[0] > days[1]:
        raise InputError(f"day: {days[0]} is after {days[1]}; put the earlier day first")
    return Period(_midnight(days[0]), _midnight(days[1] + timedelta(days=1)))


def local_days(period: Period) -> Iterator[Period]:
    """Yields each local day that the period touches. One has 23 or 25 hours when the clocks change."""
    day = date.fromtimestamp(period.start)
    while (start := _midnight(day)) < period.end:
        day += timedelta(days=1)
        yield Period(start, _midnight(day))


def divide(day: Period, interval: str) -> list[Period]:
    """Returns a local day's hours or quarter hours, or the day itself."""
    quarters = range(int(day.start) + QUARTER_S, int(day.end), QUARTER_S)
    starts = {
        "15min": quarters,
        "hour": (start for start in quarters if datetime.fromtimestamp(start).minute == 0),
        "day": (),
    }
    return [Period(*ends) for ends in pairwise((day.start, *starts[interval], day.end))]


def local_timestamp(seconds: float, timespec: str = "milliseconds") -> str:
    """Returns the time in RFC 3339, with the device's own offset from UTC."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec=timespec)


def _moment(typed: str, now: float) -> float:
    text = typed.strip()
    if ago := _AGO.fullmatch(text.lower()):
        if ago[0].endswith("ms"):
            raise InputError(f"since: {text} could be minutes or milliseconds; write min or s")
        return max(0.0, now - float(ago[1].replace(",", ".")) * _UNITS_S[ago[2][0]])
    if day := _day(text, now):
        return _midnight(day)
    with suppress(ValueError):
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", text):
            return datetime.combine(date.fromtimestamp(now), time(int(clock[1]), int(clock[2]))).timestamp()
        # In a URL, the + of an offset arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"([T ][\d:.]+) (\d\d:\d\d)$", r"\1+\2", text.upper()))
        if moment.year in _YEARS:
            return moment.timestamp()
    examples = "30min, 2h, 7d, 14:00, yesterday or 2026-03-29T14:00"
    raise InputError(f"since: cannot read {typed[:40]!r}; write {examples}")


def _day(typed: str, now: float) -> date | None:
    text = typed.strip().lower()
    if text in ("today", "yesterday"):
        return date.fromtimestamp(now) - timedelta(days=text == "yesterday")
    if (parts := re.fullmatch(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})", text)) and int(parts[1]) in _YEARS:
        with suppress(ValueError):
            return date(*map(int, parts.groups()))
    return None


def _midnight(day: date) -> float:
    return datetime.combine(day, time()).timestamp()

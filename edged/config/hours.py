"""Times of day, and the `hours` of a camera or an alert. All are local."""

import re
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import acos, cos, pi, radians, sin, tau
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from edged.config.values import as_list

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_MINUTES = 24 * 60
_NOON = 12 * 60
_SUN = {"sunrise": 3 * 60, "sunset": _NOON}  # Each with the earliest time at which it is expected.
_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_EXAMPLES = '"09:00-18:00", sunset-sunrise or {mon-fri: "09:00-12:00, 14:00-18:00", wed: closed}'
_DASH = r"\s*[-–—]\s*"

Location = tuple[float, float]  # Degrees north and east.
_End = int | str  # A minute of the day, `sunrise` or `sunset`.
_Span = tuple[_End, _End, bool]  # Its start, its end, and whether that is on the next day.


@dataclass(frozen=True)
class Hours:
    """The spans that begin on each day of the week, from Monday."""

    spans: tuple[tuple[_Span, ...], ...]

    @property
    def follows_sun(self) -> bool:
        """Whether they name sunrise or sunset."""
        return any(end in _SUN for spans in self.spans for span in spans for end in span[:2])

    def hold(self, now: float, location: Location | None) -> bool:
        """Whether they include this moment."""
        time.tzset()  # The C library would keep the time zone of the start.
        today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)

        def moment(day: datetime, end: _End) -> float:
            if isinstance(end, int):
                return (day + timedelta(minutes=end)).timestamp()
            return _sun(moment(day, _NOON), location or (0, 0))[end == "sunset"]

        return any(
            moment(day, start) <= now < moment(day + timedelta(is_overnight), end)
            for day in (today + timedelta(shift) for shift in (-2, -1, 0, 1))
            for start, end, is_overnight in self.spans[day.weekday()]
        )


def _sun(near: float, location: Location) -> tuple[float, float]:
    """Sunrise and sunset around the nearest solar noon. Both are at noon in a polar night."""
    days = near / 86400 - 10957.5  # Since noon on 1 January 2000.
    anomaly, mean_longitude = radians(357.529 + 0.98560028 * days), radians(280.459 + 0.98564736 * days)
    longitude = mean_longitude + radians(1.915 * sin(anomaly) + 0.02 * sin(2 * anomaly))
    ahead_s = 592 * sin(2 * longitude) - 460 * sin(anomaly)  # The equation of time.
    noon = near - 43200 + (-240 * location[1] - ahead_s - near) % 86400
    latitude, sin_declination = radians(location[0]), sin(radians(23.44)) * sin(longitude)
    below = sin(radians(-0.833)) - sin(latitude) * sin_declination  # The air lifts the sun's upper edge.
    angle = acos(max(-1, min(1, below / (cos(latitude) * (1 - sin_declination**2) ** 0.5))))
    half_s = 43260 if angle == pi else 86400 * angle / tau  # Polar days overlap, so that no night is left.
    return noon - half_s, noon + half_s


def _minute_of_day(text: Any) -> int:
    parts = re.fullmatch(r"([0-9]{1,2})[:.]([0-5][0-9])", text.strip()) if isinstance(text, str) else None
    if not parts or (minute := int(parts[1]) * 60 + int(parts[2])) > DAY_MINUTES:
        raise ValueError('expected a time of day on the 24-hour clock, as in "09:00" or "17:30"')
    return minute


def _hours(given: Any) -> Hours:
    """Of the entries that name a day, it takes the one whose days lie within those of the others."""
    if isinstance(given, Hours):
        return given
    by_days = given if isinstance(given, dict) else {"daily": given}
    entries = [(_days(str(days)), _spans(times)) for days, times in by_days.items()]
    week = []
    for day, name in enumerate(DAYS):
        named = [entry for entry in entries if day in entry[0]]
        days, spans = min(named, key=lambda entry: len(entry[0]), default=({day}, ()))
        if any(other != spans and not days < wider for wider, other in named):
            raise ValueError(f"two entries give {name.title()} different hours; name that day in only one")
        week.append(spans)
    if not any(week):
        raise ValueError('no hour of the week is left; give some, as in {mon-sat: "09:00-18:00"}')
    return Hours(tuple(week))


def _days(text: str) -> set[int]:
    days = set()
    for part in text.lower().split(","):
        first, *last = map(_day, re.split(_DASH, _GROUPS.get(part.strip(), part.strip()), maxsplit=1))
        if last == [first]:
            raise ValueError(f"{part.strip()} may be one day or the whole week; name the day, or write daily")
        days |= {(first + step) % 7 for step in range((last[0] - first) % 7 + 1 if last else 1)}
    return days


def _day(name: str) -> int:
    if len(name) < 3 or not (found := [n for n, day in enumerate(DAYS) if day.startswith(name)]):
        raise ValueError(f"{name!a:.30} is no day; use mon to sun, or a range such as mon-fri")
    return found[0]


def _spans(times: Any) -> tuple[_Span, ...]:
    texts = [part.strip().lower() for each in as_list(times) or () for part in str(each).split(",")]
    if texts in (["closed"], ["off"]):
        return ()
    spans, latest = [], 0
    for text in texts:
        if len(ends := re.split(_DASH, text)) != 2:
            raise ValueError(f"expected a start and an end, as in {_EXAMPLES}")
        start, end = (each if each in _SUN else _minute_of_day(each) for each in ends)
        if start == end or (start, end) == (DAY_MINUTES, 0):
            raise ValueError(f'{text} may be no time or a whole day; write closed, or "00:00-24:00"')
        is_open = start in _SUN or end == "sunrise"  # Nothing places the 9:00 of sunset-9:00.
        for typed, minute in zip(ends, (start, end), strict=True):
            if isinstance(minute, int):
                steps_back = minute < latest < minute + _NOON  # As in 9:00-5:00.
                if re.match(r"[1-9]\D", typed) and (steps_back or is_open):
                    afternoon = f"{minute // 60 + 12}:{minute % 60:02}"
                    raise ValueError(f"{typed} may be before or after noon; write 0{typed} or {afternoon}")
                latest = minute
        end = DAY_MINUTES if end == DAY_MINUTES - 1 else end  # Nobody means a pause from 23:59 to midnight.
        spans.append((start, end, _is_overnight(start, end)))
    return tuple(spans)


def _is_overnight(start: _End, end: _End) -> bool:
    """It is the same all year, so that sunset-22:00 is empty, and not a whole day, when the sun sets late."""
    if isinstance(end, int):
        return end < (start if isinstance(start, int) else _SUN[start])
    return end == "sunrise" and (isinstance(start, str) or start >= _NOON)


# In minutes. It is dumped as it would be typed, since the page hands it back in a command.
TimeOfDay = Annotated[
    int,
    PlainValidator(lambda text: _minute_of_day(text) % DAY_MINUTES),
    PlainSerializer(lambda minute: f"{minute // 60:02}:{minute % 60:02}"),
]
OpeningHours = Annotated[Hours, PlainValidator(_hours)]

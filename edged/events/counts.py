"""Adds up the history's counts by the hour or day, each beside the time for which its line was watched."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edged.config.camera import CameraConfig
from edged.core.errors import InputError
from edged.core.payloads import Json, timestamp
from edged.events.periods import INTERVALS, Period, divide, local_days, local_timestamp
from edged.events.reader import Reader
from edged.events.rows import MAX_SPAN_S, NO_LINE, CountRow, SpanRow

MAX_DAYS = 3700
COLUMNS = ("start", "camera", "line", "label", "direction", "count", "watched_s")

_Series = tuple[str, str, str, str, str]  # A camera, line, label, direction and way.


@dataclass(frozen=True)
class CountQuery:
    """Which counts to list."""

    period: Period
    by: str = "hour"
    camera: str | None = None
    label: str | None = None
    local: bool = False  # Times in the device's time zone, not in UTC.

    def __post_init__(self) -> None:
        if self.by not in INTERVALS:
            raise InputError(f"by: cannot count by {self.by[:40]!r}; use {', '.join(INTERVALS)}")


def find_counts(
    history: Reader, query: CountQuery, cameras: Mapping[str, CameraConfig], now: float
) -> Iterator[list[Json]]:
    """Yields a batch of rows for each hour or day up to now, with zeros where nothing was counted."""
    period = Period(query.period.start, min(query.period.end, now))
    if period.end - period.start > MAX_DAYS * 86400:
        raise InputError(f"counts are given for at most {MAX_DAYS} days at a time; ask for a shorter period")
    for day in local_days(period):
        intervals = divide(day, query.by)
        counts, spans = _read_day(history, intervals, cameras)
        counted, lineless = {key[1:] for key in counts}, _lineless(spans, day)
        series = [
            each
            for each in _series(counted, cameras, lineless, query.label)
            if query.camera in (None, each[0])
        ]
        for index, (start, end) in enumerate(intervals):
            if end <= period.start or start > now:
                continue
            shown = local_timestamp(start, "seconds") if query.local else timestamp(start).replace(".000", "")
            watched = {line: round(_overlap_s(spans[line], start, end)) for line in {s[:2] for s in series}}
            yield [
                dict(zip(COLUMNS, (shown, *each[:4], counts[index, *each], watched[each[:2]]), strict=True))
                | ({"way": each[4]} if each[4] else {})
                for each in series
            ]


def _read_day(
    history: Reader, intervals: list[Period], cameras: Mapping[str, CameraConfig]
) -> tuple[Counter[tuple[int, str, str, str, str, str]], dict[tuple[str, str], list[Period]]]:
    """The count of each series in each interval, by its index, and the spans of each line in order."""
    starts, end, within = (
        [interval.start for interval in intervals],
        intervals[-1].end,
        "start >= ? AND start < ?",
    )
    counts: Counter[tuple[int, str, str, str, str, str]] = Counter()
    for row in history.read(lambda db: list(db.select(CountRow, within, starts[0], end))):
        way = row.way or _way(cameras.get(row.camera), row.line, row.direction)
        counts[bisect_right(starts, row.start) - 1, row.camera, row.line, row.label, row.direction, way] += (
            row.total
        )
    spans = defaultdict(list)
    written = history.read(lambda db: list(db.select(SpanRow, within, starts[0] - MAX_SPAN_S, end)))
    for span in sorted([*written, *history.unwritten_spans()]):
        spans[span.camera, span.line].append(Period(span.start, span.end))
    return counts, spans


def _lineless(spans: Mapping[tuple[str, str], list[Period]], day: Period) -> set[str]:
    """The cameras that were watched on the day, and had no line then."""
    watched = [key for key, each in spans.items() if _overlap_s(each, *day)]
    return {camera for camera, _ in watched} - {camera for camera, line in watched if line != NO_LINE}


def _series(
    counted: set[_Series], cameras: Mapping[str, CameraConfig], lineless: set[str], only: str | None
) -> list[_Series]:
    """What gets a row: all that was counted on the day, and both directions of every configured line.

    A camera's own counts are given only for days when it had no line, so that nobody is in a total twice.
    """
    with_lines = {name for name, camera in cameras.items() if camera.lines} - lineless
    with_lines |= {camera for camera, line, *_ in counted if line != NO_LINE}
    series = {
        (camera, line, label, direction, way)
        for camera, line, label, direction, way in counted
        if (line != NO_LINE or camera not in with_lines) and label.lower() == (only or label).lower()
    }
    has_row = {each[:4] for each in series}
    for name, camera in cameras.items():
        lines: dict[str, Sequence[str]] = {line: config.directions for line, config in camera.lines.items()}
        for line, directions in (lines if name in with_lines else {NO_LINE: [""]}).items():
            labels = {each[2] for each in series if each[:2] == (name, line)} or {only or ""}
            missing = {
                (name, line, label, direction) for label in labels for direction in directions
            } - has_row
            series |= {(*each, _way(camera, line, each[3])) for each in missing}
    return sorted(series)


def _way(camera: CameraConfig | None, name: str, direction: str) -> str:
    """The way by a line's present `in`, for a count that was made without one."""
    line = camera.lines.get(name) if camera else None
    if line is None or line.way_in is None or direction not in line.directions:
        return ""
    return "in" if direction == line.way_in else "out"


def _overlap_s(spans: Iterable[Period], start: float, end: float) -> float:
    """How much of an interval the spans cover. They overlap each other where the clock went back."""
    total = 0.0
    for span in spans:
        if (covered := min(span.end, end) - max(span.start, start)) > 0:
            total, start = total + covered, span.end
    return total

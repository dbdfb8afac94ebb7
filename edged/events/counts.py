"""Adds up the history's counts and zone figures by the hour or day, each beside the time that was watched."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edged.config.camera import CameraConfig
from edged.core.errors import InputError
from edged.core.payloads import Json, rounded, timestamp
from edged.events.periods import INTERVALS, Period, divide, local_days, local_timestamp
from edged.events.reader import Reader
from edged.events.rows import MAX_SPAN_S, NO_LINE, OF_ZONE, CountRow, SpanRow, Sum, ZoneRow

MAX_DAYS = 3700
COLUMNS = ("start", "camera", "line", "label", "direction", "count", "watched_s")
ZONE_COLUMNS = ("start", "camera", "zone", "label", "entries", "mean_stay_s", "peak", "watched_s")
SPEED_COLUMNS = ("speeds", "median_kmh", "p85_kmh")

_Series = tuple[str, ...]  # A camera, line, label, direction, way and kind; or camera, zone, label and kind.
_Figures = dict[_Series, dict[int, Counter[str]]]  # For each interval, by its index.
_Spans = dict[tuple[str, str], list[Period]]  # By camera and line.


@dataclass(frozen=True)
class CountQuery:
    """Which counts to list."""

    period: Period
    by: str = "hour"
    camera: str | None = None
    label: str | None = None  # It matches a kind too.
    local: bool = False  # Times in the device's time zone, not in UTC.
    zones: bool = False  # The zones' figures, not the lines' counts.
    kinds: bool = False  # A row for each kind.

    def __post_init__(self) -> None:
        if self.by not in INTERVALS:
            raise InputError(f"by: cannot count by {self.by[:40]!r}; use {', '.join(INTERVALS)}")


def count_columns(history: Reader, query: CountQuery, cameras: Mapping[str, CameraConfig]) -> Sequence[str]:
    """The columns of a query's CSV. It has those of speeds if a zone has a size, or had one at the time."""
    kind = ("kind",) if query.kinds else ()
    if not query.zones:
        return (*COLUMNS, *kind, "way")
    where = """start >= ? - 86400 AND start < ? AND json GLOB '*"[0-9]*' LIMIT 1"""
    has_speeds = any(zone.size_m for camera in cameras.values() for zone in camera.zones.values())
    has_speeds = has_speeds or history.read(lambda db: any(db.select(ZoneRow, where, *query.period)))
    return (*ZONE_COLUMNS, *(SPEED_COLUMNS if has_speeds else ()), *kind)


def find_counts(
    history: Reader, query: CountQuery, cameras: Mapping[str, CameraConfig], now: float
) -> Iterator[list[Json]]:
    """Yields a batch of rows for each hour or day up to now, with zeros where nothing was counted."""
    period = Period(query.period.start, min(query.period.end, now))
    if period.end - period.start > MAX_DAYS * 86400:
        raise InputError(f"counts are given for at most {MAX_DAYS} days at a time; ask for a shorter period")
    unwritten = history.read(history.unwritten_peaks) if query.zones else ()
    for day in local_days(period):
        intervals = divide(day, query.by)
        rows, spans = _read_day(history, day, ZoneRow if query.zones else CountRow)
        rows += [row for row in unwritten if day.start <= row.start < day.end]
        figures = _added_up(rows, [interval.start for interval in intervals], query, cameras)
        if query.zones:
            series = _zone_series(set(figures), cameras, query.label)
        else:
            series = _line_series(set(figures), cameras, _with_lines(rows, spans, day, cameras), query.label)
        series = [each for each in series if query.camera in (None, each[0])]
        to_row, prefix = (_zone_row, OF_ZONE) if query.zones else (_line_row, "")
        for index, (start, end) in enumerate(intervals):
            if end <= period.start or start > now:
                continue
            shown = local_timestamp(start, "seconds") if query.local else timestamp(start).replace(".000", "")
            watched = {
                (camera, name): round(_overlap_s(spans[camera, prefix + name], start, end))
                for camera, name in {each[:2] for each in series}
            }
            yield [
                to_row(shown, each, figures.get(each, {}).get(index, Counter()), watched[each[0], each[1]])
                | ({"kind": each[-1]} if query.kinds else {})
                for each in series
            ]


def _line_row(start: str, series: _Series, figures: Counter[str], watched_s: int) -> Json:
    row = dict(zip(COLUMNS, (start, *series[:4], figures["total"], watched_s), strict=True))
    return row | ({"way": series[4]} if series[4] else {})


def _zone_row(start: str, series: _Series, figures: Counter[str], watched_s: int) -> Json:
    mean_stay_s = rounded(figures["stay_ms"] / figures["stays"] / 1000, 2) if figures["stays"] else None
    # After a crash, an entry can be on the disk and its peak not yet.
    peak = None if figures["split"] else max(figures["peak"], min(1, figures["entries"]))
    values = start, *series[:3], figures["entries"], mean_stay_s, peak, watched_s
    row: Json = dict(zip(ZONE_COLUMNS, values, strict=True))
    if speeds := {float(name): count for name, count in figures.items() if name[0].isdigit() and count > 0}:
        all_kmh = np.repeat(list(speeds), list(speeds.values()))
        percentiles = (rounded(kmh, 1) for kmh in np.percentile(all_kmh, (50, 85)))
        row.update(zip(SPEED_COLUMNS, (len(all_kmh), *percentiles), strict=True))
    return row


def _read_day(history: Reader, day: Period, table: type[Sum]) -> tuple[list[Sum], _Spans]:
    """A day's rows, and the spans of each line and zone in order."""
    within, spans = "start >= ? AND start < ?", defaultdict(list)
    written = history.read(lambda db: list(db.select(SpanRow, within, day.start - MAX_SPAN_S, day.end)))
    for span in sorted([*written, *history.unwritten_spans()]):
        spans[span.camera, span.line].append(Period(span.start, span.end))
    return history.read(lambda db: list(db.select(table, within, *day))), spans


def _added_up(
    rows: Iterable[Sum], starts: list[float], query: CountQuery, cameras: Mapping[str, CameraConfig]
) -> _Figures:
    """The figures of each series that has any. Those of no known kind are the total less all kinds."""
    figures: _Figures = defaultdict(lambda: defaultdict(Counter))
    for row in rows:
        only = (query.label or row.label).lower()
        is_label, is_kind = only == row.label.lower(), only == row.kind.lower()
        if not ((query.kinds or not row.kind) if is_label else is_kind):
            continue
        series: _Series = row[1:4]
        if isinstance(row, CountRow):
            series += row.direction, row.way or _way(cameras.get(row.camera), row.line, row.direction)
        index, added = bisect_right(starts, row.start) - 1, row.figures
        own = figures[*series, row.kind if query.kinds else ""][index]
        own["peak"] = max(own["peak"], added.pop("peak", 0))
        own.update(added)
        if row.kind and is_label:
            figures[*series, ""][index].subtract(added)
            figures[*series, ""][index]["split"] = 1  # Peaks cannot be subtracted.
    return {series: each for series, each in figures.items() if any(map(_has_any, each.values()))}


def _has_any(figures: Counter[str]) -> bool:
    return bool((+figures).keys() - ({"split", "peak"} if figures["split"] else set()))


def _zone_series(
    counted: set[_Series], cameras: Mapping[str, CameraConfig], only: str | None
) -> list[_Series]:
    """What gets a row: all that was in a zone on the day, and every zone in which objects are followed."""
    following = {name: each for name, each in cameras.items() if not (each.zones_only or each.on_command)}
    empty = {(name, zone) for name in following for zone in cameras[name].zones} - {s[:2] for s in counted}
    return sorted(counted | {(*each, only or "", "") for each in empty})


def _with_lines(rows: list[Sum], spans: _Spans, day: Period, cameras: Mapping[str, CameraConfig]) -> set[str]:
    """The cameras that had a line on the day. One that was not watched is taken to be as it is now."""
    watched = [
        key for key, each in spans.items() if not key[1].startswith(OF_ZONE) and _overlap_s(each, *day)
    ]
    lineless = {camera for camera, _ in watched} - {camera for camera, line in watched if line != NO_LINE}
    counted = {camera for _, camera, line, *_ in rows if line != NO_LINE}
    return counted | ({name for name, camera in cameras.items() if camera.lines} - lineless)


def _line_series(
    counted: set[_Series], cameras: Mapping[str, CameraConfig], with_lines: set[str], only: str | None
) -> list[_Series]:
    """What gets a row: all that was counted on the day, and both directions of every configured line.

    A camera's own counts are given only for days when it had no line, so that nobody is in a total twice.
    """
    series = {each for each in counted if each[1] != NO_LINE or each[0] not in with_lines}
    has_row = {(*each[:4], each[5]) for each in series}
    for name, camera in cameras.items():
        lines: dict[str, Sequence[str]] = {line: config.directions for line, config in camera.lines.items()}
        for line, directions in (lines if name in with_lines else {NO_LINE: [""]}).items():
            labels = {(each[2], each[5]) for each in series if each[:2] == (name, line)} or {(only or "", "")}
            series |= {
                (name, line, label, direction, _way(camera, line, direction), kind)
                for label, kind in labels
                for direction in directions
                if (name, line, label, direction, kind) not in has_row
            }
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

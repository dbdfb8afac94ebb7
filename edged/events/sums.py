"""What events add up to in each quarter hour: the counts of lines, and the figures of zones."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from edged.events.rows import QUARTER_S, EventRow, Sum, ZoneRow, quarter_of

ROUNDING_S = 0.002  # Times and durations are stored to the millisecond.


class Stay(NamedTuple):
    """The time that one object spent in a zone."""

    end: float
    start: float
    zone: ZoneRow  # Its camera, zone, label, kind and epoch.

    @classmethod
    def of(cls, exited: EventRow) -> "Stay":
        """The stay that an event ends."""
        zone = ZoneRow(
            0, exited.camera, exited.zone or "", exited.label or "", exited.kind or "", exited.epoch
        )
        return cls(exited.time, exited.time - (exited.event().duration_s or 0.0), zone)


def sums_of(newest_first: Iterable[EventRow]) -> list[Sum]:
    """What some events add up to. Each counts under the last kind of its track too, since that comes late."""
    kinds: dict[tuple[str, int | None], str] = {}
    totals: dict[Sum, Counter[str]] = defaultdict(Counter)
    for event in newest_first:
        track = event.camera, event.track
        if event.kind:
            kinds.setdefault(track, event.kind)
        kind = kinds.pop(track, "") if event.type == "appeared" else kinds.get(track, "")
        if added := event.to_sum():
            for each in {"", kind}:
                totals[added.with_figures(Counter())._replace(kind=each)].update(added.figures)
    return [row.with_figures(figures) for row, figures in totals.items()]


def peaks_of(last_ended_first: Iterable[Stay], since: float) -> list[ZoneRow]:
    """The most stays that overlap in each quarter hour. That is so just before one ends, or the quarter does.

    It goes by the events' times and not their order, since a lost track ends long after its successor began.
    """
    overlapping: dict[ZoneRow, list[float]] = defaultdict(list)  # The starts of those that end later.
    peaks: Counter[tuple[int, ZoneRow]] = Counter()
    for end, start, of_kind in last_ended_first:
        for zone in {of_kind, of_kind._replace(kind="")}:
            starts, last = overlapping[zone], quarter_of(end)
            del starts[bisect_right(starts, end + ROUNDING_S) :]
            insort(starts, start)
            peaks[last, zone] = max(peaks[last, zone], len(starts))
            for quarter in range(quarter_of(max(start, since)), last, QUARTER_S):
                peaks[quarter, zone] = max(peaks[quarter, zone], bisect_left(starts, quarter + QUARTER_S))
    return [zone._replace(start=at).with_figures(Counter(peak=peak)) for (at, zone), peak in peaks.items()]

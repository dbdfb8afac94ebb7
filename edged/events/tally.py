"""A camera's `state`, as the fold of its events, so that the two cannot disagree."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self, TypeVar

from edged.config.camera import CameraConfig, LineConfig
from edged.core.events import Event
from edged.core.payloads import Json
from edged.core.prediction import Task
from edged.events.clock import EARLIEST_TRUE_TIME, Clock
from edged.events.rows import EventRow

# Past each of these, the name that has gone unused for longest is forgotten.
MAX_LABELS = 256  # For the camera, and for each zone and line.
MAX_ZONES = 128  # With those that have left the config.

Value = TypeVar("Value")


@dataclass
class LineCounts:
    """The crossings of one line since its last reset."""

    directions: dict[str, int] = field(default_factory=dict)
    by_label: dict[str, dict[str, int]] = field(default_factory=dict)
    ways: dict[str, int] | None = field(default_factory=dict)  # As `in` was at each crossing.
    inside: int = 0
    points: list[list[float]] | None = None  # By which it is recognised under a new name.
    after: int = 0  # The number of the last event that was surely before its reset.
    # The `reset_at` that it follows, the day that this last began, and whether a trusted clock said so.
    reset_at: int | None = None
    day: int = 0
    is_day_sure: bool = False

    def add(self, crossing: Event | EventRow) -> None:
        """Counts a crossing."""
        direction = crossing.direction or ""
        for counts in (self.directions, _touch(self.by_label, crossing.label or "", {}, MAX_LABELS)):
            counts[direction] = counts.get(direction, 0) + 1
        if crossing.way and self.ways is not None:
            self.ways[crossing.way] = self.ways.get(crossing.way, 0) + 1
            self.inside = max(0, self.inside + (1 if crossing.way == "in" else -1))

    def reset(self) -> None:
        """Sets the counts to zero. The labels stay listed."""
        self.directions, self.ways, self.inside = {}, {}, 0
        self.by_label = {label: {} for label in self.by_label}

    def state(self, line: LineConfig, labels: Iterable[str]) -> Json:
        """Its entry in the `state` topic."""
        zero: Json = dict.fromkeys(line.directions, 0)
        by_label = {label: zero | self.by_label.get(label, {}) for label in sorted({*labels, *self.by_label})}
        ways = {"in": 0, "out": 0, **(self.ways or {}), "inside": self.inside} if line.way_in else {}
        return {**zero, **self.directions, **ways, "by_label": by_label}


@dataclass
class Tally:
    """What one camera's events add up to: the objects present, the line counts and the labels."""

    last_track: int = 0
    label: str | None = None  # The last that a classifier gave.
    zone_states: dict[str, str] = field(default_factory=dict)  # The same for each zone's classifier.
    lines: dict[str, LineCounts] = field(default_factory=dict)
    _labels: dict[str, None] = field(default_factory=dict)
    _zone_labels: dict[str, dict[str, None]] = field(default_factory=dict)
    _kinds: dict[str, str] = field(default_factory=dict)  # The latest, by label.
    _open: dict[tuple[int | None, str | None], Event] = field(default_factory=dict)  # By track and zone.
    _latest: tuple[float, float] = (0.0, 0.0)  # The position and time of the latest event while any is open.
    # The zones whose label still holds, and None for the camera's own. It does not outlast the process.
    known: frozenset[str | None] = field(default=frozenset(), compare=False)

    @property
    def labels_seen(self) -> list[str]:
        """The labels of the objects that have appeared."""
        return sorted(self._labels)

    @property
    def entered(self) -> list[Event]:
        """The event by which each object that is in a zone came in."""
        return [event for event in self._open.values() if event.zone]

    def copy(self) -> Self:
        """A copy that later events leave alone."""
        return replace(deepcopy(replace(self, _open={})), _open=dict(self._open))

    def apply(self, event: Event) -> None:
        """Adds one event."""
        if event.alert:
            return
        self.last_track = max(self.last_track, event.track or 0)
        if not self._open or event.position_s > self._latest[0]:
            self._latest = event.position_s, event.time
        if event.type in ("changed", "cleared", "restored"):
            self._apply_label(event)
        elif event.type == "classified" and event.kind:
            _set(self._kinds, event.label, event.kind, MAX_LABELS)
            for key, opened in self._open.items():  # So that a crash does not cost its `left` the kind.
                if opened.track == event.track:
                    self._open[key] = replace(opened, kind=event.kind, kind_score=event.kind_score)
        elif event.type in ("appeared", "entered"):
            self._open[event.track, event.zone] = event
            labels = _touch(self._zone_labels, event.zone, {}, MAX_ZONES) if event.zone else self._labels
            _touch(labels, event.label, None, MAX_LABELS)
        elif event.type in ("left", "exited"):
            self._open.pop((event.track, event.zone), None)
        elif event.line:
            self.lines.setdefault(event.line, LineCounts()).add(event)

    def _apply_label(self, event: Event) -> None:
        is_cleared = event.type == "cleared"
        if not event.zone:
            self.label = event.previous if is_cleared else event.label
        elif not is_cleared:
            _set(self.zone_states, event.zone, event.label, MAX_ZONES)
        self.known = self.known - {event.zone} if is_cleared else self.known | {event.zone}

    def follow_lines(self, lines: Mapping[str, LineConfig], newest: int) -> None:
        """Keeps the counts of a line that has kept its name or its place, and forgets those of the others.

        `newest` is the number of the last event so far.
        """
        gone = [counts for name, counts in self.lines.items() if name not in lines]
        self.lines = {name: counts for name, counts in self.lines.items() if name in lines}
        for name, line in lines.items():
            points = [list(point) for point in line.points]
            renamed = next((counts for counts in gone if counts.points == points), None)
            counts = self.lines.setdefault(name, deepcopy(renamed) or LineCounts(after=newest))
            counts.points = points
            if counts.ways is None:  # Format 1 did not store them.
                went_in = counts.directions.get(line.way_in or "", 0)
                went_out = sum(counts.directions.get(each, 0) for each in line.directions) - went_in
                counts.ways = {"in": went_in, "out": went_out} if line.way_in else {}

    def closing_events(self) -> list[Event]:
        """Ends all that a crash left open, at the last moment of which anything is known."""
        position_s, time = self._latest
        return [
            replace(
                opened,
                type="exited" if opened.zone else "left",
                time=time,
                position_s=position_s,
                duration_s=position_s - opened.position_s,
                reason="interrupted",
            )
            for opened in sorted(self._open.values(), key=lambda event: event.zone is None)
        ]

    def state(self, config: CameraConfig, task: Task) -> Json:
        """The payload of the `state` topic."""
        classified = {
            "zone_labels": {
                name: self.zone_states.get(name) if name in self.known else None
                for name, zone in config.zones.items()
                if zone.classify
            },
            "kinds": {label: self._kinds.get(label) for label in config.classify},
        }
        classified = {key: entries for key, entries in classified.items() if entries}
        if task == "classify":
            return {"label": self.label if None in self.known else None, **classified}
        kept = config.objects or ()
        return {
            "objects": self._present(None, [*kept, *self._labels]),
            "zones": {
                name: self._present(name, [*(zone.objects or kept), *self._zone_labels.get(name, ())])
                for name, zone in config.zones.items()
            },
            "lines": {
                name: self.lines.get(name, LineCounts()).state(line, line.objects or kept)
                for name, line in config.lines.items()
            },
            **classified,
        }

    def _present(self, zone: str | None, labels: Iterable[str]) -> dict[str, int]:
        counts = Counter(event.label for event in self._open.values() if event.zone == zone)
        return {label: counts[label] for label in sorted({*labels, *counts})}

    def to_json(self) -> Json:
        """The form in which it is stored."""
        return {
            "last_track": self.last_track,
            "label": self.label,
            "zone_states": dict(self.zone_states),
            "lines": {name: asdict(counts) for name, counts in self.lines.items()},
            "labels": list(self._labels),
            "zone_labels": {zone: list(labels) for zone, labels in self._zone_labels.items()},
            "kinds": dict(self._kinds),
            "open": [
                {key: value for key, value in vars(event).items() if value is not None}
                for event in self._open.values()
            ],
            "latest": list(self._latest),
        }

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Reads what `to_json` gave."""
        position_s, time = data["latest"]
        return cls(
            data["last_track"],
            data["label"],
            dict(data["zone_states"]),
            {name: LineCounts(**counts) for name, counts in data["lines"].items()},
            dict.fromkeys(data["labels"]),
            {zone: dict.fromkeys(labels) for zone, labels in data["zone_labels"].items()},
            dict(data["kinds"]),
            {(event.track, event.zone): event for event in map(Event.of, data["open"])},
            (position_s, time),
        )


def _touch(recent: dict[str, Value], name: str, default: Value, limit: int) -> Value:
    """Gets or adds an entry and marks it as the latest used. Past the limit, the least recently used goes."""
    recent[name] = recent.pop(name, default)
    if len(recent) > limit:
        del recent[next(iter(recent))]
    return recent[name]


def _set(recent: dict[str, Value], name: str, value: Value, limit: int) -> None:
    _touch(recent, name, value, limit)
    recent[name] = value


def follow_day(
    counts: LineCounts,
    reset_at: int | None,
    clock: Clock,
    crossings_after: Callable[[int], Iterable[EventRow]],
    newest: int,
) -> LineCounts | None:
    """A line's new counts, if its day or its `reset_at` has changed. The given ones stay as they are.

    They are those of the crossings since that time, by the clock as it is now. So a reset that an untrusted
    clock caused is undone when that clock goes back.
    """
    if not clock.is_settled or clock.now < EARLIEST_TRUE_TIME:
        return None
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

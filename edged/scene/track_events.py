"""The events of one confirmed track, from `appeared` to `left`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from edged.config.camera import CameraConfig
from edged.core.events import Event, EventType
from edged.core.geometry import WHOLE, Box
from edged.scene.borders import Step
from edged.scene.candidates import anchor_point
from edged.scene.labels import is_listed
from edged.scene.lines import Crossing, LineWatch
from edged.scene.parking import AWAY, shift
from edged.scene.timing import Sighting
from edged.scene.zones import Passage, ZoneWatch

Reason = Literal["gone", "interrupted"]


class TrackEvents:
    """Turns one track's sightings into events."""

    def __init__(
        self, camera: str, config: CameraConfig, number: int, label: str, first: Sighting, already_there: bool
    ) -> None:
        self._make_event = partial(
            Event, camera=camera, track=number, label=label, already_there=already_there
        )
        self._config, self._label, self._already_there = config, label, already_there
        self._first = self._last = first
        self._zones: dict[str, ZoneWatch] = {}
        self._lines: dict[str, LineWatch] = {}
        # The zones whose border an edit may have taken across the object, and where that has stood since.
        self._redrawn: dict[str, Box] = {}
        self._found_inside: dict[str, bool | None] = {}  # For the latest stay in each zone.
        self.configure(config)

    @property
    def undecided(self) -> bool:
        """Whether an event of a zone or line waits for further sightings."""
        in_zones = any(zone.undecided for zone in self._zones.values())
        return in_zones or any(line.undecided for line in self._lines.values())

    @property
    def due_s(self) -> list[float]:
        """When each stay in a zone will have reached its `linger_s`."""
        return [zone.due_s for zone in self._zones.values()]

    def begin(self, sightings: Sequence[Sighting]) -> list[Event]:
        """Gives `appeared`, and all that happened before the track was confirmed."""
        earlier = [event for sighting in sightings for event in self.follow(sighting)]
        return [self._event("appeared", self._first), *earlier]

    def extend(self, sighting: Sighting) -> None:
        """Notes that the object is still where it was last seen."""
        self._last = sighting

    def follow(self, sighting: Sighting) -> list[Event]:
        """Takes the next sighting."""
        config, last = self._config, self._last
        step = Step(anchor_point(last.box, config), anchor_point(sighting.box, config), sighting, last)
        self._last = sighting
        self._redrawn = {name: box for name, box in self._redrawn.items() if shift(box, sighting.box) < AWAY}
        events = [self._passage(name, p) for name, zone in self._zones.items() for p in zone.follow(step)]
        events += [self._crossing(name, c) for name, line in self._lines.items() if (c := line.follow(step))]
        return sorted(events, key=lambda event: event.position_s)

    def end(self, reason: Reason) -> list[Event]:
        """Gives `left`, after whatever was still open or in doubt."""
        last = self._last
        events = [self._crossing(name, c) for name, line in self._lines.items() if (c := line.finish())]
        events += [self._passage(name, p, reason) for name, z in self._zones.items() for p in z.finish(last)]
        events.sort(key=lambda event: event.position_s)
        duration_s = last.moment.position_s - self._first.moment.position_s
        return [*events, self._event("left", last, duration_s=duration_s, reason=reason)]

    def configure(self, config: CameraConfig) -> list[Event]:
        """Applies new zones and lines, and ends the stays in zones that have gone."""
        zones = {name: zone for name, zone in config.zones.items() if is_listed(self._label, zone.objects)}
        events = [
            self._passage(name, passage, "interrupted")
            for name, watch in self._zones.items()
            if name not in zones
            for passage in watch.close(self._last)
        ]
        view = config.region or WHOLE
        self._zones = {name: self._zones.get(name) or ZoneWatch(zone, view) for name, zone in zones.items()}
        here = anchor_point(self._last.box, config)
        for name, watch in self._zones.items():
            watch.configure(zones[name], view)
            if _border(config, name) != _border(self._config, name) and not watch.stays_at(here):
                self._redrawn[name] = self._last.box
        # A line that is moved across an object, or an anchor across a line, is no crossing.
        old = self._lines if config.anchor == self._config.anchor else {}
        self._lines = {
            name: old[name] if name in old and old[name].line.points == line.points else LineWatch(line, here)
            for name, line in config.lines.items()
            if is_listed(self._label, line.objects)
        }
        self._config = config
        return events

    def _passage(self, zone: str, passage: Passage, reason: Reason = "gone") -> Event:
        event = partial(self._event, sighting=passage.sighting, zone=zone, duration_s=passage.stayed_s)
        event = partial(event, already_there=self._already_there or zone in self._redrawn)
        if passage.lingers:
            return event("lingered")
        if passage.stayed_s is None:
            is_first = passage.sighting.moment.position_s < self._first.moment.position_s + 1e-6
            self._found_inside[zone] = (self._already_there and is_first) or zone in self._redrawn or None
            return event("entered", found_inside=self._found_inside[zone])
        why = reason if reason == "interrupted" else None
        return event("exited", found_inside=self._found_inside[zone], reason=why, speed_kmh=passage.speed_kmh)

    def _crossing(self, line: str, crossing: Crossing) -> Event:
        way_in = self._config.lines[line].way_in
        way = way_in and ("in" if crossing.direction == way_in else "out")
        return self._event("crossed", crossing.sighting, line=line, direction=crossing.direction, way=way)

    def _event(self, kind: EventType, sighting: Sighting, **more: Any) -> Event:
        (position_s, time), box, score = sighting
        return self._make_event(kind, time=time, position_s=position_s, score=score, box=box, **more)


def _border(config: CameraConfig, name: str) -> object:
    """The settings that decide which objects are in a zone."""
    return (zone := config.zones.get(name)) and (zone.points, zone.objects, config.anchor)

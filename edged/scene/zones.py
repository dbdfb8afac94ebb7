"""One track's visits to one zone."""

from math import dist, inf
from typing import NamedTuple

from edged.config.camera import ZoneConfig
from edged.core.geometry import Box, Point, bounding_box, distance_outside
from edged.scene.borders import Step
from edged.scene.speed import Speedometer
from edged.scene.timing import LONG_GAP_S, Sighting

MAX_DETOUR = 1.5  # A box that jumps in and back goes much further than it gets; a pass does not.


class Passage(NamedTuple):
    """A way into a zone, out of it, or a stay that has reached `linger_s`."""

    sighting: Sighting
    stayed_s: float | None = None  # None on the way in.
    lingers: bool = False
    speed_kmh: float | None = None


class ZoneWatch:
    """Follows one track's anchor in and out of one zone."""

    def __init__(self, zone: ZoneConfig, view: Box) -> None:
        self._zone = zone
        self._speedometer: Speedometer | None = None
        self.configure(zone, view)
        self._has_lingered = False
        self._entered: Sighting | None = None  # As announced.
        self._arrival: Step | None = None  # A way in that is not believed yet.
        self._outside: Sighting | None = None  # Since when it is outside,
        self._clear: Sighting | None = None  # and since when well outside.

    def configure(self, zone: ZoneConfig, view: Box) -> None:
        """Takes the zone's new settings, and the part of the frame that the model sees."""
        if (zone.points, zone.size_m) != (self._zone.points, self._zone.size_m):
            self._speedometer = None
        self._zone, self._view, self._bounds = zone, view, bounding_box(zone.points)
        self._edges = list(zip(zone.points, [*zone.points[1:], zone.points[0]], strict=True))

    @property
    def undecided(self) -> bool:
        """Whether an entry or exit waits for further sightings."""
        return self._arrival is not None or self._clear is not None

    @property
    def due_s(self) -> float:
        """When the present stay will have reached `linger_s`. Infinite if no such event is to come."""
        if self._entered is None or self._zone.linger_s is None or self._has_lingered:
            return inf
        return self._entered.moment.position_s + self._zone.linger_s - 1e-6

    def stays_at(self, point: Point) -> bool:
        """Whether a stay has begun, and goes on with the anchor at this point."""
        return self._entered is not None and self._holds(point)

    def follow(self, step: Step) -> list[Passage]:
        """Takes the anchor's next step."""
        if self._entered:
            return self._stay(step)
        if not (self._arrival or self._comes_near(step)):
            return []
        if self._holds(step.end):
            self._measure(step, is_first=not self._arrival)
            self._arrival = self._arrival or step
            holds = step.is_debounced_since(self._arrival.sighting)
            return self._enter(self._arrival) + self._linger(step.sighting) if holds else []
        arrival, self._arrival = self._arrival, None
        if arrival is None and step.meetings(*self._edges):
            self._measure(step, is_first=True)
            arrival = step
        return self._enter(arrival) + self._stay(step) if arrival and _passed(arrival, step) else []

    def finish(self, last: Sighting) -> list[Passage]:
        """Ends the track. Where it was last seen decides an entry that was in doubt."""
        entry = self._enter(self._arrival) if self._arrival else []
        return entry + self.close(last)

    def close(self, last: Sighting) -> list[Passage]:
        """Ends the stay, if there is one."""
        if self._entered is None:
            return []
        out = self._outside or last
        stayed_s = out.moment.position_s - self._entered.moment.position_s
        speed_kmh = self._speedometer.finish() if self._speedometer else None
        passages = [*self._linger(out), Passage(out, stayed_s, speed_kmh=speed_kmh)]
        self._entered = self._outside = self._clear = None
        return passages

    def _linger(self, sighting: Sighting) -> list[Passage]:
        now_s = sighting.moment.position_s
        if self._entered is None or now_s < self.due_s:
            return []
        late_s = min(now_s - self.due_s, LONG_GAP_S)  # It is far overdue only if `linger_s` was lowered.
        self._has_lingered = True
        return [Passage(sighting.earlier(late_s), now_s - late_s - self._entered.moment.position_s, True)]

    def _enter(self, arrival: Step) -> list[Passage]:
        self._entered = min(arrival.meetings(*self._edges), default=arrival.sighting)
        self._arrival, self._has_lingered = None, False
        return [Passage(self._entered)]

    def _measure(self, step: Step, is_first: bool = False) -> None:
        """The sightings just before and after a stay count too, since a fast object has few inside."""
        if is_first and (size_m := self._zone.size_m):
            self._speedometer = Speedometer(self._zone.points, size_m, self._view)
            self._speedometer.add(step.before, step.start)
        if self._speedometer:
            self._speedometer.add(step.sighting, step.end)

    def _stay(self, step: Step) -> list[Passage]:
        if (is_inside := self._holds(step.end)) or not self._outside:
            self._measure(step)
        if is_inside:
            self._outside = self._clear = None
            return self._linger(step.sighting)
        self._outside = self._outside or max(step.meetings(*self._edges), default=step.sighting)
        (x, y), (mx, my) = step.end, step.margins
        in_margins = [(px / mx, py / my) for px, py in self._zone.points]
        is_clear = distance_outside((x / mx, y / my), in_margins) > 1
        self._clear = (self._clear or step.sighting) if is_clear else None
        return self.close(step.sighting) if self._clear and step.is_debounced_since(self._clear) else []

    def _holds(self, point: Point) -> bool:
        return distance_outside(point, self._zone.points) < 1e-6

    def _comes_near(self, step: Step) -> bool:
        (ax, ay), (bx, by), (x0, y0, x1, y1) = step.start, step.end, self._bounds
        return min(ax, bx) <= x1 and max(ax, bx) >= x0 and min(ay, by) <= y1 and max(ay, by) >= y0


def _passed(arrival: Step, departure: Step) -> bool:
    """Whether a visit too short to settle was a real way through."""
    progress = dist(arrival.start, departure.end)
    way = dist(arrival.start, arrival.end) + dist(arrival.end, departure.end)
    return progress > min(departure.margins) and way < MAX_DETOUR * progress

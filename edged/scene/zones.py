"""One track's visits to one zone."""

from math import dist, inf
from typing import NamedTuple

from edged.core.geometry import Box, Point, Polygon, distance_outside
from edged.scene.borders import Step
from edged.scene.timing import Sighting

MAX_DETOUR = 1.5  # A box that jumps in and back goes much further than it gets; a pass does not.


class Passage(NamedTuple):
    """A way into a zone, out of it, or a stay that has reached `linger_s`."""

    sighting: Sighting
    stayed_s: float | None = None  # None on the way in.
    lingers: bool = False


class ZoneWatch:
    """Follows one track's anchor in and out of one zone."""

    def __init__(self, polygon: Polygon) -> None:
        self.reshape(polygon)
        self.linger_s: float | None = None
        self._has_lingered = False
        self._entered: Sighting | None = None  # As announced.
        self._arrival: Step | None = None  # A way in that is not believed yet.
        self._outside: Sighting | None = None  # Since when it is outside,
        self._clear: Sighting | None = None  # and since when well outside.

    def reshape(self, polygon: Polygon) -> None:
        """Takes the zone's new corners."""
        self._polygon = polygon
        self._edges = list(zip(polygon, [*polygon[1:], polygon[0]], strict=True))
        xs, ys = zip(*polygon, strict=True)
        self._bounds: Box = min(xs), min(ys), max(xs), max(ys)

    @property
    def undecided(self) -> bool:
        """Whether an entry or exit waits for further sightings."""
        return self._arrival is not None or self._clear is not None

    @property
    def due_s(self) -> float:
        """When the present stay will have reached `linger_s`. Infinite if no such event is to come."""
        if self._entered is None or self.linger_s is None or self._has_lingered:
            return inf
        return self._entered.moment.position_s + self.linger_s - 1e-6

    def follow(self, step: Step) -> list[Passage]:
        """Takes the anchor's next step."""
        if self._entered:
            return self._stay(step)
        if not (self._arrival or self._comes_near(step)):
            return []
        if self._holds(step.end):
            self._arrival = self._arrival or step
            holds = step.is_debounced_since(self._arrival.sighting)
            return self._enter(self._arrival) + self._linger(step.sighting) if holds else []
        arrival, self._arrival = self._arrival, None
        if arrival is None and any(step.meets(*edge) for edge in self._edges):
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
        passages = [*self._linger(out), Passage(out, stayed_s)]
        self._entered = self._outside = self._clear = None
        return passages

    def _linger(self, sighting: Sighting) -> list[Passage]:
        now_s = sighting.moment.position_s
        if self._entered is None or now_s < self.due_s:
            return []
        self._has_lingered = True
        return [Passage(sighting, now_s - self._entered.moment.position_s, lingers=True)]

    def _enter(self, arrival: Step) -> list[Passage]:
        self._entered, self._arrival, self._has_lingered = arrival.sighting, None, False
        return [Passage(arrival.sighting)]

    def _stay(self, step: Step) -> list[Passage]:
        if self._holds(step.end):
            self._outside = self._clear = None
            return self._linger(step.sighting)
        self._outside = self._outside or step.sighting
        (x, y), (mx, my) = step.end, step.margins
        is_clear = distance_outside((x / mx, y / my), [(px / mx, py / my) for px, py in self._polygon]) > 1
        self._clear = (self._clear or step.sighting) if is_clear else None
        return self.close(step.sighting) if self._clear and step.is_debounced_since(self._clear) else []

    def _holds(self, point: Point) -> bool:
        return distance_outside(point, self._polygon) < 1e-6

    def _comes_near(self, step: Step) -> bool:
        (ax, ay), (bx, by), (x0, y0, x1, y1) = step.start, step.end, self._bounds
        return min(ax, bx) <= x1 and max(ax, bx) >= x0 and min(ay, by) <= y1 and max(ay, by) >= y0


def _passed(arrival: Step, departure: Step) -> bool:
    """Whether a visit too short to settle was a real way through."""
    progress = dist(arrival.start, departure.end)
    way = dist(arrival.start, arrival.end) + dist(arrival.end, departure.end)
    return progress > min(departure.margins) and way < MAX_DETOUR * progress

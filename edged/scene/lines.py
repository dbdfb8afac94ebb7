"""One track's crossings of one line."""

from math import hypot
from typing import NamedTuple

from edged.config.camera import LineConfig
from edged.core.events import Direction
from edged.core.geometry import Point
from edged.scene.borders import Step
from edged.scene.timing import Sighting


class Crossing(NamedTuple):
    """A crossing that is certain."""

    sighting: Sighting  # The first on the far side, dated to when it was on the line.
    direction: Direction


class LineWatch:
    """Follows one track's anchor from side to side of one line."""

    def __init__(self, line: LineConfig, start: Point) -> None:
        self.line = line
        (x0, y0), (x1, y1) = line.points
        length = hypot(x1 - x0, y1 - y0)
        nx, ny = (y1 - y0) / length, (x0 - x1) / length
        forwards = nx if "right" in line.directions else ny
        self._normal = (nx, ny) if forwards > 0 else (-nx, -ny)
        self._side = self._offset(start) > 0  # The side that it is counted on: True is right, or down.
        self._was_clear = False  # It has been well away from the line on that side.
        self._over: Sighting | None = None  # Since when it is on the other side,
        self._met: list[Sighting] = []  # when it passed between the line's ends, if it did,
        self._is_clear = False  # and whether it is well away there.

    @property
    def undecided(self) -> bool:
        """Whether a crossing waits for further sightings."""
        return self._is_clear

    def follow(self, step: Step) -> Crossing | None:
        """Takes the anchor's next step."""
        offset = self._offset(step.end)
        is_clear = abs(offset) > min(step.margins)
        if (offset > 0) == self._side:
            self._was_clear |= is_clear
            self._over, self._is_clear = None, False
            return None
        if self._over is None:
            self._over, self._met = step.sighting, step.meetings(self.line.points)
        stays_clear, self._is_clear = is_clear and self._is_clear, is_clear
        return self._cross() if stays_clear and step.is_debounced_since(self._over) else None

    def finish(self) -> Crossing | None:
        """Ends the track. Where it was last seen decides, on which lines near the frame's edge depend."""
        return self._cross() if self._over and (self._is_clear or self._was_clear) else None

    def _cross(self) -> Crossing | None:
        self._over, self._is_clear = None, False
        self._side, self._was_clear = not self._side, True
        return Crossing(self._met[0], self.line.directions[self._side]) if self._met else None

    def _offset(self, point: Point) -> float:
        x0, y0 = self.line.points[0]
        return (point[0] - x0) * self._normal[0] + (point[1] - y0) * self._normal[1]

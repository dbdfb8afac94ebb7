"""How things usually move in each part of the frame: the best guess for an object seen only once."""

from math import dist

from edged.core.geometry import Point
from edged.scene.motion import Motion

CELLS = 10  # Along each side.


class Flow:
    def __init__(self) -> None:
        self._latest: dict[tuple[int, int], tuple[Point, Point]] = {}  # A place and the velocity there.

    def learn(self, motion: Motion) -> None:
        x, y = motion
        if (x.is_moving or y.is_moving) and 0 <= x.middle < 1 and 0 <= y.middle < 1:
            cell = int(x.middle * CELLS), int(y.middle * CELLS)
            self._latest[cell] = (x.middle, y.middle), (x.speed, y.speed)

    def velocity_near(self, motion: Motion) -> Point | None:
        here = motion.x.middle, motion.y.middle
        nearest = min(self._latest.values(), key=lambda known: _remoteness(here, *known), default=None)
        return nearest[1] if nearest else None


def _remoteness(here: Point, place: Point, velocity: Point) -> float:
    """Further along the same lane is nearer than the next lane, where traffic may go the other way."""
    sideways = (here[0] - place[0]) * velocity[1] - (here[1] - place[1]) * velocity[0]
    return dist(here, place) + 3 * abs(sideways) / dist(velocity, (0, 0))

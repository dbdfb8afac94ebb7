"""What zones and lines share: how far and how long past a border counts as really past it."""

from typing import NamedTuple

from edged.core.geometry import Point
from edged.scene.timing import Sighting, has_lasted

MARGIN_SHARE = 0.25  # Of the box, since a detector's jitter grows with the box.
MIN_MARGIN, MAX_MARGIN = 0.01, 0.06  # Of the frame.
DEBOUNCE_S = 0.4


class Step(NamedTuple):
    """The way that a track's anchor went, up to a sighting."""

    start: Point
    end: Point
    sighting: Sighting

    @property
    def margins(self) -> Point:
        """How far past a border is clear of it, across and down."""
        x0, y0, x1, y1 = self.sighting.box
        return _margin(x1 - x0), _margin(y1 - y0)

    def is_debounced_since(self, earlier: Sighting) -> bool:
        """Whether it is long enough after an earlier sighting to rule out jitter."""
        return has_lasted(self.sighting.moment.position_s - earlier.moment.position_s, DEBOUNCE_S)

    def meets(self, a: Point, b: Point) -> bool:
        """Whether it crosses the segment from a to b or touches it."""
        (x0, y0), (x1, y1) = self.start, self.end
        dx, dy, ex, ey = x1 - x0, y1 - y0, b[0] - a[0], b[1] - a[1]
        if not (turn := dx * ey - dy * ex):
            return False
        along_step = ((a[0] - x0) * ey - (a[1] - y0) * ex) / turn
        along_segment = ((a[0] - x0) * dy - (a[1] - y0) * dx) / turn
        return all(-1e-6 <= along <= 1 + 1e-6 for along in (along_step, along_segment))


def _margin(size: float) -> float:
    return min(MAX_MARGIN, max(MIN_MARGIN, MARGIN_SHARE * size))

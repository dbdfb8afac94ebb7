"""What zones and lines share: how far and how long past a border counts as really past it."""

from collections.abc import Sequence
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
    before: Sighting  # At its start.

    @property
    def margins(self) -> Point:
        """How far past a border is clear of it, across and down."""
        x0, y0, x1, y1 = self.sighting.box
        return _margin(x1 - x0), _margin(y1 - y0)

    def is_debounced_since(self, earlier: Sighting) -> bool:
        """Whether it is long enough after an earlier sighting to rule out jitter."""
        return has_lasted(self.sighting.moment.position_s - earlier.moment.position_s, DEBOUNCE_S)

    def meetings(self, *segments: Sequence[Point]) -> list[Sighting]:
        """The sighting, dated to each moment at which the way crosses or touches a segment, in order."""
        (x0, y0), (x1, y1) = self.start, self.end
        dx, dy, met = x1 - x0, y1 - y0, []
        seconds = self.sighting.moment.position_s - self.before.moment.position_s
        for (ax, ay), (bx, by) in segments:
            if turn := dx * (by - ay) - dy * (bx - ax):
                along_step = ((ax - x0) * (by - ay) - (ay - y0) * (bx - ax)) / turn
                along_segment = ((ax - x0) * dy - (ay - y0) * dx) / turn
                if all(-1e-6 <= along <= 1 + 1e-6 for along in (along_step, along_segment)):
                    met.append(self.sighting.earlier(seconds * min(1.0, max(0.0, 1 - along_step))))
        return sorted(met)


def _margin(size: float) -> float:
    return min(MAX_MARGIN, max(MIN_MARGIN, MARGIN_SHARE * size))

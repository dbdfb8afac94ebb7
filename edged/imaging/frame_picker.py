"""Picks the frames of a stream that are worth labelling for a detector."""

from math import inf

from edged.core.frame import Picture
from edged.core.geometry import WHOLE, Box, area, iou
from edged.imaging.motion import Motion, thumbnail

INTERVAL_S = 0.2  # Between the frames that it should be shown.
LEAST_SHARE = 0.002  # Of the frame, that must change.
BURST, REFILL_S = 4, 1.5  # So many frames at once, and then one this often, so that no visit gives them all.
MAX_AREA = 0.8  # Of the frame. A larger change is one of the light.
PEAK_HALF_LIFE_S = 3.0  # Of motion.
STILL_S = 2.0
MOVING_PER_STILL = 3


class FramePicker:
    """Picks frames in which something has moved to a new place, and a few in which nothing moves."""

    def __init__(self, interval_s: float = INTERVAL_S) -> None:
        self._motion, self._interval_s = Motion(()), interval_s
        self._place: Box | None = None  # Of what moved in the last frame that was picked.
        self._now_s, self._moved_s, self._credit = 0.0, -inf, float(BURST)
        self._moving = MOVING_PER_STILL  # Frames picked since the last still one.
        self._share = self._peak = 0.0  # Of the largest change: in the last frame, and of late.

    def wants(self, picture: Picture) -> bool:
        """Whether to keep the next frame."""
        self._now_s += self._interval_s
        self._credit = min(BURST, self._credit + self._interval_s / REFILL_S)
        changes = self._motion.changes(small := thumbnail(picture), self._now_s) or []
        self._motion.accept(small, [WHOLE], [])
        moved = next((each for each in changes if not each.usual and each.share >= LEAST_SHARE), None)
        before, self._share = self._share, moved.share if moved else 0.0
        if not moved:
            if is_due := self._moving >= MOVING_PER_STILL and self._now_s - self._moved_s >= STILL_S:
                self._moving, self._place = 0, None
            return is_due
        self._moved_s = self._now_s
        if area(moved.box) > MAX_AREA:
            return False
        self._peak = max(moved.share, self._peak * 0.5 ** (self._interval_s / PEAK_HALF_LIFE_S))
        # A change that still grows fast, or is far below the peak, is a foot or a shadow at the edge.
        is_whole = self._peak / 2 <= moved.share <= 1.5 * before
        if not is_whole or self._credit < 1 or (self._place and iou(moved.box, self._place) > 0.5):
            return False
        self._place, self._credit, self._moving = moved.box, self._credit - 1, self._moving + 1
        return True

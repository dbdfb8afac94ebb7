"""Picks the frames of a stream that are worth labelling for a detector."""

from math import inf

from edged.core.frame import Picture
from edged.core.geometry import WHOLE, Box, iou
from edged.imaging.motion import Motion, thumbnail

INTERVAL_S = 0.2  # Between the frames that it should be shown.
LEAST_SHARE = 0.002  # Of the frame, that must change.
BURST, REFILL_S = 4, 2.0  # So many frames at once, and then one this often, so that no visit gives them all.
STILL_S = 2.0
MOVING_PER_STILL = 3


class FramePicker:
    """Picks frames in which something has moved to a new place, and a few in which nothing moves."""

    def __init__(self, interval_s: float = INTERVAL_S) -> None:
        self._motion, self._interval_s = Motion(()), interval_s
        self._place: Box | None = None  # Of what moved in the last frame that was picked.
        self._now_s, self._moved_s, self._credit = 0.0, -inf, float(BURST)
        self._moving, self._was_moving = MOVING_PER_STILL, False

    def wants(self, picture: Picture) -> bool:
        """Whether to keep the next frame."""
        self._now_s += self._interval_s
        self._credit = min(BURST, self._credit + self._interval_s / REFILL_S)
        changes = self._motion.changes(small := thumbnail(picture), self._now_s) or []
        self._motion.accept(small, [WHOLE], [])
        moved = [each.box for each in changes if not each.usual and each.share >= LEAST_SHARE]
        was_moving, self._was_moving = self._was_moving, bool(moved)
        if not moved:
            if is_due := self._moving >= MOVING_PER_STILL and self._now_s - self._moved_s >= STILL_S:
                self._moving, self._place = 0, None
            return is_due
        self._moved_s = self._now_s
        # The first frame of a visit shows only a foot.
        if not was_moving or self._credit < 1 or (self._place and iou(moved[0], self._place) > 0.5):
            return False
        self._place, self._credit, self._moving = moved[0], self._credit - 1, self._moving + 1
        return True

"""Which of a frame's small tracks and changes get a crop, and when the whole frame is inferred too."""

from collections.abc import Sequence
from math import inf

from edged.core.events import Track
from edged.core.geometry import WHOLE, Box, area, share_inside, widened
from edged.imaging.motion import Change
from edged.pipeline.zoom import SMALL_AREA, Zoom, is_covered

# A small change may be a small thing, or the edge of a large one. It is looked at both ways this often.
BOTH_WAYS_S = 1.0
MARGIN = 0.15  # Of a box's sides. A change that touches this belongs to the box.


class CropPlanner:
    """Shares a frame's two inferences among the whole frame, the small tracks and the small changes."""

    def __init__(self) -> None:
        self._whole_s = self._cropped_s = -inf  # When each was last inferred.
        self._accepted = 0

    def regions(
        self, zoom: Zoom, changes: Sequence[Change], tracks: Sequence[Track], now_s: float, whole: bool
    ) -> tuple[Box, ...]:
        """The regions to infer. With `whole`, the whole frame is one of them."""
        boxes = [*(track.box for track in tracks), *(change.box for change in changes)]
        large = [widened(box, MARGIN) for box in boxes if area(box) > SMALL_AREA]
        moved = [change.box for change in changes if not any(share_inside(change.box, box) for box in large)]
        small = [track for track in tracks if area(track.box) <= SMALL_AREA]
        unknown = [box for box in moved if not any(share_inside(box, widened(t.box, MARGIN)) for t in small)]
        whole |= len(moved) < len(changes) or any(track.undecided for track in tracks if track not in small)
        whole |= bool(unknown) and now_s - self._whole_s >= BOTH_WAYS_S

        new = self._rotated([track.box for track in small if track.undecided and track.number is None])
        active = [t.box for t in small if t.undecided or any(share_inside(box, t.box) for box in moved)]
        regions = zoom.regions([*new, *self._rotated([*active, *moved])], whole)
        if WHOLE not in regions:
            return regions or (WHOLE,)
        # The whole frame alone would miss the small tracks, and so end them.
        fresh = unknown if now_s - self._cropped_s >= BOTH_WAYS_S or small else []
        return zoom.regions([*new, *self._rotated([*(track.box for track in small), *fresh])], whole=True)

    def accept(self, regions: Sequence[Box], position_s: float) -> None:
        """Notes that these regions are being inferred."""
        self._accepted += 1
        if WHOLE in regions:
            self._whole_s = position_s
        if any(region != WHOLE for region in regions):
            self._cropped_s = position_s

    def _rotated(self, boxes: list[Box]) -> list[Box]:
        """Another one comes first each time, since there may be more than the crops can cover."""
        first = self._accepted % len(boxes) if boxes else 0
        return boxes[first:] + boxes[:first]


def uncovered_changes(changes: Sequence[Change], regions: Sequence[Box]) -> tuple[Box, ...]:
    """The small changes that no crop covers. Beside a large change they are mostly shadows, and let go."""
    crops = [region for region in regions if region != WHOLE]
    if not crops or any(area(change.box) > SMALL_AREA for change in changes):
        return ()
    return tuple(change.box for change in changes if not is_covered(change.box, crops))

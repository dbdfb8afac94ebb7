"""Where to infer, so that small things are seen near their native resolution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import inf

from edged.core.events import Track
from edged.core.geometry import WHOLE, Box, area, centre, enclosing, iou, moved_into, share_inside, widened
from edged.core.prediction import Detection, Prediction
from edged.imaging.motion import Change
from edged.scene.assignment import best_pairs

SMALL_AREA = 0.01  # Of the frame. Detectors lose objects below about a tenth of their input's side.
MAX_CROP_AREA = 0.25  # A larger crop gains too little over the whole frame.
MAX_REGIONS = 2  # Inferences for one frame.
SAME_OBJECT_IOU = 0.2  # Two regions may box a small object quite differently.
_CONTEXT = 1.6  # A crop is at least this many times as wide and as high as what it is for.

# A small change may be a small thing, or the edge of a large one. It is looked at both ways this often.
BOTH_WAYS_S = 1.0
MARGIN = 0.15  # Of a box's sides. A change that touches this belongs to the box.


class Zoom:
    """Chooses crops of a frame for a model of one input size."""

    def __init__(self, frame_size: tuple[int, int], input_size: tuple[int, int]) -> None:
        self._native = input_size[0] / frame_size[0], input_size[1] / frame_size[1]

    @property
    def helps(self) -> bool:
        """Whether the frame is so much larger than the input that a crop shows more."""
        return self._native[0] * self._native[1] <= MAX_CROP_AREA

    def regions(self, targets: Sequence[Box], whole: bool) -> tuple[Box, ...]:
        """Crops that cover the targets, the first ones first, and the whole frame where they do not."""
        groups: list[Box] = []
        for target in targets:
            if area(target) > SMALL_AREA or not self._crop(target):
                whole = True
                continue
            for index, group in enumerate(groups):
                if self._crop(joined := enclosing(group, target), 2 * self._scale(group)):
                    groups[index] = joined
                    break
            else:
                groups.append(target)
        crops = [crop for group in groups if (crop := self._crop(group))]
        if whole or len(crops) > MAX_REGIONS:
            return (WHOLE, *crops[: MAX_REGIONS - 1])
        return tuple(crops)

    def _scale(self, target: Box) -> float:
        width, height = target[2] - target[0], target[3] - target[1]
        return max(1.0, _CONTEXT * width / self._native[0], _CONTEXT * height / self._native[1])

    def _crop(self, target: Box, max_scale: float = float("inf")) -> Box | None:
        scale = self._scale(target)
        width, height = min(1.0, self._native[0] * scale), min(1.0, self._native[1] * scale)
        if width * height > MAX_CROP_AREA or scale > max_scale:
            return None
        x, y = centre(target)
        x0, y0 = min(max(x - width / 2, 0.0), 1 - width), min(max(y - height / 2, 0.0), 1 - height)
        return x0, y0, x0 + width, y0 + height


def inside(boxes: Sequence[Box], region: Box) -> tuple[Box, ...]:
    """The gate's boxes, kept inside a camera's `region`. The whole frame becomes the whole region."""
    return tuple(dict.fromkeys(region if box == WHOLE else moved_into(box, region) for box in boxes))


def merged(predictions: Sequence[Prediction]) -> Prediction:
    """The predictions for the regions of one frame, as one."""
    if len(predictions) == 1:
        return predictions[0]
    detections = reduce(fused, (each.detections for each in predictions))
    inference_ms = sum(each.inference_ms for each in predictions)
    return replace(predictions[0], detections=detections, inference_ms=inference_ms)


def fused(first: Sequence[Detection], second: Sequence[Detection]) -> tuple[Detection, ...]:
    """The detections of two regions of one frame, with only the better box of an object that both show."""
    overlaps = [
        {
            i: shared
            for i, b in enumerate(second)
            if a.label == b.label and (shared := iou(a.box, b.box)) >= SAME_OBJECT_IOU
        }
        for a in first
    ]
    pairs = best_pairs(overlaps)
    better = [
        max(a, second[pairs[i]], key=lambda found: found.score) if i in pairs else a
        for i, a in enumerate(first)
    ]
    return (*better, *(b for i, b in enumerate(second) if i not in pairs.values()))


def is_covered(box: Box, regions: Sequence[Box]) -> bool:
    """Whether one of the regions holds nearly all of the box."""
    return any(share_inside(box, region) > 0.9 for region in regions)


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

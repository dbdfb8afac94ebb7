"""Where to infer, so that small things are seen near their native resolution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from edged.core.geometry import WHOLE, Box, area, centre, enclosing, iou, moved_into, share_inside
from edged.core.prediction import Detection, Prediction
from edged.scene.assignment import best_pairs

SMALL_AREA = 0.01  # Of the frame. Detectors lose objects below about a tenth of their input's side.
MAX_CROP_AREA = 0.25  # A larger crop gains too little over the whole frame.
MAX_REGIONS = 2  # Inferences for one frame.
SAME_OBJECT_IOU = 0.2  # Two regions may box a small object quite differently.
_CONTEXT = 1.6  # A crop is at least this many times as wide and as high as what it is for.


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

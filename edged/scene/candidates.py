"""From a model's detections to those that the camera's settings let count."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import exp
from typing import NamedTuple

from edged.config.camera import CameraConfig
from edged.core.geometry import (
    WHOLE,
    Box,
    Point,
    area,
    centre,
    distance_outside,
    intersection,
    iou,
    share_inside,
)
from edged.core.prediction import Detection
from edged.scene.appearance import Activity, Histogram
from edged.scene.kalman import Span
from edged.scene.labels import is_listed, merged_label

MAX_DETECTIONS = 300  # For each frame; the best are kept.
WEAK_SHARE = 0.5  # Of a threshold. From there up, a detection is weak: it can carry a track on.
SAME_BOX_IOU = 0.7  # Whatever the labels. A rider and a bicycle overlap less.
NESTED_SHARE = 0.75  # Of the smaller of two boxes with one label.
SURE_SCORE = 0.6  # Branches and shadows seldom keep a score this high.
OVERLAP_VARIANCE = 0.5  # Of Soft-NMS, which lowers a score by how much its box overlaps a better one.
APART = 0.15  # A weak box that overlaps a better one more than this may be its double.
EDGE_SHARE = 0.015  # Of a region. Detectors seldom put a box right on the edge that cuts its object.


class Candidate(NamedTuple):
    """A detection that may start a track or carry one on."""

    detection: Detection
    strong: bool  # It reaches its label's threshold.
    across: Span
    down: Span
    cropped: bool  # Cut by the edge of a zoomed region, and not just by the frame's.
    listed: bool = True  # `objects` keeps its label. If not, it is never strong.
    distinct: bool = True  # It is unlikely to be the double of a better box.
    histogram: Histogram | None = None
    activity: Activity = Activity.UNKNOWN

    @property
    def may_start(self) -> bool:
        """Whether it can begin a track. A weak one must move, and a low score on the background cannot."""
        if not (self.listed and self.distinct):
            return False
        if self.activity is Activity.BACKGROUND:
            return self.strong and self.detection.score >= SURE_SCORE
        return self.strong or self.activity is Activity.MOVING


def candidates(
    detections: Iterable[Detection], config: CameraConfig, regions: Sequence[Box]
) -> list[Candidate]:
    """The detections that count, best first, and without the boxes that plainly repeat a better one."""
    wanted = [found for detection in detections if (found := _if_wanted(detection, config))]
    wanted.sort(key=lambda found: (not is_listed(found.label, config.objects), -found.score))
    ranked = [_candidate(found, config, regions) for found in _pooled(wanted[:MAX_DETECTIONS], config)]
    ranked.sort(key=lambda each: (not each.strong, not each.listed, each.cropped, -each.detection.score))
    kept: list[Candidate] = []
    for candidate in ranked:
        found = candidate.detection
        others = touching(found.box, (better.detection for better in kept))
        if not any(
            iou(found.box, other.box) >= SAME_BOX_IOU if candidate.strong else same_object(found, other)
            for other in others
        ):
            kept.append(
                candidate if _is_distinct(candidate, others, config) else candidate._replace(distinct=False)
            )
    return kept


def touching(box: Box, detections: Iterable[Detection]) -> list[Detection]:
    """The detections that overlap a box at all."""
    x0, y0, x1, y1 = box
    return [d for d in detections if (b := d.box)[0] < x1 and b[2] > x0 and b[1] < y1 and b[3] > y0]


def same_object(a: Detection, b: Detection) -> bool:
    """Whether two boxes are nearly equal, or nested and of one label."""
    if a.label != b.label:
        return iou(a.box, b.box) >= SAME_BOX_IOU
    return area(intersection(a.box, b.box)) >= NESTED_SHARE * min(area(a.box), area(b.box))


def anchor_point(box: Box, config: CameraConfig) -> Point:
    """The point of a box that zones, lines and ignored areas test."""
    return centre(box) if config.anchor == "center" else ((box[0] + box[2]) / 2, box[3])


def _if_wanted(found: Detection, config: CameraConfig) -> Detection | None:
    label = merged_label(found.label, config)
    if not found.score >= WEAK_SHARE * config.threshold_for(label):
        return None
    # Written so that a box with a coordinate that is not a number fails.
    x0, y0, x1, y1 = box = intersection(found.box, WHOLE)
    if not (x1 - x0 > 1e-6 and y1 - y0 > 1e-6 and area(box) >= config.min_size):
        return None
    if any(distance_outside(anchor_point(box, config), polygon) < 1e-9 for polygon in config.ignore):
        return None
    return found if (label, box) == (found.label, found.box) else replace(found, label=label, box=box)


def _pooled(detections: Sequence[Detection], config: CameraConfig) -> Sequence[Detection]:
    """Classes that `merge` makes one add their evidence where they share a box, as half car and half van."""
    if not config.merge:
        return detections
    pools: list[tuple[Detection, set[int]]] = []
    for found in detections:
        for index, (best, classes) in enumerate(pools):
            if (
                best.label == found.label
                and found.class_id not in classes
                and iou(best.box, found.box) >= SAME_BOX_IOU
            ):
                score = 1 - (1 - best.score) * (1 - found.score)
                pools[index] = replace(best, score=score), classes | {found.class_id}
                break
        else:
            pools.append((found, {found.class_id}))
    return [best for best, _ in pools]


def _is_distinct(candidate: Candidate, better: Iterable[Detection], config: CameraConfig) -> bool:
    """A detector is less sure of its doubles than of an object's true neighbours."""
    found = candidate.detection
    overlap = max(
        (_overlap(found.box, other.box) for other in better if other.label == found.label), default=0.0
    )
    lowered = found.score * exp(-(overlap**2) / OVERLAP_VARIANCE)
    return overlap < APART or lowered >= config.threshold_for(found.label)


def _overlap(a: Box, b: Box) -> float:
    """The IoU, or more if one box lies mostly inside the other, as the box of a part does."""
    return max(iou(a, b), 0.8 * area(intersection(a, b)) / min(area(a), area(b)))


def _candidate(found: Detection, config: CameraConfig, regions: Sequence[Box]) -> Candidate:
    x0, y0, x1, y1 = box = found.box
    cut = by_frame = _cut_sides(box, WHOLE)
    if crops := [region for region in regions if region != WHOLE and share_inside(box, region) > 0.99]:
        # Which one gave the box is not known, so take the one that shows it best.
        cut = min((_cut_sides(box, crop) for crop in crops), key=sum)
    listed = is_listed(found.label, config.objects)
    return Candidate(
        found,
        listed and found.score >= config.threshold_for(found.label),
        Span(x0, x1, cut[0], cut[2]),
        Span(y0, y1, cut[1], cut[3]),
        cropped=cut != by_frame and any(here > there for here, there in zip(cut, by_frame, strict=True)),
        listed=listed,
    )


def _cut_sides(box: Box, region: Box) -> tuple[bool, bool, bool, bool]:
    x0, y0, x1, y1 = region
    dx, dy = EDGE_SHARE * (x1 - x0), EDGE_SHARE * (y1 - y0)
    return box[0] < x0 + dx, box[1] < y0 + dy, box[2] > x1 - dx, box[3] > y1 - dy

"""How much of two models' decoded answers is the same, weighted by how sure they are.

`edged compare` counts answers, so a box that slips just under the threshold costs it as much as a sure one
that is lost. That is too coarse to tell on a few pictures which layer does harm.
"""

from collections.abc import Iterator, Sequence
from math import dist

import cv2
import numpy as np

from edged.core.geometry import iou
from edged.core.model import Tensor
from edged.core.prediction import Detection, Prediction
from edged.offline.comparison import GRID, SAME_BOX_IOU, SAME_KEYPOINT_DISTANCE

Share = tuple[float, float]  # The weight that two answers have in common, and their mean weight.


def agreement(ours: Sequence[Prediction], theirs: Sequence[Prediction]) -> float:
    """From 0 to 1, over all the pictures. A picture in which neither finds anything counts for nothing."""
    shares = [share for pair in zip(ours, theirs, strict=True) for share in _shares(*pair)]
    whole = sum(weight for _, weight in shares)
    return float(np.nan_to_num(sum(common for common, _ in shares) / whole)) if whole else 1.0


def has_findings(prediction: Prediction) -> bool:
    """Whether an answer holds anything that another could differ from."""
    return any(weight for _, weight in _shares(prediction, prediction))


def _shares(a: Prediction, b: Prediction) -> Iterator[Share]:
    if a.scores is not None and b.scores is not None:
        yield float(np.minimum(a.scores, b.scores).sum()), float((a.scores + b.scores).sum() / 2)
    elif (
        a.mask is not None and b.mask is not None
    ):  # Class 0 is the background, on which it is easy to agree.
        yield float(np.mean((a.mask == b.mask) & (a.mask > 0))), float(np.mean([a.mask > 0, b.mask > 0]))
    elif a.image is not None and b.image is not None:
        yield _alike(a.image, b.image), 1.0
    elif a.task == "raw":
        yield from ((_alike(a.tensors[name], b.tensors[name]), 1.0) for name in a.tensors)
    else:
        yield _common(a.detections, b.detections), sum(each.score for each in a.detections + b.detections) / 2


def _alike(a: Tensor, b: Tensor) -> float:
    """1 less the error, as a share of how much the numbers vary."""
    error, spread = np.sqrt(np.mean((a.astype(float) - b) ** 2)), a.std() or np.abs(a).mean()
    return 1.0 if error == 0 else float(1 - error / spread) if error < spread else 0.0


def _common(ours: Sequence[Detection], theirs: Sequence[Detection]) -> float:
    unmatched, common = list(theirs), 0.0
    for one in ours:
        overlaps = [iou(one.box, other.box) * (one.class_id == other.class_id) for other in unmatched]
        if max(overlaps, default=0) >= SAME_BOX_IOU:
            other = unmatched.pop(int(np.argmax(overlaps)))
            common += min(one.score, other.score) * _same_form(one, other)
    return common


def _same_form(a: Detection, b: Detection) -> float:
    """The share of their keypoints or outlines that two detections have in common."""
    if a.keypoints and b.keypoints:
        near = [
            dist(at[:2], b.keypoints[name][:2]) <= SAME_KEYPOINT_DISTANCE for name, at in a.keypoints.items()
        ]
        return float(np.average(near, weights=[abs(at[2]) + 1e-6 for at in a.keypoints.values()]))
    if a.outline or b.outline:
        ours, theirs = masks = np.zeros((2, GRID, GRID), np.uint8)
        for mask, outline in zip(masks, (a.outline, b.outline), strict=True):
            if outline:
                cv2.fillPoly(mask, [np.rint(np.array(outline) * GRID).astype(np.int32)], (1,))
        return float(2 * (ours & theirs).sum() / max(masks.sum(), 1))
    return 1.0

"""Decides, for `mqtt.results: changes`, whether a prediction is worth publishing."""

from collections.abc import Sequence

import numpy as np

from edged.core.frame import Pixels
from edged.core.model import Tensor
from edged.core.prediction import Detection, Prediction

MOVE = 0.1  # Of the frame, for an edge of a box or a keypoint.
SHARE = 0.05  # Of the frame, for a segment.
VALUE = 0.05  # Of the largest magnitude in a tensor.
SHADE = 5.0  # The mean difference of a picture's pixels, of 255.
_SURE = 0.3  # A keypoint with a lower score jumps about.


def differs(old: Prediction, new: Prediction) -> bool:
    """Whether a prediction differs enough from the last one that was published."""
    if old.task != new.task:
        return True
    match new.task:
        case "detect" | "pose":
            return _objects_differ(old.detections, new.detections)
        case "classify":
            return [top.label for top in old.classes[:1]] != [top.label for top in new.classes[:1]]
        case "segment":
            before, now = ({part.class_id: part.share for part in p.segments} for p in (old, new))
            return any(abs(before.get(key, 0) - now.get(key, 0)) > SHARE for key in before | now)
        case "image":
            assert old.image is not None and new.image is not None
            return _pictures_differ(old.image, new.image)
        case "raw":
            return old.tensors.keys() != new.tensors.keys() or any(
                _tensors_differ(old.tensors[name], tensor) for name, tensor in new.tensors.items()
            )


def _objects_differ(old: Sequence[Detection], new: Sequence[Detection]) -> bool:
    old, new = (sorted(found, key=lambda d: (d.label, d.track or 0, d.box)) for found in (old, new))
    return len(old) != len(new) or any(
        (a.label, a.track) != (b.label, b.track) or _moved(a, b) for a, b in zip(old, new, strict=True)
    )


def _moved(old: Detection, new: Detection) -> bool:
    pairs = list(zip(old.box, new.box, strict=True))
    for name, (x, y, score) in (new.keypoints or {}).items():
        old_x, old_y, old_score = (old.keypoints or {}).get(name, (x, y, 0.0))
        if min(score, old_score) >= _SURE:
            pairs += [(old_x, x), (old_y, y)]
    return any(abs(a - b) > MOVE for a, b in pairs)


def _pictures_differ(old: Pixels, new: Pixels) -> bool:
    if old.shape != new.shape:
        return True
    return bool(np.abs(old[::4, ::4].astype(np.int16) - new[::4, ::4]).mean() > SHADE)


def _tensors_differ(old: Tensor, new: Tensor) -> bool:
    if old.shape != new.shape or new.dtype.kind != "f" or old.dtype.kind != "f":
        return not np.array_equal(old, new)
    tolerance = VALUE * np.abs(old[np.isfinite(old)]).max(initial=0)
    return not np.allclose(old, new, rtol=0, atol=tolerance, equal_nan=True)

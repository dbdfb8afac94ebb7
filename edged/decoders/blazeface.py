"""BlazeFace, MediaPipe's face detector, in short and full range."""

from dataclasses import replace

import numpy as np

from edged.core.model import Tensor, TensorInfo, Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import candidates, corners, logit, real, sigmoid, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.input_format import SIGNED

KEYPOINTS = ("right_eye", "left_eye", "nose", "mouth", "right_ear", "left_ear")

_NEEDED = "outputs of [1, N, 16] and [1, N, 1], where N is 896 or 2304"
_NUMBERS = 4 + 2 * len(KEYPOINTS)
# By the count of anchors: the side of each grid, and the anchors in each of its cells.
_GRIDS = {896: ((16, 2), (8, 6)), 2304: ((48, 1),)}
_SAME_FACE_IOU = 0.3  # MediaPipe's own.


class BlazeFace(Decoder):
    """Decodes BlazeFace into boxes with six keypoints. Some files give each grid its own two outputs."""

    name = "blazeface"
    task = "detect"
    fit = "letterbox"
    usual_scaling = SIGNED
    one_scaling = True
    usual_labels = ("face",)

    def __init__(self, evidence: Evidence) -> None:
        self._size = evidence.needed_picture().size
        outputs = [each for each in evidence.info.outputs if len(each.shape) == 3]
        outputs.sort(key=lambda each: -each.shape[1])  # The finer grid comes first.
        self._shapes = [each for each in outputs if each.shape[2] == _NUMBERS]
        self._scores = [each for each in outputs if each.shape[2] == 1]
        counts = [each.shape[1] for each in self._shapes]
        paired = counts == [each.shape[1] for each in self._scores]
        if not paired or 2 * len(counts) != len(evidence.info.outputs) or sum(counts) not in _GRIDS:
            raise ShapeMismatch(_NEEDED)
        self._centres = np.concatenate([_centres(*grid) for grid in _GRIDS[sum(counts)]])
        self.reason = (
            f"it gives a score, a box and six keypoints for {sum(counts)} anchors, as BlazeFace does"
        )

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives each face. Its box and keypoints are a mean over its anchors, which steadies them."""
        logits = _joined(outputs, self._scores)[:, 0]
        chosen = candidates(logits, logit(context.threshold))
        scores = sigmoid(logits[chosen])
        points = _joined(outputs, self._shapes)[chosen].reshape(-1, _NUMBERS // 2, 2) / self._size
        centres = self._centres[chosen]
        boxes = corners(points[:, 0] + centres, points[:, 1])
        classes = np.zeros(len(chosen), int)
        kept = suppress(boxes, scores, classes, context.threshold, _SAME_FACE_IOU)

        weights = (_overlaps(boxes[kept], boxes) > _SAME_FACE_IOU) * scores
        weights = weights / weights.sum(axis=1, keepdims=True)
        keypoints = context.placement.points(np.tensordot(weights, points[:, 2:] + centres[:, None], 1))
        faces = []
        for row, face in context.ranked(weights @ boxes, scores[kept], classes[kept]):
            named = zip(KEYPOINTS, keypoints[row].tolist(), strict=True)
            faces.append(replace(face, keypoints={name: (x, y, face.score) for name, (x, y) in named}))
        return Prediction("detect", detections=tuple(faces))


def _centres(side: int, anchors: int) -> Tensor:
    cells = np.indices((side, side))[::-1].reshape(2, -1).T
    return np.repeat((cells + 0.5) / side, anchors, axis=0)


def _joined(outputs: Tensors, tensors: list[TensorInfo]) -> Tensor:
    return np.concatenate([real(outputs[each.name][0], each) for each in tensors])


def _overlaps(some: Tensor, others: Tensor) -> Tensor:
    """Gives the IoU of each box with each of the others."""
    a, b = some[:, None], others[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=2)
    areas = sum((each[..., 2:] - each[..., :2]).prod(axis=2) for each in (a, b))
    return np.asarray(shared / (areas - shared))

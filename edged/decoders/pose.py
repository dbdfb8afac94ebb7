"""MoveNet, for one person or several."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from edged.core.geometry import Box
from edged.core.model import Tensor, Tensors
from edged.core.prediction import Detection, Prediction
from edged.core.quantization import dequantize
from edged.decoders.decoder import MAX_DETECTIONS, Context, Decoder, Evidence, ShapeMismatch, check_scores
from edged.decoders.input_format import PIXELS

KEYPOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
VISIBLE_SCORE = 0.2  # A keypoint below it is a guess at something hidden, and does not stretch the box.

_NEEDED = "one output of [1, 1, 17, 3] or [1, 6, 56]"


class Pose(Decoder):
    """Decodes MoveNet's keypoints."""

    name = "pose"
    task = "pose"
    fit = "letterbox"
    usual_scaling = PIXELS
    own_labels = ("person",)

    def __init__(self, evidence: Evidence) -> None:
        self._output = evidence.only_output(_NEEDED)
        evidence.needed_picture()
        shape = self._output.shape
        self._several = shape[1:] == (6, 56)
        if not self._several and shape[1:] not in ((1, 17, 3), (17, 3)):
            raise ShapeMismatch(_NEEDED)
        self.reason = f"its output {list(shape)} is MoveNet's: y, x and a score for 17 keypoints"
        if len(shape) == 3 and not self._several:
            self.doubt = "17 triples may as well be x, y and z"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives each person who reaches the threshold."""
        people = np.nan_to_num(dequantize(outputs[self._output.name][0], self._output))
        poses = []
        for person in people.reshape(-1, 56 if self._several else 51):
            points = person[:51].reshape(17, 3)[:, [1, 0, 2]]
            if self._several:
                top, left, bottom, right, score = person[51:].tolist()
                box = left, top, right, bottom
            else:
                box, score = _around(points), float(points[:, 2].mean())
            keypoints = {
                name: (x, y, sure) for name, (x, y, sure) in zip(KEYPOINTS, points.tolist(), strict=True)
            }
            poses.append(Detection("person", 0, score, box, keypoints))
        check_scores(np.array([each.score for each in poses]))
        return Prediction("pose", detections=placed(poses, context))


def placed(found: Iterable[Detection], context: Context) -> tuple[Detection, ...]:
    """Gives the best of these, moved with keypoints and outlines from the model's input to the frame."""
    place = context.placement
    kept = sorted((each for each in found if each.score >= context.threshold), key=lambda each: -each.score)
    return tuple(
        replace(
            each,
            box=place.box(each.box),
            keypoints=each.keypoints
            and {name: (*place.point(x, y), sure) for name, (x, y, sure) in each.keypoints.items()},
            outline=each.outline and tuple(place.point(x, y) for x, y in each.outline),
        )
        for each in kept[:MAX_DETECTIONS]
    )


def _around(points: Tensor) -> Box:
    visible = points[points[:, 2] >= VISIBLE_SCORE]
    x, y, _ = (visible if len(visible) > 1 else points).T.tolist()
    return min(x), min(y), max(x), max(y)

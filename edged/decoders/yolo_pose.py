"""YOLO pose: a box and any number of keypoints for each object."""

from dataclasses import replace

import numpy as np

from edged.core.model import TensorInfo, Tensors
from edged.core.prediction import Keypoint, Prediction
from edged.decoders.decoder import Context, Evidence, ShapeMismatch, as_fractions
from edged.decoders.graph import joined_widths
from edged.decoders.labels.order import Classes
from edged.decoders.pose import KEYPOINTS
from edged.decoders.yolo import Yolo, joined_parts

MAX_KEYPOINTS = 1000

_NEEDED = "one output of [1, 4 + classes + 3 × keypoints, N] or [1, N, 6 + 3 × keypoints]"


class YoloPose(Yolo):
    """Decodes YOLO pose models, whose keypoints have x and y, and usually a score."""

    name = "yolo_pose"
    task = "pose"
    exported_as = "pose"

    def __init__(self, evidence: Evidence) -> None:
        output = evidence.only_output(_NEEDED)
        known = _shape_in_metadata(evidence) or _shape_in_graph(evidence, output)
        self._shape = count, numbers = known or _usual_shape(output)
        if not 0 < count <= MAX_KEYPOINTS:
            raise ShapeMismatch(_NEEDED)
        super().__init__(evidence, output, count * numbers)
        self.reason += f", with {count} keypoints"
        self._names = _keypoint_names(evidence, count)
        if count == len(KEYPOINTS) and self.classes.counts in ((), (1,)):
            self.usual_labels = ("person",)
        if known or "task" in evidence.export:
            return
        parts = [] if self._head.has_nms else joined_parts(evidence.info, output)
        self.unlikely = count != len(KEYPOINTS) or bool(parts) or self._head.kind == "YOLOv5"
        if not (self._head.has_nms or evidence.labels_fit(Classes((1,)))):
            self.doubt = "its keypoints may as well be the scores of 51 more classes"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object, with its keypoints."""
        rows = self._objects(outputs, context.threshold)
        points = np.nan_to_num(rows.extras).reshape(-1, *self._shape)
        # Some exports give keypoints in pixels beside boxes in fractions.
        places = context.placement.points(as_fractions(points[..., :2], *self._size))
        sure = points[..., 2:].clip(0, 1) if self._shape[1] == 3 else np.ones_like(points[..., :1])
        points = np.concatenate([places, sure], axis=2)

        def keypoints(row: int, class_id: int) -> dict[str, Keypoint]:
            names = self._names.get(str(class_id), self._names[""])
            return dict(zip(names, map(tuple, points[row].tolist()), strict=True))

        ranked = context.ranked(rows.boxes, rows.scores, rows.classes)
        poses = (replace(found, keypoints=keypoints(row, found.class_id)) for row, found in ranked)
        return Prediction("pose", detections=tuple(poses))


def _shape_in_metadata(evidence: Evidence) -> tuple[int, int] | None:
    match evidence.export.get("kpt_shape"):
        case [int(count), int(numbers)] if numbers in (2, 3):
            return count, numbers
    return None


def _shape_in_graph(evidence: Evidence, output: TensorInfo) -> tuple[int, int] | None:
    """Reads the count of keypoints, and of the numbers of each, off the part that follows the scores."""
    match joined_parts(evidence.info, output):
        case [(_, scores), (width, points)] if scores and points and points.name != "LOGISTIC" and width > 1:
            scored = joined_widths(evidence.info, points) in ([2, 1], [1, 1, 1])
            # A count that divides both ways is taken for pairs only when no score is seen to be joined on.
            numbers = 3 if scored or width % 2 else 2
            if width % numbers == 0:
                return width // numbers, numbers
    return None


def _usual_shape(output: TensorInfo) -> tuple[int, int]:
    """Assumes one class, and a score for each keypoint."""
    if len(output.shape) == 3:
        _, rows, columns = output.shape
        for width in (min(rows, columns) - 5, columns - 6, rows - 5):
            if width > 0 and width % 3 == 0:
                return width // 3, 3
    raise ShapeMismatch(_NEEDED)


def _keypoint_names(evidence: Evidence, count: int) -> dict[str, tuple[str, ...]]:
    """Gives the names for each class number that the metadata lists, and under "" those for the rest."""
    names = {"": KEYPOINTS if count == len(KEYPOINTS) else tuple(map(str, range(count)))}
    if isinstance(listed := evidence.export.get("kpt_names"), dict):
        for class_id, own in listed.items():
            if isinstance(own, list) and len(own) == len(set(map(str, own))) == count:
                names[str(class_id)] = tuple(map(str, own))
    return names

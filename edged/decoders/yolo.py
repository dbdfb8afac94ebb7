"""YOLOv5, v8, 11 and 26, exports with NMS inside, and the base of the other YOLO families."""

from dataclasses import dataclass, replace
from math import ceil, isqrt
from typing import Literal, NamedTuple

from edged.core.model import ModelInfo, Operator, Tensor, TensorInfo, Tensors
from edged.core.prediction import Prediction, Task
from edged.decoders.boxes import candidates, corners, lost_scores, real, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch, as_fractions
from edged.decoders.graph import activation, input_shapes, origin
from edged.decoders.labels.order import Classes

_NEEDED = "one output of [1, 4 + classes, N], [1, N, 5 + classes] or [1, N, 6]"

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
# The feature counts of the stock pose and oriented-box models.
_OTHER_HEADS = {56: "poses", 20: "oriented boxes"}


@dataclass(frozen=True)
class Head:
    """The layout of a YOLO output."""

    kind: Literal["YOLOv5", "YOLOv8", "YOLO with NMS inside"]
    features: int  # For each candidate box.
    features_first: bool
    doubt: str | None = None
    extras: int = 0  # How many of the features come last, and hold keypoints, a mask or an angle.

    @property
    def has_nms(self) -> bool:
        """Whether the model has already chosen one box and one class for each object."""
        return self.kind == "YOLO with NMS inside"

    @property
    def classes(self) -> Classes:
        """What the layout says about the classes."""
        count = self.features - self.extras - (5 if self.kind == "YOLOv5" else 4)
        return Classes(() if self.has_nms else (count,), background=False, coco_count=80)


def _find_head(evidence: Evidence, output: TensorInfo, extras: int) -> Head:
    """Finds the layout of an output in which each box has `extras` more numbers after its scores."""
    if len(output.shape) != 3 and not (evidence.export and not output.shape):
        raise ShapeMismatch(_NEEDED)
    dynamic = {axis for axis in (1, 2) if _is_unknown(output, axis)}
    head = _dynamic(evidence, output, dynamic, extras) if dynamic else _fixed(evidence, output, extras)
    if min(head.classes.counts, default=1) < 1:
        raise ShapeMismatch(_NEEDED)
    if activation(evidence.info, output) in ("SOFTMAX", "LOG_SOFTMAX"):
        return replace(head, doubt="it ends in a softmax, which no box comes out of")
    return head


def joined_parts(info: ModelInfo, output: TensorInfo) -> list[tuple[int, Operator | None]]:
    """Gives the width and origin of each part that the graph joins on after the box. Empty when not seen."""
    operator, _ = origin(info, output)
    if not operator or operator.name != "CONCATENATION":
        return []
    for axis in (1, 2):
        widths = [shape[axis] if len(shape) == 3 else 0 for shape in input_shapes(info, operator)]
        for box in ([4], [2, 2], [1, 1, 1, 1]):
            if sum(widths) in output.shape[1:] and widths[: len(box)] == box:
                origins = [origin(info, info.tensors[index])[0] for index in operator.inputs]
                return list(zip(widths, origins, strict=True))[len(box) :]
    return []


def _is_unknown(output: TensorInfo, axis: int) -> bool:
    return not output.shape or (axis in output.dynamic_axes and output.shape[axis] <= 1)


def _fixed(evidence: Evidence, output: TensorInfo, extras: int) -> Head:
    _, rows, columns = output.shape
    size = evidence.needed_picture().size
    cells = {sum(ceil(size[0] / step) * ceil(size[1] / step) for step in steps) for steps in _STRIDES}
    on_grid = [count for count in (columns, rows) if {count, count / 3} & cells]
    selected = rows == 300 or (rows <= 1000 and rows not in on_grid) or evidence.export.get("end2end") is True
    if columns == 6 + extras and selected:
        few = rows < 10 and not evidence.export
        doubt = "it has too few rows to be sure that they are boxes" if few else None
        return Head("YOLO with NMS inside", columns, False, doubt, extras)

    features_first = max(on_grid or (rows, columns)) == columns
    features, boxes = (rows, columns) if features_first else (columns, rows)
    v8 = Head("YOLOv8", features, features_first, extras=extras)
    v5, has_v5 = replace(v8, kind="YOLOv5"), features - extras > 5
    if boxes in cells or (not on_grid and _is_three_grids(boxes)):
        return v8 if extras else _one_box_a_cell(evidence, output, v8)
    if has_v5 and (on_grid or _is_three_grids(boxes / 3)):
        return v5  # Three anchors for each cell.
    for head in (v8, v5):
        if evidence.labels_fit(head.classes) and boxes > features:
            return head
    usual = v5 if has_v5 and not features_first else v8
    if usual is v8 and len(joined_parts(evidence.info, output)) == 1 + bool(extras):
        return v8
    return replace(usual, doubt=f"{boxes} boxes match no YOLO grid at this input size")


def _dynamic(evidence: Evidence, output: TensorInfo, unknown: set[int], extras: int) -> Head:
    """Finds the layout of an output whose count of boxes is known only once it has run."""
    selects = any(each.name.startswith(("NON_MAX", "TOPK")) for each in evidence.info.operators)
    if unknown == {1, 2}:
        names = evidence.export.get("names")
        if not isinstance(names, dict | list):
            raise ShapeMismatch(_NEEDED)
        if selects:
            return Head("YOLO with NMS inside", 6 + extras, False, extras=extras)
        return Head("YOLOv8", 4 + len(names) + extras, True, extras=extras)

    features_first = 2 in unknown
    v8 = Head("YOLOv8", output.shape[1 if features_first else 2], features_first, extras=extras)
    v5 = replace(v8, kind="YOLOv5")
    if features_first:
        return v8 if extras else _one_box_a_cell(evidence, output, v8)
    if selects and v8.features == 6 + extras:
        return replace(v8, kind="YOLO with NMS inside")
    for head in (v5, v8):
        if evidence.labels_fit(head.classes) or head.classes.counts == (80,):
            return head
    return replace(v5, doubt="with no count of boxes and no labels to match, it may be any sequence")


def _one_box_a_cell(evidence: Evidence, output: TensorInfo, v8: Head) -> Head:
    parts, v5 = joined_parts(evidence.info, output), replace(v8, kind="YOLOv5")
    if evidence.export.get("task") == "detect" and evidence.labels_fit(v8.classes):
        return v8
    if len(parts) > 1 and (v8.features_first or parts[0][0] != 1):
        raise ShapeMismatch("an output that holds only boxes and class scores")
    if len(parts) == 1 or (not parts and evidence.labels_fit(v8.classes)):
        return v8
    if parts or evidence.labels_fit(v5.classes) or v8.features == 85:
        # Forced, it is read as YOLOv6 lays it out: a box, objectness, classes.
        layout = v8 if v8.features_first else v5
        return replace(layout, doubt="one number of each box may be an objectness, as in YOLOv6")
    if v8.features in _OTHER_HEADS:
        return replace(v8, doubt=f"its {v8.features} numbers for each box may be {_OTHER_HEADS[v8.features]}")
    return v8


def _is_three_grids(boxes: float) -> bool:
    """Whether these are the cells at strides 8, 16 and 32 of some square picture: n² × (16 + 4 + 1)."""
    return boxes >= 21 * 16 and 21 * isqrt(int(boxes) // 21) ** 2 == boxes


class Rows(NamedTuple):
    """Candidate objects, a row for each."""

    boxes: Tensor
    scores: Tensor
    classes: Tensor
    extras: Tensor


class Yolo(Decoder):
    """Decodes the boxes and scores that every YOLO head starts with. A subclass reads `extras` after them."""

    name = "yolo"
    task: Task = "detect"
    fit = "letterbox"
    one_scaling = True
    exported_as = "detect"  # The family's task, as Ultralytics' metadata names it.

    def __init__(self, evidence: Evidence, output: TensorInfo | None = None, extras: int = 0) -> None:
        output = output or evidence.only_output(_NEEDED)
        if (task := evidence.export.get("task", self.exported_as)) != self.exported_as:
            raise ShapeMismatch(f"a model exported for the task {self.exported_as!r}, not {task!r}")
        self._output, self._size = output, evidence.needed_picture().size
        self._head = head = _find_head(evidence, output, extras)
        self.classes, self.doubt = head.classes, head.doubt
        self.flaw = lost_scores(evidence.info, output)
        objectness = ", objectness" if head.kind == "YOLOv5" else ""
        self.reason = f"its output {list(output.shape)} is laid out as in {head.kind}: " + (
            "a box, a score and a class for each object"
            if head.has_nms
            else f"a box{objectness} and {head.classes.counts[0]} class scores for each anchor"
        )

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object."""
        rows = self._objects(outputs, context.threshold)
        return context.detections(rows.boxes, rows.scores, rows.classes)

    def _objects(self, outputs: Tensors, threshold: float) -> Rows:
        """Gives the best row of each object, with its box as x0, y0, x1, y1 in fractions."""
        rows = self._candidates(outputs, threshold)
        boxes = as_fractions(rows.boxes, *self._size)
        if self._head.has_nms:
            return rows._replace(boxes=boxes)
        rows = rows._replace(boxes=corners(boxes[:, :2], boxes[:, 2:]))
        kept = suppress(rows.boxes, rows.scores, rows.classes, threshold)
        return Rows(*(column[kept] for column in rows))

    def _candidates(self, outputs: Tensors, threshold: float) -> Rows:
        """Gives the rows that can reach the threshold, with their boxes as the model gives them."""
        head, stored = self._head, outputs[self._output.name][0]
        stored = stored.T if head.features_first else stored
        if stored.shape[1] != head.features:
            raise ValueError
        end = head.features - head.extras
        best = stored[:, 4:end].max(axis=1) if head.kind == "YOLOv8" else stored[:, 4]
        rows = real(stored[candidates(best, threshold, self._output)], self._output)
        if head.has_nms:
            return Rows(rows[:, :4], rows[:, 4], rows[:, 5], rows[:, end:])
        by_class = (
            rows[:, 4:end] if head.kind == "YOLOv8" else self._class_scores(rows[:, 4:5], rows[:, 5:end])
        )
        return Rows(rows[:, :4], by_class.max(axis=1), by_class.argmax(axis=1), rows[:, end:])

    def _class_scores(self, objectness: Tensor, classes: Tensor) -> Tensor:
        return objectness * classes

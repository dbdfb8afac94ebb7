import json
from itertools import permutations

import numpy as np
import pytest

from edged.core.model import DETECTION_OP
from edged.decoders.decoder import MAX_DETECTIONS
from tests.support.models import Graph, fixed_model

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # Of a YOLO model that takes 64×64.
WIDE = np.zeros((50, 100, 3), np.uint8)


def summary(prediction):
    return [
        (found.label, round(found.score, 2), [round(edge, 2) for edge in found.box])
        for found in prediction.detections
    ]


def ssd_with_operator(path, order):
    graph = Graph()
    graph.input((1, 64, 64, 3), "uint8", (1 / 128, 128))
    anchors = [[0.3, 0.6, 0.2, 0.4], [0.8, 0.2, 0.2, 0.2]]  # y, x, height, width
    inputs = [np.zeros((1, 2, 4)), [[[0, 0.1, 0.9], [0, 0.7, 0.1]]], anchors]
    outputs = [graph.tensor(()) for _ in range(4)]
    graph.custom(
        DETECTION_OP,
        [graph.constant(values) for values in inputs],
        outputs,
        max_detections=5,
        max_classes_per_detection=1,
        num_classes=2,
        nms_score_threshold=0.0,
        nms_iou_threshold=0.5,
        **dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1.0),
    )
    return graph.save(path, [outputs[index] for index in order])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)], ids=["tf1", "tf2"])
def test_ssd_outputs_are_found_in_either_order(predict, path, order):
    prediction = predict(ssd_with_operator(path, order), labels=["???", "cat", "dog"])
    assert summary(prediction) == [("dog", 0.9, [0.4, 0.2, 0.8, 0.4]), ("cat", 0.7, [0.1, 0.7, 0.3, 0.9])]


@pytest.mark.parametrize("class_id", [0, 1, 17])
@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
def test_ssd_without_the_operator_is_read_by_its_values(decode, path, order, class_id):
    outputs = [[[[0.2, 0.4, 0.6, 1.3], [0, 0, 1, 1]]], [[class_id, 0]], [[0.75, 0.99]], [1]]
    prediction = decode(path, *(outputs[index] for index in order))
    assert summary(prediction) == [(str(class_id), 0.75, [0.4, 0.2, 1, 0.6])]


def yolo_rows(version, classes, unit=1):
    """One object of the last class found twice, and a weak one."""
    objects = [(0.5, 0.5, 0.5, 0.25, 0.9), (0.51, 0.5, 0.5, 0.25, 0.8), (0.1, 0.4, 0.1, 0.1, 0.3)]
    rows = np.zeros((CELLS * 3, 5 + classes) if version == 5 else (CELLS, 4 + classes))
    for row, (*box, score) in zip(rows[7:], objects, strict=False):
        row[:4], row[-1] = np.multiply(box, unit), score
        if version == 5:
            row[4], row[-1] = 0.95, score / 0.95
    return rows


@pytest.mark.parametrize("unit", [1, 64], ids=["fractions", "pixels"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("classes", [1, 2, 79])
@pytest.mark.parametrize("version", [5, 8])
def test_yolo_finds_one_box_in_any_layout(decode, path, version, classes, transposed, unit):
    rows = yolo_rows(version, classes, unit)
    prediction = decode(path, (rows.T if transposed else rows)[None], rgb=WIDE)
    assert summary(prediction) == [(str(classes - 1), 0.9, [0.25, 0.25, 0.75, 0.75])]


@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 3), ("int8", -128)])
def test_quantized_channels_first_yolo_keeps_a_score_right_at_the_threshold(predict, path, dtype, zero_point):
    rows = yolo_rows(8, 2)
    rows[9, -1] = 0.25
    fixed_model(path, rows.T[None], takes=(1, 3, 64, 64), dtype=dtype, quantization=(1 / 128, zero_point))
    assert [round(found.score, 2) for found in predict(path, threshold=0.25).detections] == [0.9, 0.25]


@pytest.mark.parametrize("unit", [1, 64], ids=["fractions", "pixels"])
def test_yolo_with_nms_inside_takes_its_names_from_the_export(predict, path, unit):
    rows = np.zeros((1, 300, 6))
    rows[0, 0] = [*np.multiply([0.1, 0.25, 0.4, 0.5], unit), 0.8, 1]
    fixed_model(path, rows, files={"metadata.json": json.dumps({"names": {"0": "nut", "1": "bolt"}})})
    assert summary(predict(path, WIDE)) == [("bolt", 0.8, [0.1, 0, 0.4, 0.5])]


def test_a_flood_of_boxes_is_cut_to_the_best(decode, path):
    random = np.random.default_rng(1)
    rows = np.hstack([random.random((8400, 2)), np.full((8400, 2), 0.001), random.random((8400, 1))])
    prediction = decode(path, rows.T[None], takes=(1, 640, 640, 3), threshold=0)
    assert [found.score for found in prediction.detections] == pytest.approx(
        sorted(rows[:, 4], reverse=True)[:MAX_DETECTIONS]
    )


def test_boxes_that_are_not_numbers_or_lie_on_the_padding_are_dropped(decode, path):
    rows = np.zeros((CELLS, 5))
    rows[:3] = [[np.nan, 0.5, 0.1, 0.1, 0.9], [0.5, 0.5, 0.1, 0.1, np.nan], [0.5, 0.1, 0.1, 0.1, 0.9]]
    assert decode(path, rows.T[None], rgb=WIDE).detections == ()


def test_fomo_joins_neighbouring_cells_of_one_class(predict, path):
    cells = np.tile([0.98, 0.01, 0.01], (1, 8, 8, 1))
    cells[0, 2, 2], cells[0, 2, 3], cells[0, 2, 4] = [0.1, 0.8, 0.1], [0.2, 0.7, 0.1], [0.2, 0.2, 0.6]
    prediction = predict(fixed_model(path, np.log(cells), last="SOFTMAX"), labels=["nut", "bolt"])
    assert [(found.label, found.box) for found in prediction.detections] == [
        ("nut", (2 / 8, 2 / 8, 4 / 8, 3 / 8)),
        ("bolt", (4 / 8, 2 / 8, 5 / 8, 3 / 8)),
    ]


def test_movenet_multipose_gives_each_person_in_the_frame(decode, path):
    people = np.zeros((1, 6, 56))
    people[0, 3] = [*[0.5, 0.2, 0.9] * 17, 0.25, 0.1, 0.5, 0.3, 0.8]
    prediction = decode(path, people, rgb=WIDE)
    assert summary(prediction) == [("person", 0.8, [0.1, 0, 0.3, 0.5])]
    assert prediction.detections[0].keypoints["right_ankle"] == pytest.approx((0.2, 0.5, 0.9))


def test_movenet_finds_nobody_in_an_empty_room(decode, path):
    assert decode(path, np.full((1, 1, 17, 3), 0.1)).detections == ()

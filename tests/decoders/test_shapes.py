"""YOLO heads that give more than a box: keypoints, outlines and oriented boxes."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from edged.core.errors import ModelError
from edged.core.frame import Picture
from edged.core.payloads import result_json
from edged.decoders.yolo_segment import MAX_OUTLINE_POINTS
from edged.scene.scene import Scene
from tests.decoders.recipes import decoded, recipe_of, summary
from tests.support import needs
from tests.support.models import Graph, fixed_model, outline_model

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # Of a YOLO model that takes 64×64.
WIDE = np.zeros((50, 100, 3), np.uint8)
NAMES = {"0": "nut", "1": "bolt"}


def columns(*objects, cells=CELLS):
    output = np.zeros((1, len(objects[0]), cells))
    output[0, :, 3 : 3 + len(objects)] = np.transpose(objects)
    return output


def selected(*objects):
    return columns(*objects, cells=300).transpose(0, 2, 1)


@pytest.mark.parametrize("unit", [1, 64], ids=["fractions", "pixels"])
@pytest.mark.parametrize("numbers", [2, 3])
def test_each_pose_keeps_its_own_keypoints(decode, path, numbers, unit):
    def points(x):
        return [*[x * unit, 0.375 * unit, 0.7][:numbers], *[x * unit, 0.625 * unit, 0.1][:numbers]]

    output = columns(
        [0.2, 0.5, 0.2, 0.25, 0.6, 0, *points(0.2)],
        [0.71, 0.5, 0.2, 0.25, 0, 0.7, *points(0.9)],  # A weaker box of the next.
        [0.7, 0.5, 0.2, 0.25, 0, 0.9, *points(0.7)],
    )
    export = {"task": "pose", "names": NAMES, "kpt_shape": [2, numbers], "kpt_names": {"1": ["head", "tip"]}}
    prediction = decode(path, output, rgb=WIDE, export=export)
    assert summary(prediction) == [
        ("bolt", 0.9, [0.6, 0.25, 0.8, 0.75]),
        ("nut", 0.6, [0.1, 0.25, 0.3, 0.75]),
    ]
    bolt, nut = result_json(prediction, "model", None)["poses"]
    sure, hidden = (0.7, 0.1) if numbers == 3 else (1, 1)
    assert bolt["keypoints"] == {"head": [0.7, 0.25, sure], "tip": [0.7, 0.75, hidden]}
    assert nut["keypoints"] == {"0": [0.2, 0.25, sure], "1": [0.2, 0.75, hidden]}


def test_pose_with_nms_inside_needs_no_metadata(decode, path):
    (found,) = decode(path, selected([16, 8, 48, 56, 0.8, 0, *[32, 16, 0.9] * 17])).detections
    assert (found.label, found.box) == ("person", (0.25, 0.125, 0.75, 0.875))
    assert found.keypoints["left_ankle"] == pytest.approx((0.5, 0.25, 0.9))


@pytest.mark.parametrize(("count", "numbers"), [(21, 3), (4, 3), (12, 3), (6, 2), (4, 2)])
def test_count_of_keypoints_is_read_from_the_graph(path, count, numbers):
    graph = Graph()
    source = graph.input((1, 64, 64, 3))
    box, scores = (graph.apply(step, [source], (1, n, CELLS)) for step, n in (("MUL", 4), ("LOGISTIC", 2)))
    points = graph.apply("MUL", [source], (1, count, 2, CELLS))
    if numbers == 3:
        sure = graph.apply("LOGISTIC", [source], (1, count, 1, CELLS))
        points = graph.apply("CONCATENATION", [points, sure], (1, count, 3, CELLS), axis=2)
    points = graph.apply("RESHAPE", [points], (1, count * numbers, CELLS))
    output = columns([0.5, 0.5, 0.2, 0.2, 0.1, 0.9, *[0.5] * count * numbers])
    graph.save(path, [graph.apply("CONCATENATION", [box, scores, points], output.shape, axis=1)])
    (found,) = decoded(path, output).detections
    assert (found.class_id, len(found.keypoints)) == (1, count)


def test_only_a_decoder_that_fits_is_suggested_or_accepted(path):
    real = needs.shared("data/models/yolov8n_pose_int8.tflite")
    assert "decoder: yolo`" not in str(recipe_of(real).reasons)
    with pytest.raises(ModelError, match="only boxes and class scores"):
        recipe_of(real, decoder="yolo")
    # With no graph to see, 56 numbers are a pose or 52 classes, and the labels decide.
    outline_model(path, (1, 640, 640, 3), [(1, 56, 8400)])
    assert [reason.split(",")[0] for reason in recipe_of(path).reasons[1:-1]] == ["not yolo_pose", "not yolo"]
    assert recipe_of(path, labels=["person"]).decoder == "yolo_pose"
    assert recipe_of(path, labels=[f"card {number}" for number in range(52)]).decoder == "yolo"


def prototypes():
    """The first is a square from 0.25 to 0.5, and the second is everywhere."""
    masks = np.zeros((1, 16, 16, 32))
    masks[..., 0], masks[..., 1] = -1, 1
    masks[0, 4:8, 4:8, 0] = 1
    return masks


def extent(outline):
    return [*np.min(outline, axis=0), *np.max(outline, axis=0)]


@pytest.mark.parametrize("masks_first", [False, True])
@pytest.mark.parametrize("layout", ["v8", "v5", "with NMS"])
def test_outline_follows_the_mask_and_stops_at_the_box(decode, path, layout, masks_first):
    square, everywhere, nowhere = np.eye(32)[0], np.eye(32)[1], -np.eye(32)[1]
    objects = [
        ([0.4, 0.45, 0.6, 0.4], 0.9, square),
        ([0.8, 0.5, 0.2, 0.3], 0.8, everywhere),
        ([0.1, 0.6, 0.1, 0.1], 0.7, nowhere),
    ]
    if layout == "v8":
        output = columns(*([*box, score, *mix] for box, score, mix in objects))
    elif layout == "v5":
        output = columns(*([*box, score, 1, *mix] for box, score, mix in objects), cells=3 * CELLS).swapaxes(
            1, 2
        )
    else:
        output = selected(
            *(
                [x - w / 2, y - h / 2, x + w / 2, y + h / 2, score, 0, *mix]
                for (x, y, w, h), score, mix in objects
            )
        )
    masks = np.moveaxis(prototypes(), 3, 1) if masks_first else prototypes()
    first, second, third = decode(path, masks, output, rgb=WIDE).detections
    assert extent(first.outline) == pytest.approx([0.25, 0, 0.5, 0.5], abs=0.02)
    assert extent(second.outline) == pytest.approx(second.box, abs=0.02)
    assert third.outline == ()


@given(st.integers(0, 2**32 - 1), st.floats(0.001, 1.5))
def test_any_mask_gives_a_bounded_outline_inside_its_box(tmp_path_factory, seed, side):
    random = np.random.default_rng(seed)
    output = columns([*random.random(2), side, side, 0.9, *random.normal(size=32)])
    masks = random.normal(size=(1, 16, 16, 32))
    path = outline_model(
        tmp_path_factory.getbasetemp() / "masks.tflite", (1, 64, 64, 3), [output.shape, masks.shape]
    )
    (found,) = decoded(path, output, masks).detections
    x0, y0, x1, y1 = found.box
    assert len(found.outline) <= MAX_OUTLINE_POINTS
    assert all(x0 <= x <= x1 and y0 <= y <= y1 for x, y in found.outline)


def test_real_outlines_match_the_masks_worked_out_at_full_size(load):
    model = load(needs.shared("data/models/yolov8n_seg_256_int8.tflite"))
    rgb = cv2.resize(cv2.imread(str(needs.shared("data/images/bus.jpg")))[..., ::-1], (256, 256))
    prepared = model.prepare(Picture((rgb,)))
    rows, masks = (each[0] for each in model.invoke(prepared).values())
    people = [found for found in model.predict(Picture((rgb,)), 0.5).detections if found.label == "person"]
    assert len(people) >= 2
    for found in people[:2]:
        x0, y0, x1, y1 = box = np.array(found.box)
        away = np.abs(rows[:4].T - [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]).sum(axis=1)
        whole = cv2.resize(masks @ rows[84:, np.argmin(away + np.abs(rows[4] - found.score))], (256, 256)) > 0
        expected, (left, top, right, bottom) = np.zeros_like(whole), (box * 256).round().astype(int)
        expected[top:bottom, left:right] = whole[top:bottom, left:right]
        drawn = cv2.fillPoly(np.zeros((256, 256), np.uint8), [np.int32(np.array(found.outline) * 256)], 1) > 0
        assert (drawn & expected).sum() / (drawn | expected).sum() > 0.85


@pytest.mark.parametrize("with_nms", [False, True])
def test_oriented_box_is_turned_in_pixels_on_an_input_that_is_not_square(decode, path, with_nms):
    angle = np.arctan2(3, 4)  # Half of 50 pixels along it is (20, 15), and half of 10 across it is (-3, 4).
    if with_nms:
        output = selected([64, 32, 50, 10, 0.9, 1, angle])
    else:
        output = columns([0.5, 0.5, 50 / 128, 10 / 64, 0, 0.9, angle], cells=2 * CELLS)
    export = {"task": "obb", "names": NAMES}
    prediction = decode(path, output, takes=(1, 64, 128, 3), rgb=WIDE, export=export)
    (found,) = result_json(prediction, "model", None)["detections"]
    assert found["label"] == "bolt"
    assert (np.array(found["outline"]) * (128, 64)).round().tolist() == [
        [47, 13],
        [87, 43],
        [81, 51],
        [41, 21],
    ]
    assert (np.array(found["box"]) * (128, 64, 128, 64)).round().tolist() == [41, 13, 87, 51]


def test_oriented_boxes_that_cross_are_two_objects_and_keep_corners_past_the_edge(decode, path):
    turns = [(0.9, np.pi / 4), (0.8, np.pi / 4 + 0.02), (0.7, -np.pi / 4)]
    output = columns(*([0.9, 0.5, 0.6, 0.1, score, 0, angle] for score, angle in turns))
    found = decode(path, output, export={"task": "obb", "names": NAMES}).detections
    assert [round(each.score, 2) for each in found] == [0.9, 0.7]
    assert found[0].box[2] == 1 and extent(found[0].outline)[2] == pytest.approx(0.9 + 0.35 / 2**0.5)


@pytest.mark.parametrize(
    ("task", "extras", "expected"),
    [
        ("pose", [0.5, 0.25, 0.9], [0.75, 0.3, 0.75, 0.3]),
        ("obb", [np.pi / 2], [0.7, 0.3, 0.8, 0.5]),
        ("segment", np.eye(32)[0], [0.625, 0.375, 0.75, 0.4]),
    ],
)
def test_shape_found_in_a_zoomed_region_stays_with_its_track(load, path, task, extras, expected):
    export = {"task": task, "names": {"0": "nut"}, "kpt_shape": [1, 3]}
    outputs = [columns([0.5, 0.5, 0.5, 0.2, 0.9, *extras]), *[prototypes()] * (task == "segment")]
    if task == "segment":
        outputs[1][0, 4:8, 4:8, 0], outputs[1][0, 7:8, 4:8, 0] = -1, 1
    model = load(fixed_model(path, *outputs, files={"metadata.json": json.dumps(export)}))
    region, scene = (0.5, 0.2, 1, 0.6), Scene("door", CameraConfig(source="0", merge={"part": ["nut"]}))
    prepared = model.prepare(Picture((np.zeros((500, 400, 3), np.uint8),)), region)
    prediction = model.finish(prepared, model.submit(prepared).result(), 0.5)
    for step in range(8):
        tracked, _ = scene.update(prediction, step / 5, 0.0, [region])
    (found,) = tracked.detections
    assert (found.label, found.track) == ("part", 1)
    points = found.outline or [found.keypoints["0"][:2]]
    assert extent(points) == pytest.approx(expected, abs=0.01)

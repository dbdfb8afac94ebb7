import json

import numpy as np

from edged.core.events import Event
from edged.core.frame import Frame, Picture
from edged.core.payloads import dumps, event_json, report_json, result_json, tensor_json
from edged.core.prediction import ClassScore, Detection, Prediction, Segment
from edged.core.report import Report

MOMENT, MOMENT_TEXT = 86400.125, "1970-01-02T00:00:00.125Z"


def sent(payload):
    return json.loads(dumps(payload))


def test_a_result_has_the_documented_keys_rounded_and_the_upright_size():
    picture = Picture((np.zeros((720, 1280, 3), np.uint8),), rotate=90)
    found = Detection("café", 0, np.float32(0.71), (0.123456, 0, 0.5, 1), track=3)
    prediction = Prediction("detect", (found,), inference_ms=30.8123)
    report = Report("door", "ssd", Frame(812, 54.1304, MOMENT, 0, lambda: picture), prediction)
    assert sent(report_json(report)) == {
        "camera": "door",
        "model": "ssd",
        "task": "detect",
        "frame": 812,
        "time": MOMENT_TEXT,
        "position_s": 54.13,
        "size": [720, 1280],
        "inference_ms": 30.81,
        "detections": [{"label": "café", "class": 0, "score": 0.71, "box": [0.1235, 0, 0.5, 1], "track": 3}],
    }


def test_each_task_has_its_own_key():
    def result(task, **fields):
        return sent(result_json(Prediction(task, **fields), "model", None))

    pose = Detection("person", 0, 0.5, (0, 0, 1, 1), {"nose": (0.11111, 0.2, float("nan"))})
    assert result("pose", detections=(pose,))["poses"][0]["keypoints"] == {"nose": [0.1111, 0.2, None]}
    assert result("classify", classes=(ClassScore("a", 1, 1),))["classes"] == [
        {"label": "a", "class": 1, "score": 1}
    ]
    assert result("segment", segments=(Segment("a", 1, 1),))["segments"] == [
        {"label": "a", "class": 1, "share": 1}
    ]
    assert result("image", image=np.zeros((2, 3, 3), np.uint8))["image"] == {"size": [3, 2]}
    assert result("raw", tensors={"y": np.array([[1, 2]])})["tensors"] == {"y": [[1, 2]]}


def test_tensors_become_strict_json():
    assert sent(tensor_json(np.array([[1, np.nan], [np.inf, 2]], np.float32))) == [[1, None], [None, 2]]
    assert sent(tensor_json(np.array(np.nan))) is None
    assert sent(tensor_json(np.array([b"a", b"\xff"]))) == ["a", "\ufffd"]


def test_an_event_has_only_the_fields_of_its_type():
    left = Event("left", "door", MOMENT, 19.0004, "cat", 0.74, 3, (0, 0, 1, 1), duration_s=0.0, reason="gone")
    assert sent(event_json(left, "x", "porch", 41)) == {
        "id": "x",
        "device": "porch",
        "seq": 41,
        "type": "left",
        "camera": "door",
        "time": MOMENT_TEXT,
        "position_s": 19,
        "label": "cat",
        "score": 0.74,
        "track": 3,
        "box": [0, 0, 1, 1],
        "duration_s": 0,
        "reason": "gone",
    }
    first_label = sent(event_json(Event("changed", "door", MOMENT, 0, "open", 1), "x", "porch", 1))
    assert first_label["previous"] is None and "track" not in first_label

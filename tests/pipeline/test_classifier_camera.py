"""A camera with a real classifier: its `merge` and `ignore`, and when it loses its label."""

import numpy as np
import pytest

from tests.pipeline.rig import Rig
from tests.support.models import Graph, fixed_model

BREEDS = [f"breed {number}" for number in range(12)]


def classes(model, rgb, **settings):
    report = Rig(model, **settings).show(rgb)
    return [(entry.label, round(entry.score, 2)) for entry in report.prediction.classes]


@pytest.mark.parametrize("objects", [None, ["dog"]])
def test_merge_adds_up_every_class_and_not_only_the_best_five(load, tmp_path, objects):
    path = fixed_model(tmp_path / "model.tflite", np.log([[0.04, *[0.08] * 12]]), last="SOFTMAX")
    model = load(path, labels=["cat", *BREEDS])
    found = classes(model, np.zeros((64, 64, 3), np.uint8), merge={"dog": BREEDS}, objects=objects)
    assert found == [("dog", 0.96)]


def test_ignore_hides_an_area_from_a_classifier(load, tmp_path):
    graph = Graph()
    colour = graph.apply("MEAN", [graph.input((1, 32, 32, 3)), graph.constant([1, 2], "int32")], (1, 3))
    path = graph.save(tmp_path / "model.tflite", [graph.apply("SOFTMAX", [colour], (1, 3))])
    model = load(path, labels=["red", "green", "blue"])
    rgb = np.zeros((60, 100, 3), np.uint8)
    rgb[:, :70, 0], rgb[:, 70:, 2] = 255, 255
    assert classes(model, rgb)[0][0] == "red"
    assert classes(model, rgb, ignore=[[[0, 0], [0.7, 0], [0.7, 1], [0, 1]]])[0][0] == "blue"

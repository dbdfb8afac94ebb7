"""A label is a claim about now. A camera's classifier and a zone's follow the same rule."""

import numpy as np
import pytest

from edged.core.errors import EdgedError, ModelUnavailable
from edged.core.events import published
from edged.events.tally import Tally
from tests.pipeline.rig import Rig
from tests.support.models import Graph

ALL = [[0, 0], [1, 0], [1, 1], [0, 1]]
TEXTURES = np.random.default_rng(0).integers(0, 45, (3, 9, 16, 1)).repeat(10, 1).repeat(10, 2)
COLOURS = np.reshape([(170, 50, 50), (75, 180, 75), (210, 210, 210)], (3, 1, 1, 3))
RED, GREEN, GRAY = (TEXTURES + COLOURS).astype(np.uint8)
NIGHT = np.full_like(RED, (2, 22, 2))  # The classifier is sure that this is green.


@pytest.fixture
def colours(load, tmp_path):
    """Loads a classifier that names the strongest colour, and is unsure of gray."""
    graph = Graph()
    mean = graph.apply("MEAN", [graph.input((1, 32, 32, 3)), graph.constant([1, 2], "int32")], (1, 3))
    sharpened = graph.apply("MUL", [mean, graph.constant([30.0], "float32")], (1, 3))
    path = graph.save(tmp_path / "model.tflite", [graph.apply("SOFTMAX", [sharpened], (1, 3))])
    return lambda labels=("red", "green", "blue"): load(path, labels=list(labels))


class Door(Rig):
    def __init__(self, model, zone, tally=None, **keys):
        self.zone = zone
        keys |= {"model": "m", "zones": {zone: {"points": ALL, "classify": "m"}} if zone else {}}
        super().__init__(model, tally, **keys)

    @property
    def label(self):
        return self.state["zone_labels"][self.zone] if self.zone else self.state["label"]

    @property
    def changes(self):
        return [(event.previous, event.label) for event in published(self.told)]

    def hold(self, rgb, seconds=5):
        """Shows the picture, and gives the label at the end."""
        for _ in range(seconds * 5):
            self.show(rgb)
        return self.label


@pytest.fixture(params=[None, "garage"], ids=["camera", "zone"])
def door(request, colours):
    door = Door(colours(), request.param)
    assert door.hold(RED, 10) == "red"
    return door


def test_the_classifier_would_be_wrong_in_the_dark(colours):
    top = Rig(colours()).show(NIGHT).prediction.classes[0]
    assert top.label == "green" and top.score > 0.8


@pytest.mark.parametrize("dark_s", [5, 60])
def test_with_the_light_off_there_is_no_label_and_no_change(door, dark_s):
    assert [door.hold(NIGHT, dark_s), door.hold(RED, 45)] == [None, "red"]
    assert door.changes == [(None, "red")]


def test_under_the_threshold_there_is_no_label_and_a_change_names_the_last_one(door):
    assert [door.hold(rgb) for rgb in (GRAY, RED, GRAY, GREEN)] == [None, "red", None, "green"]
    assert door.changes == [(None, "red"), ("red", "green")]


@pytest.mark.parametrize(("zone", "keys"), [(None, {}), (None, {"objects": ["red"]}), ("garage", {})])
def test_the_class_unknown_is_no_label(colours, zone, keys):
    door = Door(colours(["red", "unknown", "blue"]), zone, **keys)
    assert [door.hold(rgb) for rgb in (RED, GREEN, RED)] == ["red", None, "red"]
    assert door.changes == [(None, "red")]


def test_a_new_model_must_give_the_label_again(door, colours):
    door.camera.configure(door.camera.config.model_copy(update={"fps": 6}), {"m": door.camera.model})
    assert door.label == "red"
    door.camera.configure(door.camera.config, {"m": colours()})
    assert door.label is None


def test_a_camera_that_is_lost_has_no_label_and_gets_it_back_without_a_change(door):
    door.feed.reader.last_frame = None
    door.camera.tick(is_busy=False)
    assert [door.label, door.hold(RED), door.changes] == [None, "red", [(None, "red")]]


def test_a_camera_that_is_paused_has_no_label(door):
    door.camera.pause("paused")
    assert door.label is None


def test_a_model_that_fails_gives_no_label(door, monkeypatch):
    def fail(*_):
        raise ModelUnavailable("it is gone")

    with monkeypatch.context() as failing:
        failing.setattr(door.camera.model, "submit", fail)
        assert door.hold(GREEN, 6) is None
    assert [door.hold(RED), door.changes] == ["red", [(None, "red")]]


def test_after_a_restart_the_label_is_unknown_until_it_is_seen_again(door):
    again = Door(door.camera.model, door.zone, Tally.from_json(door.tally.to_json()))
    assert [again.label, again.hold(RED), again.changes] == [None, "red", []]


def test_a_display_that_lights_its_own_zone_is_read_in_the_dark(colours):
    picture = np.zeros_like(RED)
    picture[27:54, 48:96] = RED[27:54, 48:96]
    zone = {"points": [[0.3, 0.3], [0.6, 0.3], [0.6, 0.6], [0.3, 0.6]], "classify": "m"}
    rig = Rig(colours(), model="m", zones={"lamp": zone})
    for _ in range(5 * 90):
        rig.show(picture)
    assert (rig.state["zone_labels"], rig.camera.coverage.status.reason) == ({"lamp": "red"}, None)


@pytest.mark.parametrize("settle_s", [0, 2])
def test_zones_that_change_together_are_published_together(colours, settle_s):
    corners = [[[x / 5, 0], [(x + 1) / 5, 0], [(x + 1) / 5, 1], [x / 5, 1]] for x in range(5)]
    zones = {
        f"d{x}": {"points": each, "classify": "m", "settle_s": settle_s} for x, each in enumerate(corners)
    }
    rig, readings = Rig(colours(), model="m", zones=zones), []
    after = np.concatenate([RED[:, :64], GREEN[:, 64:]], axis=1)
    for picture in [RED] * 50 + [after] * 50:
        rig.show(picture)
        readings.append("".join((label or "?")[0] for label in rig.state["zone_labels"].values()))
    assert list(dict.fromkeys(readings)) == ["?????", "rrrrr", "rrggg"]
    assert [len(published(report.events)) for report in rig.reports if report.events] == [5, 3]


def test_a_zone_that_never_settles_holds_up_the_others_only_briefly(colours):
    halves = {"left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]], "right": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}
    rig = Rig(colours(), model="m", zones={k: {"points": v, "classify": "m"} for k, v in halves.items()})
    for index in range(5 * 9):
        rig.show(np.concatenate([RED[:, :80], (RED, GREEN)[index // 3 % 2][:, 80:]], axis=1))
    assert rig.state["zone_labels"] == {"left": "red", "right": None}


@pytest.mark.parametrize("dark_s", [0, 40])
def test_infer_gives_an_error_in_the_dark(colours, dark_s):
    rig, replies = Rig(colours(), fps="on_command"), []
    for picture in [RED] * 50 + [NIGHT] * 5 * dark_s:
        rig.show(picture)
    try:
        rig.camera.infer(replies.append)
    except EdgedError as error:
        replies.append(error)
    rig.show(NIGHT)
    assert [str(reply).partition(";")[0] for reply in replies] == ["door is not watching: dark"]

"""`unseen`: things cross a line, and the model has no box on them."""

from functools import partial

import cv2
import numpy as np
import pytest

from edged.config.camera import CameraConfig
from edged.core.frame import Picture
from edged.imaging.motion import thumbnail
from edged.pipeline.replay import replay
from edged.pipeline.unseen import UnseenCheck
from edged.scene.appearance import Appearance
from scripts.conveyor.scene import MODEL, Conveyor
from scripts.scoring.clips import model_config
from tests.pipeline.rig import Rig
from tests.pipeline.test_replayed_view import config_for
from tests.support import needs
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.history import event

UPRIGHT, LEVEL = {"points": [[0.5, 0], [0.5, 1]]}, {"points": [[0, 0.5], [1, 0.5]]}
THREE_LINES = {"upright": UPRIGHT, "level": LEVEL, "slanting": {"points": [[0, 0], [1, 1]]}}
MIDDLE = [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]
PASSING_S = 11  # Five things, one every 2.2 s.


class Parcels(Conveyor):
    """Parcels, which the conveyor's model does not know, slide over the still belt. Then its parts come."""

    def __init__(self, parts_s=8):
        super().__init__(seconds=parts_s, fps=5)
        self.seconds += PASSING_S

    def picture(self, t):
        picture = super().picture(max(0, t - PASSING_S))
        if t < PASSING_S and (left := round(t % 2.2 / 1.2 * 360) + 60) < 450:
            self.paint(picture, left)
        return picture

    def paint(self, picture, left):
        grays = np.random.default_rng(1).integers(0, 150, (5, 4, 1)).astype(np.uint8)
        picture[100:260, left : left + 128] = grays.repeat(32, 0).repeat(32, 1) * np.uint8([0, 1, 0])


class Headlights(Parcels):
    def paint(self, picture, left):
        beam = cv2.circle(np.ones((90, 160), np.float32), (left // 4 + 16, 45), 30, 1.7, -1)
        gain = cv2.resize(cv2.GaussianBlur(beam, (0, 0), 4), self.size)
        picture[:] = cv2.convertScaleAbs(picture * gain[..., None])


def reasons(rig, scene):
    """Each reason that the camera gives in turn."""
    found = [None]
    for index in range(round(5 * scene.seconds)):
        rig.show(scene.picture(index / 5))
        if (reason := rig.camera.coverage.status.reason) != found[-1]:
            found.append(reason)
    return found[1:]


def test_it_is_raised_by_unknown_things_and_cleared_once_the_model_sees(load):
    rig = Rig(load(MODEL), lines={"middle": UPRIGHT}, anchor="center")
    assert reasons(rig, Parcels(parts_s=14)) == ["unseen", None]
    assert rig.camera.coverage.watched_s < 25 - 4


def test_it_outlasts_a_pause_and_not_another_model(load):
    rig, scene = Rig(load(MODEL), lines={"middle": UPRIGHT}), Parcels()
    scene.seconds = PASSING_S
    assert reasons(rig, scene) == ["unseen"]
    rig.camera._interrupt("offline")
    rig.show(scene.picture(PASSING_S))
    assert "Teach view" in rig.camera.problem and "`edged teach data.yaml`" in rig.camera.problem
    rig.camera.configure(rig.camera.config, {"": load(MODEL)})
    rig.camera.tick(is_busy=False)
    assert rig.camera.problem is None


@pytest.mark.parametrize(
    ("edit", "stays"),
    [
        ({"zones": {"mat": {"points": MIDDLE}}, "lines": {"renamed": UPRIGHT}}, True),
        ({"lines": {"middle": LEVEL}}, False),
        ({"ignore": [MIDDLE]}, False),
        ({"threshold": 0.2}, False),
    ],
)
def test_only_an_edit_that_bears_on_it_ends_it(load, edit, stays):
    rig = Rig(model := load(MODEL), **(keys := {"source": "0", "lines": {"middle": UPRIGHT}}))
    rig.camera.unseen.carry_over()
    rig.camera.configure(CameraConfig.model_validate(keys | edit), {"": model})
    rig.show(Parcels().picture(0))
    assert rig.camera.coverage.status.reason == ("unseen" if stays else None)


def test_one_of_an_earlier_run_ends_once_the_model_sees_or_after_six_hours(load):
    rig = Rig(load(MODEL), lines={"middle": UPRIGHT}, anchor="center")
    rig.camera.unseen.carry_over()
    assert reasons(rig, Conveyor(seconds=14, fps=5)) == ["unseen", None]
    (check := UnseenCheck(rig.camera.config)).carry_over()
    assert [check.advance(hours * 3600) or check.is_raised for hours in (5.9, 6.1)] == [True, False]


@pytest.mark.parametrize(
    ("scene", "keys"),
    [
        (Parcels, {"ignore": [MIDDLE]}),
        (Parcels, {"mask": [MIDDLE]}),
        (Parcels, {"region": [0, 0, 0.4, 1]}),
        (Parcels, {"lines": {"short": {"points": [[0.5, 0], [0.5, 0.15]]}}}),
        (Parcels, {"lines": {"along": LEVEL}}),
        (Parcels, {"lines": {}}),
        (Headlights, {}),
    ],
)
def test_light_and_what_crosses_no_watched_line_raise_nothing(load, scene, keys):
    (scene := scene()).seconds = PASSING_S
    assert reasons(Rig(load(MODEL), **{"lines": {"middle": UPRIGHT}} | keys), scene) == []


def test_things_that_the_model_sees_and_the_camera_does_not_want_raise_nothing(load):
    scene, rig = Conveyor(seconds=20), Rig(load(MODEL), lines={"middle": UPRIGHT}, min_size=0.5)
    assert reasons(rig, scene) == [] and len(scene.parts) > 8 and not rig.told


@pytest.mark.parametrize(("counted", "is_raised"), [(range(0, 16, 2), False), (range(0, 16, 8), True)])
def test_the_door_that_closes_behind_each_who_is_counted_does_not_keep_it_raised(counted, is_raised):
    check, scene = UnseenCheck(CameraConfig(source="0", lines={"middle": UPRIGHT})), Parcels()
    pictures = [Picture((scene.picture(step / 5),)) for step in range(11)]
    looks = [Appearance(picture, partial(thumbnail, picture)) for picture in pictures]
    for index in range(21 * len(looks)):
        passage, step = divmod(index, len(looks))
        events = [event(0, "crossed")] * (passage - 5 in counted and step == 5)
        check.advance(index / 5)
        check.observe(index / 5, looks[step], (), (), events)
        assert check.is_raised or passage != 5
    assert check.is_raised == is_raised


def test_a_still_picture_costs_no_flow(load, monkeypatch):
    rig, picture = Rig(load(MODEL), lines=THREE_LINES, motion=False), Parcels().picture(0.5)
    monkeypatch.setattr(rig.camera.unseen, "_follow", lambda *_: pytest.fail("flow was computed"))
    assert all(rig.show(picture) for _ in range(5))


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["scenes/wind", "homes/snow", "homes/hall-light"])
def test_weather_and_a_lamp_raise_nothing_even_with_a_model_that_knows_nothing_there(load, clip):
    config = CameraConfig(source="0", lines=THREE_LINES, motion=False, threshold=0.99)
    steps = replay("c", config, load(MODEL), needs.shared(f"data/{clip}.mp4"))
    assert "unseen" not in {step.coverage.reason for step in steps}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "line", "is_blind"),
    [("homes/bus-door", LEVEL, True), ("homes/ir-fox", UPRIGHT, False), ("scenes/tiny-road", LEVEL, False)],
)
def test_replay_says_where_yolox_is_blind(tmp_path, clip, line, is_blind):
    (video := tmp_path / "clip.mp4").symlink_to(needs.shared(f"data/{clip}.mp4"))
    keys = {"merge": {"animal": ["cat", "dog", "bird", "sheep"]}, "objects": ["person", "animal"]}
    path, yolox = config_for(video, lines={"door": line}, **keys), model_config("yolox")
    path.write_text(path.read_text().replace(str(MODEL), f"{yolox.path}\n    labels: {yolox.labels}"))
    words = run("replay", "-c", path, video).stdout
    assert "frames inferred" in words
    assert ("not watching: unseen" in words) == ("edged teach data.yaml" in words) == is_blind


@pytest.mark.slow
def test_the_daemon_makes_it_a_problem_until_the_model_sees(tmp_path, broker):
    heard = broker.subscribe()
    with Daemon(
        tmp_path, conveyor_config(broker, Parcels(parts_s=14).write(tmp_path / "belt.mp4"))
    ) as daemon:
        assert heard.wait("belt/coverage", lambda told: told["reason"] == "unseen")["watching"] is False
        assert "edged teach data.yaml" in problems(daemon.health())["cameras.belt"]
        daemon.health(lambda health: health["cameras"]["belt"]["watching"] and not health["problems"])


@pytest.mark.slow
def test_it_outlasts_a_restart_until_a_line_is_moved(tmp_path, broker):
    def reason(daemon):
        """Its first verdict."""
        health = daemon.health(lambda health: health["cameras"]["belt"]["reason"] in (None, "unseen"))
        return health["cameras"]["belt"]["reason"]

    blind, still, video = Parcels(), Parcels(), tmp_path / "belt.mp4"
    blind.seconds, still.paint, still.seconds = PASSING_S, lambda *_: None, PASSING_S
    with Daemon(tmp_path, conveyor_config(broker, blind.write(video))) as daemon:
        daemon.health(lambda health: health["cameras"]["belt"]["reason"] == "unseen")
        assert daemon.stop() == 0
        still.write(video)
        daemon.start()
        assert reason(daemon) == "unseen"
        assert daemon.health()["cameras"]["belt"]["watched_s"] == 0
        daemon.kill()
        daemon.write(conveyor_config(broker, video, lines={"middle": LEVEL}))
        daemon.start()
        assert reason(daemon) is None

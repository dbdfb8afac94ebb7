"""A camera whose model or output fails, and one that is replayed as on a slow board."""

import pytest

from edged.config.camera import CameraConfig
from edged.core.errors import ModelUnavailable
from edged.pipeline.replay import replay
from scripts.conveyor.scene import MODEL, Conveyor, Part
from tests.pipeline.rig import Rig


def refuse(*_):
    raise ModelUnavailable("it is gone")


def test_a_camera_that_waits_for_the_disk_says_so(load, clip):
    rig, found = Rig(load(MODEL)), []
    for rig.full in (False, True, False):
        found.append((bool(rig.show(clip.scene.picture(0))), "disk" in (rig.camera.problem or "")))
    assert found == [(True, False), (False, True), (True, False)]


def test_after_a_submit_that_fails_the_next_frame_is_inferred_although_nothing_moves(load, clip, monkeypatch):
    rig = Rig(model := load(MODEL))
    with monkeypatch.context() as failing:
        failing.setattr(model, "submit", refuse)
        rig.show(clip.scene.picture(0))
    for _ in range(2):
        rig.show(clip.scene.picture(0))
    assert [report.frame.index for report in rig.reports] == [1]


@pytest.mark.parametrize(
    "hiding",
    [{"objects": ["bolt"]}, {"region": [0, 0, 0.3, 1]}, {"mask": [[[0.4, 0], [0.6, 0], [0.6, 1], [0.4, 1]]]}],
    ids=lambda keys: next(iter(keys)),
)
def test_a_part_that_has_long_stood_there_is_no_arrival_once_an_edit_lets_it_count(load, hiding):
    belt = Conveyor(seconds=8, fps=5)
    belt.parts = [Part(0, "nut", 0, 0.36, 0.046, 0)]
    rig, picture = Rig(model := load(MODEL), **hiding), belt.picture(0)
    for _ in range(5 * 65):
        rig.show(picture)
    rig.camera.configure(CameraConfig(source="0"), {"": model})
    for _ in range(5 * 3):
        rig.show(picture)
    assert [(event.type, event.label, event.already_there) for event in rig.told] == [
        ("appeared", "nut", True)
    ]


def test_a_frame_that_fails_ends_a_replay(load, clip, monkeypatch):
    monkeypatch.setattr(model := load(MODEL), "finish", refuse)
    with pytest.raises(ModelUnavailable):
        list(replay("belt", CameraConfig(source="0"), model, clip.path))


@pytest.mark.parametrize(
    "keys",
    [{}, {"eco": True}, {"fps": "max", "motion": False, "zoom": False}, {"fps": "on_command"}],
    ids=str,
)
def test_a_replay_infers_no_more_than_the_board_could(load, clip, keys):
    config = CameraConfig.model_validate({"source": "0", **keys})
    reports = [step.report for step in replay("belt", config, load(MODEL), clip.path, 330) if step.report]
    assert 8 < len(reports) <= 8 / 0.33 + 2

"""Events on real and made recordings, through `replay`. scripts/scenes gives the full tables."""

from functools import cache, partial

import pytest

from edged.config.camera import CameraConfig
from edged.offline.crossings import totals
from edged.pipeline.replay import replay
from scripts.scoring.clips import MODELS, Clip, model_config
from scripts.scoring.identities import idf1
from tests.support import clips


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return cache(partial(clips.field_case, tmp_path_factory.mktemp("clips")))


@pytest.fixture
def model(load):
    return lambda name: load(MODELS[name](), labels=model_config(name).labels)


def events_of(model, video, **settings):
    """Each event, with the position of the frame that sent it."""
    steps = replay("c", CameraConfig(source="0", objects=["car"], **settings), model, video)
    return [(event, step.position_s) for step in steps for event in step.events]


def test_idf1_gives_each_object_one_track():
    box = (0.1, 0.1, 0.2, 0.2)
    frames = [([(1, box)], [(track, box)] if track else []) for track in (None, 5, 5, 5, 6)]
    assert idf1(frames) == pytest.approx(2 * 3 / (5 + 4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "inference_ms", "scenes", "most"),
    [
        ("yolov8n", 0, ["motorway", "tiny-road", "kitti17", "tud-stadtmitte"], 6),
        ("yolov8n", 400, ["motorway", "tiny-road"], 10),
        ("ssd", 0, ["pets09"], 14),
    ],
)
def test_the_count_error_on_real_scenes_stays_low(model, name, inference_ms, scenes, most):
    """The limits leave room for the rounding of other processors."""
    loaded = model(name)
    scores = {scene: Clip(scene).score(loaded, inference_ms) for scene in scenes}
    assert totals([way for score in scores.values() for way in score.crossings])["count_error"] <= most
    assert "motorway" not in scores or scores["motorway"].recrossed <= 2


@pytest.mark.slow
def test_nobody_appears_in_trees_in_the_wind(model):
    assert Clip("wind").score(model("ssd")).visits == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "least"), [("pets09", 0.95), ("tud-stadtmitte", 0.95), ("tud-campus", 0.95), ("kitti17", 0.9)]
)
def test_identities_hold_on_the_true_boxes(scene, least):
    assert Clip(scene).idf1_on_true_boxes(tracking={"confirm_s": 0}) >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "settings"),
    [("parked-hidden", {}), ("parked-hidden", {"tracking": {"gone_s": 30}}), ("parked-infrared", {})],
)
def test_two_parked_cars_appear_once(model, made, clip, settings):
    events = [event for event, _ in events_of(model("ssd"), made(clip), **settings)]
    assert [(event.already_there, event.reason) for event in events] == [(True, None)] * 2 + [
        (True, "interrupted")
    ] * 2


@pytest.mark.slow
def test_cars_that_stand_for_17_s_linger_and_leave_on_time_though_most_frames_are_skipped(model, made):
    road = {"points": [[0, 0], [1, 0], [1, 1], [0, 1]], "linger_s": 5}
    events = events_of(model("ssd"), made("parked-gone"), zones={"road": road})
    assert [sent_s for event, sent_s in events if event.type == "lingered"] == pytest.approx([5, 5], abs=0.25)
    left = [(event.duration_s, sent_s) for event, sent_s in events if event.type == "left"]
    assert [duration_s for duration_s, _ in left] == pytest.approx([17, 17], abs=0.3)
    assert all(sent_s <= 17 + 20 for _, sent_s in left)

"""The gate and `eco` save work on hard recordings, and lose no visit by it."""

import pytest

from edged.config.camera import CameraConfig
from edged.pipeline.replay import replay
from tests.sources.clips import ffmpeg
from tests.support import clips, needs

pytestmark = pytest.mark.slow


@pytest.fixture
def replayed(load):
    model = load(needs.shared(needs.SSD))
    return lambda video, **keys: list(
        replay("c", CameraConfig(source="0", objects=["person"], **keys), model, video)
    )


def inferences(steps, from_s=0):
    return sum(len(step.report.regions) for step in steps if step.report and step.position_s >= from_s)


def visits(steps):
    return [event.position_s for step in steps for event in step.events if event.type == "appeared"]


def test_trees_in_the_wind_cost_under_a_third_of_the_frames(replayed):
    steps = replayed(needs.shared("data/scenes/wind.mp4"))
    assert inferences(steps, from_s=20) <= 1.5 * (steps[-1].position_s - 20)


@pytest.mark.parametrize("eco", [False, True])
def test_a_clock_in_the_picture_costs_a_few_inferences_a_minute(replayed, tmp_path, eco):
    steps = replayed(clips.field_case(tmp_path, "clock"), eco=eco)
    assert inferences(steps, from_s=20) <= 15 * (steps[-1].position_s - 20) / 60


@pytest.mark.parametrize(("height", "crossing_s"), [(200, 2), (110, 6)])
def test_someone_who_walks_through_the_trees_is_found(replayed, tmp_path, height, crossing_s):
    (start_s,) = visits(replayed(clips.walker_in_the_wind(tmp_path, height, crossing_s)))
    assert 0 <= start_s - clips.WALKING_FROM_S <= crossing_s / 2


def test_eco_finds_someone_who_passes_between_two_keyframes(replayed, tmp_path):
    (start_s,) = visits(replayed(clips.passer_by(tmp_path), eco=True))
    assert start_s == pytest.approx(clips.PASSING_S[0], abs=0.3)


@pytest.mark.parametrize("eco", [False, True])
@pytest.mark.parametrize("name", clips.PASSES_S)
def test_every_pass_is_inferred_however_far_or_faint(replayed, name, eco):
    steps = replayed(needs.shared(f"data/passes/{name}.mp4"), eco=eco)
    assert clips.inferred_passes(name, steps) == set(clips.PASSES_S[name])


def test_the_noise_of_a_substream_gets_only_the_regular_inference(replayed, tmp_path):
    noisy = needs.shared("data/clips/noisy360.mp4")
    ffmpeg("-stream_loop", 4, "-i", noisy, "-c", "copy", tmp_path / "40s.mp4")
    assert inferences(replayed(tmp_path / "40s.mp4")) == 5

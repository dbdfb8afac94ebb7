"""Counts on busy scenes with known truth. `python -m tests.scene.simulation` gives the full table."""

from collections import Counter
from itertools import product

import pytest

from edged.core.prediction import Detection
from tests.scene import simulation as sim


def flawless(_rng, box):
    return [Detection("car", 0, 0.8, box)]


def summed(scenario, fps, detector, seeds):
    return sum((sim.mistakes(scenario, fps, seed, detector) for seed in range(seeds)), Counter())


@pytest.mark.parametrize(
    ("scenario", "fps"),
    [
        *product([sim.conveyor, sim.road, sim.relay], [3, 5, 15]),
        *product([sim.conveyor_already_full], [5, 15]),
    ],
)
def test_crossings_are_exact_when_no_object_is_missed(scenario, fps):
    assert summed(scenario, fps, flawless, seeds=3)["crossings"] == 0


@pytest.mark.parametrize(("fps", "seeds"), [(5, 8), (15, 2)])
@pytest.mark.parametrize(("scenario", "detector"), sim.CASES)
def test_crossings_and_visits_survive_a_poor_detector(scenario, detector, fps, seeds):
    wrong = summed(scenario, fps, detector, seeds)
    assert max(wrong["crossings"], wrong["visits"]) <= 0.04 * wrong["objects"]


@pytest.mark.parametrize("scenario", [sim.conveyor, sim.road, sim.darts, sim.relay])
def test_a_poor_detector_seldom_splits_or_joins_tracks(scenario):
    wrong = summed(scenario, 5, sim.noisy, seeds=8)
    assert wrong["tracks"] <= 0.04 * wrong["objects"]

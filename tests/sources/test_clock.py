from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.sources.timeline import CameraClock

STEP_S = 0.1


def corrected(speed, delay, seconds=120, idle=True, stamp=lambda stamp_s: stamp_s):
    """The corrected stamps of frames that are taken every STEP_S, and come `delay(taken_s)` later."""
    clock, arrival, stamps = CameraClock(), 0.0, []
    for number in range(int(seconds / STEP_S)):
        taken_s = number * STEP_S
        before, arrival = arrival, max(arrival, taken_s + delay(taken_s))
        stamps.append(clock.correct(stamp(500 + taken_s * speed), arrival, (arrival - before) * idle))
    return stamps


@given(st.sampled_from([0.4, 0.84, 0.95, 1.1, 2.0]), st.integers())
def test_a_drifting_clock_is_corrected_within_seconds_and_never_steps(speed, seed):
    random = Random(seed)
    stamps = corrected(speed, lambda _: random.expovariate(1 / 0.03), seconds=80)
    assert stamps[-1] - stamps[150] == pytest.approx(80 - 15, rel=0.015)
    assert all(0 < b - a < 2.1 * STEP_S for a, b in pairwise(stamps))


@pytest.mark.parametrize(
    "delay",
    [
        lambda at: Random(at).expovariate(1 / 0.05),
        lambda at: max(0, 4 - at),
        lambda at: 4 - at % 20 if at % 20 < 4 else 0,
        lambda at: 3 * (at > 5),
        lambda at: 1 - at % 1,
        lambda at: at - 30 if 30 < at < 40 else 0,
    ],
    ids=["jitter", "a first burst", "stalls", "a lasting delay", "bursts", "a congested link"],
)
def test_a_true_clock_is_left_alone_on_a_bad_network(delay):
    assert corrected(1, delay) == pytest.approx([500 + n * STEP_S for n in range(1200)])


def test_a_reader_that_falls_behind_does_not_blame_the_clock():
    assert corrected(1, lambda at: at, idle=False) == pytest.approx([500 + n * STEP_S for n in range(1200)])


def test_jumps_do_not_disturb_the_correction():
    stamps = corrected(0.4, lambda _: 0, stamp=lambda stamp_s: stamp_s % 7)
    steps = [b - a for a, b in pairwise(stamps[200:]) if b > a]
    assert steps == pytest.approx([STEP_S] * len(steps))

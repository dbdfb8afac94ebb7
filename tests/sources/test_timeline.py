from itertools import accumulate, pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.sources.timeline import MAX_LIVE_JUMP_S, MAX_REORDERED, Pace, Timeline

STEP_S = 0.04
STAMPS = st.floats(-1e6, 1e6)


def placed(stamps, live=True, keyframe=False):
    timeline = Timeline()
    return [
        timeline.place(stamp, index * STEP_S if live else None, STEP_S, keyframe)
        for index, stamp in enumerate(stamps)
    ]


@given(STAMPS, st.lists(st.floats(0.001, 1.9), max_size=30), st.booleans())
def test_sound_timestamps_are_kept_and_start_at_zero(start, steps, live):
    expected = list(accumulate(steps, initial=0))
    assert placed([start + offset for offset in expected], live) == pytest.approx(expected, abs=1e-6)


def test_b_frames_keep_their_place_before_the_newest():
    order = [0, 3, 1, 2, 6, 4, 5]
    assert placed([50 + n * STEP_S for n in order]) == pytest.approx([n * STEP_S for n in order])


@given(st.lists(st.none() | STAMPS | st.sampled_from([0, 0.04, 1]), min_size=1, max_size=40))
def test_whatever_the_timestamps_keyframes_rise_by_bounded_steps(stamps):
    positions = placed(stamps, keyframe=True)
    assert positions[0] == 0
    assert all(0 < b - a <= MAX_LIVE_JUMP_S + STEP_S + 1e-6 for a, b in pairwise(positions))


@given(STAMPS)
def test_after_any_jump_the_stream_soon_runs_on_at_its_pace(jump_s):
    positions = placed([n * STEP_S + (jump_s if n >= 10 else 0) for n in range(40)])
    settled = positions[10 + MAX_REORDERED :]
    assert settled[0] > positions[9] - 1e-6
    assert [b - a for a, b in pairwise(settled)] == pytest.approx([STEP_S] * 13, abs=1e-6)


def test_an_outage_counts_as_the_time_it_took():
    timeline = Timeline()
    timeline.place(500, 10, STEP_S)
    timeline.restart()
    assert [timeline.place(0, 70, STEP_S), timeline.place(0.5, 70.1, STEP_S)] == [60, 60.5]


@given(st.floats(0.5, 60), st.sampled_from([5, 12.5, 15, 29.97, 60]), st.integers())
def test_the_pace_is_the_lower_of_the_two_rates_despite_jitter(fps, camera_fps, seed):
    random = Random(seed)
    pace, taken, count = Pace(fps), 0, int(10 * camera_fps)
    for index in range(count):
        if pace.is_due(position_s := index / camera_fps + random.uniform(0, 0.001)):
            pace.take(position_s)
            taken += 1
    assert taken == pytest.approx(min(fps * 10, count), abs=1.5, rel=0.02)

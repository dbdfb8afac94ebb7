"""Coverage: whatever makes a camera miss something, it says that it was not watching then."""

import itertools
import math
import random
import re
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import pytest

from edged.config.camera import CameraConfig
from edged.core.errors import ModelUnavailable
from edged.core.frame import Frame
from edged.core.view import ViewStatus
from edged.pipeline import coverage
from edged.pipeline.camera import Camera
from edged.pipeline.replay import replay
from edged.sources.timeline import Pace
from scripts.conveyor.scene import MODEL, Conveyor
from tests.pipeline.rig import Rig

BELT = {"source": "0", "anchor": "center", "lines": {"middle": {"points": [[0.5, 0], [0.5, 1]]}}}
SCENE, STILL_S = Conveyor(seconds=10), 6
TOLERANCE_S = 1.5  # As `edged score` matches crossings.
FAST = {
    "libx264": {"preset": "ultrafast", "crf": "21", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "crf": "21", "x265-params": "log-level=none:pools=none:scenecut=0"},
    "mpeg4": {"qmin": "2", "qmax": "3"},
    "mjpeg": {"qmin": "2", "qmax": "3"},
}


@cache
def picture(t):
    return SCENE.picture(t)


def record(
    path, codec="libx264", rate=10, group=10, b_frames=0, noise=0, gap=(0, 0), resized_s=99, seconds=16
):
    """The conveyor, after a still spell. Frames in the `gap` are lost, and it shrinks at `resized_s`."""
    grain = np.random.default_rng(0).normal(0, noise, (7, 360, 640, 1)).astype(np.int16)
    times = [index for index in range(seconds * rate) if not gap[0] <= index / rate < gap[1]]
    parts = {(640, 360): [i for i in times if i / rate < resized_s]}
    parts[480, 270] = times[len(parts[640, 360]) :]
    with av.open(path, "w", format="matroska" if codec == "mjpeg" else "mpegts") as video:
        stream = video.add_stream(codec, rate, width=640, height=360)
        stream.pix_fmt = pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for size, indexes in parts.items():
            encoder = av.CodecContext.create(codec, "w")
            encoder.width, encoder.height, encoder.pix_fmt = *size, pixels
            encoder.time_base, encoder.thread_count = Fraction(1, rate), 1
            encoder.options = FAST[codec] | {"g": str(group), "bf": str(b_frames * (codec != "mjpeg"))}
            for index in [*indexes, None] if indexes else ():
                frame = None
                if index is not None:
                    rgb = picture(round(min(max(0, index / rate - STILL_S), 9.9), 3)) + grain[index % 7]
                    rgb = cv2.resize(rgb.clip(0, 255).astype(np.uint8), size, interpolation=cv2.INTER_AREA)
                    frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels)
                    frame.pts = index + 10
                for packet in encoder.encode(frame):
                    packet.stream = stream
                    video.mux(packet)
    return path


def run(model, video, inference_ms=0, **keys):
    return list(replay("belt", CameraConfig.model_validate(BELT | keys), model, video, inference_ms))


def lapses(steps):
    """Each stretch that was not watched, with its reason."""
    changes = list(dict.fromkeys(step.coverage for step in steps))
    ends = [*(change.position_s for change in changes[1:]), math.inf]
    return [(c.reason, c.position_s, end) for c, end in zip(changes, ends, strict=True) if c.reason and end]


def watched(rig):
    """The stretches that the daemon would store, with those that adjoin made one."""
    stretches = []
    for since, until in rig.camera.coverage.take_watched():
        stretches.append((stretches.pop()[0] if stretches and stretches[-1][1] == since else since, until))
    return stretches


def unmatched(ours, theirs):
    """The times of the events that only one of two runs gave."""
    left, right = ([e for step in steps for e in step.events if e.type != "left"] for steps in (ours, theirs))
    alone = []
    for event in sorted(left, key=lambda event: event.position_s):
        same = [
            e for e in right if (e.type, e.label, e.direction) == (event.type, event.label, event.direction)
        ]
        near = [e for e in same if abs(e.position_s - event.position_s) <= TOLERANCE_S]
        if near:
            right.remove(min(near, key=lambda e: e.position_s))
        else:
            alone.append(event)
    return [event.position_s for event in alone + right]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3, 12])
def test_any_stream_gives_the_events_of_every_frame_or_was_not_watched_then(load, tmp_path, seed):
    pick, model = random.Random(seed), load(MODEL)
    gap_s = pick.uniform(5, 12)
    shape = {
        "codec": list(FAST)[seed % len(FAST)],
        "rate": pick.choice([5, 10, 15]),
        "group": pick.choice([1, 3, 10, 30, 250]),
        "b_frames": pick.choice([0, 2]),
        "noise": pick.choice([0, 3, 8]),
        "gap": (gap_s, gap_s + pick.choice([0, 0, 0.5, 3])),
        "resized_s": pick.choice([99, pick.uniform(3, 12)]),
    }
    video = record(tmp_path / "stream", **shape)
    every_frame = run(model, video, fps="max", motion=False, zoom=False)
    assert any(event.type == "crossed" for step in every_frame for event in step.events)
    for _ in range(6):
        motion = pick.random() < 0.8
        keys = {
            "fps": pick.choice([0.5, 1, 2, 5, 5, 10, "max"]),
            "motion": motion,
            "zoom": pick.random() < 0.5,
        }
        keys |= {
            "eco": motion and pick.random() < 0.4,
            "inference_ms": pick.choice([0, 0, 150, 400, 1000, 2500]),
        }
        steps = run(model, video, **keys)
        for at_s in unmatched(steps, every_frame):
            excused = any(a - TOLERANCE_S <= at_s <= b + TOLERANCE_S for _, a, b in lapses(steps))
            assert excused, (shape, keys, at_s, lapses(steps))
        if keys["fps"] in (5, 10, "max") and keys["inference_ms"] <= 150 and shape["gap"][1] == gap_s:
            assert not lapses(steps), (shape, keys)


@pytest.fixture(scope="module")
def intra(tmp_path_factory):
    return record(tmp_path_factory.mktemp("intra") / "stream", group=1, seconds=20)


@pytest.mark.slow
def test_frames_that_the_reader_withholds_are_missed_although_nothing_checks_for_that(
    load, intra, monkeypatch
):
    def align(self, position_s):  # As it once was: each keyframe delays the next frame.
        self._slot_s = position_s - self.is_due(position_s) / self.fps

    assert not lapses(run(load(MODEL), intra))
    monkeypatch.setattr(Pace, "align", align)
    steps = run(load(MODEL), intra)
    ((reason, since_s, until_s),) = lapses(steps)
    assert (reason, until_s, steps[-1].watched_s) == ("unknown", math.inf, since_s)
    assert next(step.position_s for step in steps if step.coverage.reason) - since_s < 6


@pytest.mark.parametrize("stage", ["prepare", "submit", "finish"])
def test_so_are_frames_that_the_pipeline_drops(load, clip, monkeypatch, stage):
    rig = Rig(load(MODEL))
    rig.show(clip.scene.picture(0))
    monkeypatch.setattr(Camera, stage, lambda camera, _: camera.feed.take() and None)
    for _ in range(5 * 25):
        rig.show(clip.scene.picture(3))
    assert rig.camera.coverage.status == coverage.CoverageStatus("unknown", 0)
    assert "frames are examined" in rig.camera.problem and watched(rig) == []


def test_a_pipeline_that_lets_a_frame_through_now_and_then_is_a_problem_too(load, clip, monkeypatch):
    rig, still, prepare = Rig(load(MODEL)), clip.scene.picture(0), Camera.prepare

    def seldom(camera, model):
        return camera.feed.take() and None if camera.feed.latest.index % 50 else prepare(camera, model)

    monkeypatch.setattr(Camera, "prepare", seldom)
    for _ in range(5 * 25):
        rig.show(still)
    assert rig.camera.coverage.status == coverage.CoverageStatus("unknown", 0)
    assert "frames are examined" in rig.camera.problem


def test_the_first_inference_after_a_long_load_is_no_problem():
    record = coverage.Coverage()
    for second in range(40):
        record.expect(second, 5 * second, "model" if second < 30 else "slow")
        record.account(ViewStatus(), math.inf)
        assert record.problem is None
    record.expect(50, 250, "slow")
    assert "frames are examined" in record.problem


@pytest.mark.parametrize(("seconds_between", "is_problem"), [(3, True), (120, False)])
def test_a_stream_that_keeps_breaking_off_for_four_seconds_is_a_problem(seconds_between, is_problem):
    record, frames, position_s = coverage.Coverage(), itertools.count(), 0.0

    def stream(seconds):
        nonlocal position_s
        for _ in range(5 * seconds):
            position_s += 0.2
            record.skipped(Frame(next(frames), position_s, 0, position_s, None), "slow", True)
            record.account(ViewStatus(), math.inf)

    record.start_afresh(5)
    for _ in range(60):
        position_s += 4
        stream(seconds_between)
    position_s += 4
    stream(1)
    assert ("keeps breaking off" in (record.problem or "")) == is_problem
    stream(20)
    assert record.problem is None


@pytest.mark.parametrize("is_noticed_at_once", [False, True])
@pytest.mark.parametrize(("hours_between", "is_problem"), [(0, True), (1, False)])
def test_old_slowness_is_forgotten_whatever_else_went_wrong_since(
    hours_between, is_problem, is_noticed_at_once
):
    record, number, position_s = coverage.Coverage(), 0, 0.0

    def examine(times, every_s=0.2, packets=1):
        nonlocal number, position_s
        for _ in range(times):
            number, position_s = number + packets, position_s + every_s
            record.skipped(Frame(number, position_s, 0, position_s, None), "slow", True)
            record.account(ViewStatus(), math.inf)

    record.start_afresh(5)
    examine(10)
    examine(8, every_s=3, packets=15)
    assert "too slow" in record.problem
    examine(100 + hours_between * 5 * 3600)
    examine(1, every_s=4)  # The stream breaks off.
    examine(10)
    if is_noticed_at_once:
        record.expect(0, number, "slow")
        record.expect(5, number + 25, "slow")
        record.account(ViewStatus(), math.inf)
    else:
        examine(1, every_s=3, packets=15)
    assert record.status.reason == "slow"
    assert ("too slow" in (record.problem or "")) == is_problem


@pytest.mark.parametrize("failures", [1, 3, 6])
@pytest.mark.parametrize("start", [14, 31])
def test_a_short_failure_of_the_model_is_neither_watched_nor_slowness(load, monkeypatch, start, failures):
    def fail(*_):
        raise ModelUnavailable("it is gone")

    rig, scene = Rig(model := load(MODEL), **BELT), Conveyor(seconds=20)
    for index in range(50):
        with monkeypatch.context() as failing:
            if start <= index < start + failures:
                failing.setattr(model, "submit", fail)
            rig.show(scene.picture(index / 5))
        if index == start + failures:
            assert rig.camera.coverage.status.reason == "model"
    assert rig.camera.coverage.status.reason is None
    rig.camera.pause("paused")
    assert watched(rig) == [(0, (start - 1) / 5), ((start + failures) / 5, 49 / 5)]


@pytest.mark.parametrize(("bursts", "problem"), [(10, None), (60, "its stream keeps breaking off")])
def test_frames_that_come_in_bursts_are_not_watched_but_no_fault_of_the_board(bursts, problem):
    record = coverage.Coverage()
    record.start_afresh(5)
    for first in range(0, 20 * bursts, 20):  # Every 4 s the link delivers what it has held back.
        for number in (first, first + 19):
            record.inferred(Frame(number, number / 5, 0, (first + 19) / 5, None), (), "slow")
            record.account(ViewStatus(), math.inf)
    assert (record.status.reason, record.watched_s) == ("slow", 0)
    assert (record.problem and record.problem.partition(";")[0]) == problem


def test_the_problem_of_slowness_is_raised_once_while_it_lasts():
    for seed in range(300):
        chance, record, number, problems = random.Random(seed), coverage.Coverage(), 0, []
        record.start_afresh(5)
        gaps = [1] * 20
        for _ in range(12):
            gaps += [chance.randint(8, 16)] + [1] * chance.randint(10, 45)
        for gap in gaps:
            number += gap
            record.inferred(Frame(number, number / 5, 0, number / 5, None), (), "slow")
            record.account(ViewStatus(), math.inf)
            problems.append(bool(record.problem))
        assert problems[-1] and problems == sorted(problems), seed


def test_a_gap_that_began_before_fps_was_raised_is_judged_by_the_old_rate(load, clip):
    rig, still = Rig(model := load(MODEL), source=str(clip.path), fps=0.1), clip.scene.picture(0)
    for _ in range(3):
        rig.show(still, frames=50)
    rig.camera.configure(rig.camera.config.model_copy(update={"fps": 5}), {"": model})
    rig.show(still, frames=15)
    assert rig.camera.coverage.status == coverage.CoverageStatus(None, 0)
    rig.show(still)
    assert rig.camera.coverage.status == coverage.CoverageStatus("slow", 30)


def test_a_gap_in_the_stream_is_offline_from_its_start_to_its_end(load, tmp_path):
    steps = run(load(MODEL), record(tmp_path / "stream", gap=(2, 4.5), seconds=6))
    assert lapses(steps) == [("offline", pytest.approx(2, abs=0.3), pytest.approx(4.5, abs=0.3))]


def test_a_model_that_fails_is_the_reason_until_it_works_again(load, clip, monkeypatch):
    def fail(*_):
        raise ModelUnavailable("it is gone")

    rig, still, moved = Rig(model := load(MODEL)), clip.scene.picture(0), clip.scene.picture(3)
    for _ in range(26):
        rig.show(still)
    with monkeypatch.context() as failing:
        failing.setattr(model, "submit", fail)
        for _ in range(74):
            rig.show(moved)
    assert rig.camera.coverage.status == coverage.CoverageStatus("model", 5)
    for _ in range(26):
        rig.show(still)
    rig.camera.pause("paused")
    assert watched(rig) == [(0, 5), (20, 25)]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"fps": 1}, "every 1 s, and this scene needs one every 0.+ s; raise fps to [34]"),
        ({}, "times as fast"),
    ],
)
def test_lasting_slowness_is_a_problem_that_says_what_would_fit(load, keys, advice):
    rig, scene = Rig(load(MODEL), **keys), Conveyor(seconds=40)
    for second in range(25):
        rig.show(scene.picture(second), frames=5)
    assert rig.camera.coverage.status.reason == "slow" and re.search(advice, rig.camera.problem)


def test_the_time_before_the_view_was_judged_dark_is_taken_back_and_a_long_dark_is_a_problem(load, clip):
    rig, lit = Rig(load(MODEL), fps=0.5), clip.scene.picture(0)
    for index in range(60):
        rig.show(lit if index < 10 else np.zeros_like(lit), frames=10)
    assert rig.camera.coverage.status == coverage.CoverageStatus("dark", 20)
    assert (watched(rig), rig.camera.problem) == ([(0, 20)], None)
    rig.camera.coverage.dark_s += 24 * 3600
    assert "longer than any night" in rig.camera.problem


@pytest.mark.parametrize("is_lit", [False, True])
def test_the_dark_hours_before_a_restart_count_until_the_view_is_seen_lit(load, clip, is_lit):
    rig, lit = Rig(load(MODEL), fps=0.5), clip.scene.picture(0)
    rig.camera.coverage.dark_s = 23 * 3600  # No view was stored: it never had one, or it is private.
    for index in range(30):
        rig.show(lit if is_lit and index < 5 else np.zeros_like(lit), frames=10)
    assert rig.camera.coverage.status.reason == "dark"
    assert ("longer than any night" in (rig.camera.problem or "")) != is_lit


@pytest.mark.parametrize("after_s", [4, 14])
def test_one_long_gap_costs_only_its_own_time(load, clip, after_s):
    rig, still = Rig(load(MODEL)), clip.scene.picture(0)
    for frames in [1] * 25 + [15] + [1] * (5 * after_s + 1):
        rig.show(still, frames)
    assert rig.camera.coverage.status.reason == ("slow" if after_s < 10 else None)
    rig.camera.pause("paused")
    assert watched(rig) == [(0, 5), (8, 8 + after_s)]

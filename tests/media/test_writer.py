"""The recorder's choices, and the media writer when a file fails or the disk is stuck."""

import threading
import time
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from edged.config.camera import CameraConfig
from edged.config.schema import HistoryConfig
from edged.core.frame import Picture
from edged.core.prediction import Detection
from edged.core.problems import Problems
from edged.outputs.media import jobs as jobs_module
from edged.outputs.media import writer as writer_module
from edged.outputs.media.folder import Limits
from edged.outputs.media.jobs import BEFORE_S, MAX_CLIP_S
from edged.outputs.media.recorder import Recorder
from edged.outputs.media.writer import MediaWriter
from edged.sources.ring import Coding, PacketRing
from tests.media.test_folder import DAY, NOW, fill, pretend_free
from tests.mqtt.device import event, report
from tests.support.waiting import wait_for


class Job(jobs_module.Job):
    path = "door/a.jpg"

    def __init__(self, work=lambda: None):
        self.work, self.begun, self.closed = work, False, False

    def advance(self, _file, _now):
        self.begun = True
        self.work()
        return True

    def close(self):
        self.closed = True


class Writer(MediaWriter):
    def __init__(self, folder):
        self.limits, problems = Limits(0, HistoryConfig(), NOW - 30 * DAY, NOW), Problems()
        self.problem = lambda: problems.current().get("media", "")
        super().__init__(folder, lambda: self.limits, problems, lambda _: True)


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "TICK_S", 0.05)
    monkeypatch.setattr(writer_module, "PRUNE_S", 0.05)
    yield (made := Writer(tmp_path))
    made.close(10)


def test_one_files_fault_is_a_problem_and_later_files_are_still_saved(writer):
    broken, later = Job(lambda: 1 / 0), Job()
    writer.start(broken)
    wait_for(lambda: broken.closed, "the failure")
    writer.start(later)
    wait_for(lambda: later.begun, "the next file")
    assert "fault in edged" in writer.problem()


def crowd(position_s, pixels, tracks, kind=None, side=0.1):
    plain = at(position_s, side=side)
    frame = replace(plain.frame, load=lambda: Picture((pixels,)), arrived=time.monotonic() - 5)
    seen = tuple(replace(plain.prediction.detections[0], track=track) for track in tracks)
    events = tuple(replace(event(kind), track=track) for track in tracks) if kind else ()
    return replace(plain, frame=frame, events=events, prediction=replace(plain.prediction, detections=seen))


def test_behind_a_stuck_disk_frames_are_bounded_and_each_object_gets_its_picture_later(
    writer, tmp_path, monkeypatch
):
    pixels, disk_works, config = np.zeros((90, 160, 3), np.uint8), threading.Event(), saving(pictures=True)
    monkeypatch.setattr(writer_module, "MAX_FRAME_BYTES", 3 * pixels.nbytes)
    monkeypatch.setattr(writer_module, "MAX_LAG_S", 0.2)
    recorder = Recorder("door", writer, PacketRing(), PacketRing())
    writer.start(stuck := Job(disk_works.wait))
    wait_for(lambda: stuck.begun and "behind" in writer.problem(), "the problem")
    marked = [recorder.mark(crowd(n, pixels, [n], "appeared"), config).events[0] for n in range(6)]
    disk_works.set()
    assert [bool(each.picture) for each in marked] == [True] * 3 + [False] * 3
    wait_for(lambda: len(list(tmp_path.rglob("*.jpg"))) == 3, "the first pictures")
    recorder.mark(crowd(6, pixels, range(6)), config)
    left = recorder.mark(crowd(7, pixels, range(6), "left"), config).events
    writer.close(10)
    assert [(tmp_path / "media" / each.picture).stat().st_mtime for each in left] == [NOW] * 6


def test_the_best_pictures_of_parked_objects_wait_on_the_disk(writer, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)  # A JPEG of 170 kB.
    recorder, config = Recorder("door", writer, PacketRing(), PacketRing()), saving(pictures=True)
    recorder.mark(crowd(0, noise[:90], range(100), "appeared"), config)
    wait_for(lambda: len(list(tmp_path.rglob("*.jpg"))) == 100, "the first pictures")
    tracemalloc.start()
    recorder.mark(crowd(1, noise, range(100), side=0.5), config)
    wait_for(lambda: len(list(tmp_path.rglob("*.jpg.partial"))) == 100, "the best pictures")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2_000_000
    assert {Image.open(file).height for file in tmp_path.rglob("*.jpg")} == {90}  # As a crash needs them.
    left = recorder.mark(crowd(2, noise, range(100), "left"), config).events
    writer.close(30)
    assert [Image.open(tmp_path / "media" / each.picture).height for each in left] == [360] * 100
    assert not list(tmp_path.rglob("*.partial"))


def test_deleting_early_is_a_problem_until_the_owner_chooses_a_limit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer_module, "PRUNE_S", 0.05)
    fill(tmp_path, {"a/one": 3, "a/two": 2, "a/three": 1}, size=100_000_000)
    pretend_free(monkeypatch, tmp_path, 450_000_000)
    writer = Writer(tmp_path)
    assert "after 3 days for lack of room" in wait_for(writer.problem, "the problem")
    assert "choose a history.keep_mb" in writer.problem()
    writer.limits = writer.limits._replace(config=HistoryConfig(keep_mb=150))
    wait_for(lambda: not writer.problem(), "the problem to clear")
    writer.close(10)
    assert writer.health() == {"used_mb": 100.0, "deleted_after_days": 2}
    assert caplog.text.count("raise history.keep_mb") == 1


def test_on_a_full_disk_nothing_is_begun_and_health_says_so(writer, tmp_path, monkeypatch):
    pretend_free(monkeypatch, tmp_path, 40_000_000)
    assert "no pictures or clips are kept" in wait_for(writer.problem, "the problem")
    assert not writer.start(Job())


def recording(ring=None):
    jobs = []
    writer = SimpleNamespace(start=lambda job: not jobs.append(job), has_room=lambda *_: True)
    return Recorder("door", writer, ring or PacketRing(), PacketRing()), jobs


def at(position_s, *events, side=0.1):
    plain, seen = report(0), Detection("person", 0, 0.9, (0.2, 0.2, 0.2 + side, 0.2 + side), track=1)
    frame = replace(plain.frame, position_s=position_s, arrived=1000 + position_s)
    return replace(
        plain, frame=frame, events=events, prediction=replace(plain.prediction, detections=(seen,))
    )


def saving(**keys):
    return CameraConfig.model_validate({"source": "0", "save": keys})


def test_the_clip_of_a_change_that_took_minutes_to_settle_reaches_the_moment_of_its_event():
    recorder, jobs = recording()
    recorder.mark(at(300, replace(event("changed"), position_s=0)), saving(clips=True))
    assert jobs[0].began - BEFORE_S < 1300 < jobs[0].began - BEFORE_S + MAX_CLIP_S


def test_nobody_shares_a_clip_that_has_already_ended():
    (recorder, jobs), config = recording(), saving(clips=True)
    for track in (1, 2, 3):
        recorder.mark(at(track, replace(event(), track=track, position_s=track)), config)
        if track == 2:
            jobs[0].close()
    assert [clip.visitors for clip in jobs] == [2, 1]


def test_nobody_shares_a_clip_that_began_in_another_codec():
    (recorder, jobs), config = recording(ring := PacketRing()), saving(clips=True)
    for track, codec in enumerate(["h264", "h264", "hevc"]):
        ring.add(b"", Coding(codec), True, track, 1000 + track)
        recorder.mark(at(track, replace(event(), track=track, position_s=track)), config)
    assert [clip.visitors for clip in jobs] == [2, 1]


def test_once_pictures_are_turned_off_no_later_frame_replaces_that_of_a_visit_under_way():
    recorder, jobs = recording()
    recorder.mark(at(0, replace(event(), track=1)), saving(pictures=True))
    recorder.mark(at(1, side=0.3), saving(pictures=True))
    recorder.mark(at(2, side=0.6), saving())
    assert jobs[0].box == (0.2, 0.2, 0.5, 0.5)

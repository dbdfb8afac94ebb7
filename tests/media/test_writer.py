"""The recorder's choices, and the media writer when a file fails or the disk is stuck."""

import math
import threading
from dataclasses import replace

import pytest

from edged.config.camera import CameraConfig
from edged.core.prediction import Detection
from edged.outputs.media import writer as writer_module
from edged.outputs.media.jobs import BEFORE_S, MAX_CLIP_S
from edged.outputs.media.recorder import Recorder
from edged.outputs.media.writer import MediaWriter
from edged.sources.ring import PacketRing
from tests.mqtt.device import event, report
from tests.support.waiting import wait_for


class Job:
    path = "door/a.jpg"

    def __init__(self, work=lambda: None):
        self.work, self.begun, self.abandoned = work, False, False

    def advance(self, _folder, _now):
        self.begun = True
        self.work()
        return True

    def abandon(self):
        self.abandoned = True


@pytest.fixture
def writer(tmp_path):
    yield (made := MediaWriter(tmp_path, lambda: (math.inf, None)))
    made.close(10)


def test_one_files_fault_is_a_problem_and_later_files_are_still_saved(writer):
    broken, later = Job(lambda: 1 / 0), Job()
    writer.start(broken)
    wait_for(lambda: broken.abandoned, "the failure")
    writer.start(later)
    wait_for(lambda: later.begun, "the next file")
    assert "fault in edged" in writer.problem


def test_a_stuck_disk_is_a_problem_and_no_more_frames_pile_up_behind_it(writer, monkeypatch):
    disk_works = threading.Event()
    writer.start(stuck := Job(disk_works.wait))
    wait_for(lambda: stuck.begun, "the write")
    monkeypatch.setattr(writer_module, "MAX_LAG_S", 0)
    problem, taken = writer.problem, writer.start(Job())
    monkeypatch.undo()
    disk_works.set()
    assert ("behind" in problem, taken) == (True, False)
    wait_for(lambda: writer.start(Job()), "room for another")


def recording():
    jobs = []
    return Recorder("door", lambda job: not jobs.append(job), PacketRing(), PacketRing()), jobs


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
            jobs[0].abandon()
    assert [clip.visitors for clip in jobs] == [2, 1]


def test_once_pictures_are_turned_off_no_later_frame_replaces_that_of_a_visit_under_way():
    recorder, jobs = recording()
    recorder.mark(at(0, replace(event(), track=1)), saving(pictures=True))
    recorder.mark(at(1, side=0.3), saving(pictures=True))
    recorder.mark(at(2, side=0.6), saving())
    assert jobs[0].box == (0.2, 0.2, 0.5, 0.5)

"""The output stage and the store's writer, with a disk whose writes the test holds up."""

import json
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from edged.pipeline.output import OutputStage, Sink
from edged.store import writer
from edged.store.database import Store
from edged.store.outbox import Outbox

from edged.pipeline import output
from tests.mqtt.device import crossing, event, report
from tests.support.waiting import wait_for


class Notebook(Sink):
    def __init__(self):
        self.frames, self.seqs, self.may_draw = [], [], threading.Event()
        self.may_draw.set()

    def report(self, report, config):
        self.may_draw.wait()
        self.frames.append(report.frame.index)

    def events(self, events):
        self.seqs += [payload["seq"] for _, payload in events]


class Disk:
    def __init__(self, monkeypatch):
        self.commits, self.works, self.is_held = [], threading.Event(), False
        self.works.set()
        write = Store.write

        def held(store, rows, *arguments, **keywords):
            self.is_held = not self.works.is_set()
            self.works.wait()
            write(store, rows, *arguments, **keywords)
            self.commits += [len(rows)] if rows else []

        monkeypatch.setattr(Store, "write", held)


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture
def outbox(tmp_path, disk):
    with closing(Outbox(tmp_path / "state", 50)) as made:
        yield made


@pytest.fixture
def sink():
    return Notebook()


@pytest.fixture
def stage(outbox, sink, disk):
    made = OutputStage(outbox, "porch", [sink])
    made.start()
    yield made
    disk.works.set()
    sink.may_draw.set()
    made.close(10)


def with_event(index):
    return replace(report(index), events=(crossing(index + 1),))


def hold_a_write(stage, disk):
    disk.works.clear()
    stage.events([crossing()])
    wait_for(lambda: disk.is_held, "a write")


def test_results_pass_a_stuck_disk_and_events_follow_in_one_commit(stage, outbox, sink, disk):
    hold_a_write(stage, disk)
    for index in range(20):
        stage.report(with_event(index), None)
        wait_for(lambda index=index: index in sink.frames, "the result")
    assert (sink.seqs, outbox.after(0, 100), outbox.tally("door").last_track) == ([], [], 0)
    disk.works.set()
    wait_for(lambda: stage.idle, "the events")
    assert (sink.seqs, disk.commits) == (list(range(1, 22)), [1, 20])


def test_on_a_slow_disk_a_reset_spares_the_crossings_that_came_after_it(stage, outbox, disk):
    hold_a_write(stage, disk)
    stage.events([crossing()] * 2)
    stage.writer.then(lambda: outbox.reset_counts("door"), is_barrier=True)
    stage.events([crossing()] * 3)
    stage.writer.then(lambda: None)
    stage.events([crossing()])
    disk.works.set()
    wait_for(lambda: stage.idle, "the events")
    assert (outbox.tally("door").to_json()["crossings"], disk.commits) == ({"exit": {"right": 4}}, [1, 2, 4])


def test_the_network_thread_never_waits_for_a_write(stage, outbox, disk):
    stage.events([crossing()] * 3)
    wait_for(lambda: stage.idle, "the events")
    hold_a_write(stage, disk)
    outbox.settle(1)
    outbox.set_paused("door", True)
    assert [position for position, _ in outbox.after(0, 100)] == [2, 3]
    assert outbox.paused("door")
    disk.works.set()
    wait_for(lambda: stage.idle and not outbox.has_notes, "the note")
    assert [position for position, _ in outbox.after(0, 100)] == [2, 3, 4]


def test_a_stuck_disk_is_a_problem_and_past_the_bound_holds_the_cameras(stage, disk, monkeypatch):
    monkeypatch.setattr(writer, "STUCK_COMMIT_S", 0)
    hold_a_write(stage, disk)
    stage.events([crossing()] * (writer.MAX_WAITING_EVENTS - 1))
    assert "the disk is slow" in stage.writer.problem
    assert not stage.writer.full
    stage.events([crossing()])
    assert stage.writer.full


def test_a_slow_disk_is_tried_until_it_is_quick_again_although_no_event_comes(stage, monkeypatch):
    monkeypatch.setattr(writer, "SLOW_COMMIT_S", -1)
    monkeypatch.setattr(writer, "PROBE_AFTER_S", (0, 0))
    stage.events([crossing()])
    wait_for(lambda: stage.writer.problem, "the problem")
    monkeypatch.setattr(writer, "SLOW_COMMIT_S", 60)
    wait_for(lambda: not stage.writer.problem, "the problem to end")


def test_after_a_burst_events_share_commits_and_a_stop_stores_the_rest(stage, sink, disk, monkeypatch):
    monkeypatch.setattr(writer, "COMMIT_INTERVAL_S", 3600)
    for count in range(1, writer.COMMIT_BURST + 1):
        stage.events([crossing()])
        wait_for(lambda count=count: len(sink.seqs) == count, "the event")
    for index in range(5):
        stage.report(with_event(index), None)
        wait_for(lambda index=index: index in sink.frames, "the result")
    stage.close(10)
    assert disk.commits == [1] * writer.COMMIT_BURST + [5]


def test_a_slow_sink_costs_the_oldest_results_and_no_event(stage, sink):
    sink.may_draw.clear()
    for index in range(30):
        stage.report(with_event(index), None)
    sink.may_draw.set()
    wait_for(lambda: stage.idle, "the sink")
    assert sink.seqs == list(range(1, 31))
    assert sink.frames[-output.MAX_REPORTS :] == list(range(30 - output.MAX_REPORTS, 30))
    assert stage.dropped == 30 - len(sink.frames) >= 29 - output.MAX_REPORTS
    assert "some are dropped" in stage.problem


def test_a_sink_that_raises_is_a_problem_and_stops_no_other(stage, sink):
    class Broken(Sink):
        def events(self, events):
            raise ZeroDivisionError

    stage.sinks = [Broken(), sink]
    stage.events([crossing()])
    wait_for(lambda: sink.seqs == [1], "the event")
    assert "fault in edged" in stage.problem


def test_the_sinks_hear_how_a_crash_ended_its_tracks(outbox, sink):
    outbox.record("porch", [event()])
    stage = OutputStage(outbox, "porch", [sink])
    stage.start()
    stage.close(10)
    assert (sink.seqs, json.loads(outbox.after(1, 1)[0][1].payload)["type"]) == ([2], "left")

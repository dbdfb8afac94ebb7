"""The dispatcher and the log's writer, with a disk whose writes the test holds up."""

import threading
import weakref
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edged.core.frame import Picture
from edged.events import writer
from edged.events.database import Database
from edged.outputs import dispatcher as dispatcher_module
from edged.outputs.output import Output
from tests.mqtt.device import LINE, crossing, event, make_config, report
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring


class Notebook(Output):
    def __init__(self, device):
        super().__init__(device)
        self.frames, self.seqs, self.may_draw, self.is_held = [], [], threading.Event(), False
        self.may_draw.set()
        self.cursor = device.log.cursor("notebook")

    def configure(self):
        self.cursor.open(10**6)

    def report(self, report, config):
        self.is_held = not self.may_draw.is_set()
        self.may_draw.wait()
        self.frames.append(report.frame.index)

    def stored(self, events):
        self.seqs += [payload["seq"] for _, payload in events]

    def owed(self):
        found = []
        while rows := self.cursor.read(found[-1][0] if found else 0, 100):
            found += rows
        return [row.seq for _, row in found]


class Disk:
    def __init__(self, monkeypatch):
        self.commits, self.works, self.is_held = [], threading.Event(), False
        self.works.set()
        add_events = Database.add_events

        def held(db, rows):
            self.is_held = not self.works.is_set()
            self.works.wait()
            add_events(db, rows)
            self.commits += [len(rows)] if rows else []

        monkeypatch.setattr(Database, "add_events", held)


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture
def config(tmp_path):
    return make_config(tmp_path, 1, cameras={"door": {"lines": {"exit": LINE}}})


@pytest.fixture
def wiring(config, disk):
    with closing(Wiring(config, Notebook)) as made:
        made.events([])
        yield made
        disk.works.set()
        made.outputs[0].may_draw.set()


@pytest.fixture
def dispatcher(wiring):
    return wiring.dispatcher


@pytest.fixture
def notebook(wiring):
    return wiring.outputs[0]


def with_event(index):
    return replace(report(index), events=(crossing(index + 1),))


def hold_a_write(dispatcher, disk):
    disk.works.clear()
    dispatcher.events([crossing()])
    wait_for(lambda: disk.is_held, "a write")


def test_results_pass_a_stuck_disk_and_events_follow_in_one_commit(dispatcher, wiring, notebook, disk):
    hold_a_write(dispatcher, disk)
    for index in range(20):
        dispatcher.report(with_event(index), None)
        wait_for(lambda index=index: index in notebook.frames, "the result")
    assert (notebook.seqs, notebook.owed(), wiring.log.tally("door").last_track) == ([], [], 0)
    disk.works.set()
    wait_for(lambda: dispatcher.idle, "the events")
    assert (notebook.seqs, disk.commits) == (list(range(1, 22)), [1, 20])


def test_on_a_slow_disk_a_reset_spares_the_crossings_that_came_after_it(dispatcher, wiring, disk):
    hold_a_write(dispatcher, disk)
    dispatcher.events([crossing()] * 2)
    dispatcher.writer.then(lambda: wiring.log.reset_counts("door"))
    dispatcher.events([crossing()] * 3)
    dispatcher.writer.then(lambda: None)
    dispatcher.events([crossing()])
    disk.works.set()
    wait_for(lambda: dispatcher.idle, "the events")
    assert (wiring.device.state("door")["lines"]["exit"]["right"], disk.commits) == (4, [1, 2, 3, 1])


def test_the_network_thread_never_waits_for_a_write(dispatcher, wiring, notebook, disk):
    dispatcher.events([crossing()] * 3)
    wait_for(lambda: dispatcher.idle, "the events")
    hold_a_write(dispatcher, disk)
    notebook.cursor.acknowledge(1)
    wiring.log.set_paused("door", True)
    assert notebook.owed() == [2, 3]
    assert wiring.log.is_paused("door")
    disk.works.set()
    wait_for(lambda: dispatcher.idle and not wiring.log.is_changed, "the note")
    assert notebook.owed() == [2, 3, 4]


def test_a_stuck_disk_is_a_problem_and_past_the_bound_holds_the_cameras(
    dispatcher, wiring, disk, monkeypatch
):
    monkeypatch.setattr(writer, "STUCK_COMMIT_S", 0)
    hold_a_write(dispatcher, disk)
    dispatcher.events([crossing()] * (writer.MAX_WAITING_EVENTS - 1))
    assert "the disk is slow" in wiring.problem("outbox")
    assert not dispatcher.writer.full
    dispatcher.events([crossing()])
    assert dispatcher.writer.full


def test_a_slow_disk_is_tried_until_it_is_quick_again_although_no_event_comes(
    dispatcher, wiring, monkeypatch
):
    monkeypatch.setattr(writer, "SLOW_COMMIT_S", -1)
    monkeypatch.setattr(writer, "PROBE_AFTER_S", (0, 0))
    dispatcher.events([crossing()])
    wait_for(lambda: wiring.problem("outbox"), "the problem")
    monkeypatch.setattr(writer, "SLOW_COMMIT_S", 60)
    wait_for(lambda: not wiring.problem("outbox"), "the problem to end")


@pytest.mark.parametrize("interval", ["COMMIT_INTERVAL_S", "LASTING_INTERVAL_S"])
def test_after_a_burst_events_share_commits_and_a_stop_stores_the_rest(
    dispatcher, wiring, notebook, disk, monkeypatch, interval
):
    monkeypatch.setattr(writer, "COMMIT_INTERVAL_S", 0)
    monkeypatch.setattr(writer, "LASTING_BURST", writer.COMMIT_BURST)
    monkeypatch.setattr(writer, interval, 3600)
    for count in range(1, writer.COMMIT_BURST + 1):
        dispatcher.events([crossing()])
        wait_for(lambda count=count: len(notebook.seqs) == count, "the event")
    for index in range(5):
        dispatcher.report(with_event(index), None)
        wait_for(lambda index=index: index in notebook.frames, "the result")
    wiring.close()
    assert disk.commits == [1] * writer.COMMIT_BURST + [5]


def test_a_slow_output_costs_the_oldest_results_and_no_event(dispatcher, wiring, notebook):
    notebook.may_draw.clear()
    for index in range(30):
        dispatcher.report(with_event(index), None)
    notebook.may_draw.set()
    wait_for(lambda: dispatcher.idle, "the output")
    assert notebook.seqs == list(range(1, 31))
    assert notebook.frames[-dispatcher_module.MAX_REPORTS :] == list(
        range(30 - dispatcher_module.MAX_REPORTS, 30)
    )
    assert dispatcher.dropped == 30 - len(notebook.frames) >= 29 - dispatcher_module.MAX_REPORTS
    assert "some are dropped" in wiring.problem("output")


def test_waiting_reports_are_bounded_in_bytes_and_each_camera_keeps_its_newest(dispatcher, notebook):
    alive = weakref.WeakSet()

    def in_4k(camera, index):
        alive.add(picture := Picture((np.zeros((2160, 3840), np.uint8),)))
        frame = replace(report(index).frame, load=lambda: picture)
        return replace(with_event(index), camera=camera, frame=frame)

    notebook.may_draw.clear()
    dispatcher.report(report(0), None)
    wait_for(lambda: notebook.is_held, "the drawing")
    for index in range(1, 21):
        dispatcher.report(in_4k("door", index), None)
        assert len(alive) == min(index, 4)  # Four take 31.6 MiB.
    dispatcher.report(in_4k("yard", 21), None)
    dispatcher.report(in_4k("yard", 22), None)
    dispatcher.report(in_4k("door", 23), None)
    assert len(alive) == 4
    notebook.may_draw.set()
    wait_for(lambda: dispatcher.idle, "the output")
    assert (notebook.frames, dispatcher.dropped) == ([0, 19, 20, 22, 23], 19)
    assert notebook.seqs == list(range(1, 24))


def test_an_output_that_raises_is_a_problem_and_stops_no_other(config):
    class Broken(Output):
        def stored(self, events):
            raise ZeroDivisionError

    with closing(Wiring(config, Broken, Notebook)) as wiring:
        wiring.events([crossing()])
        assert wiring.outputs[1].seqs == [1]
        assert "fault in edged" in wiring.problem("output")


def test_an_output_is_owed_the_end_of_the_tracks_that_the_last_run_left_open(config):
    with closing(Wiring(config, Notebook)) as wiring:
        wiring.events([event()])
    with closing(Wiring(config, Notebook)) as wiring:
        assert (wiring.outputs[0].owed(), wiring.log.recent(1)[0]["type"]) == ([1, 2], "left")

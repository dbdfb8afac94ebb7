"""When each kind of rule fires, on a board whose clocks the test moves."""

import json
import time

import pytest

from edged.config.camera import CameraConfig
from edged.outputs.alerts.rules import Observation, Rules
from scripts.conveyor.scene import MODEL, Conveyor
from tests.config.files import SMALLEST, load
from tests.pipeline.rig import Rig
from tests.support.history import Board, Clocks, at, event, listed

NOON = at("2026-06-02T12:00:00Z")


class Device:
    """Its rules, ticked each second as the daemon does. `restart` keeps only what the log would."""

    def __init__(self, folder, rule, clocks=None):
        self.folder, self.config = folder, load(f"{SMALLEST}alerts: {{a: {rule}}}")
        self.board = self.rules = None
        self.restart(clocks or Clocks(NOON, synced=True))

    def restart(self, clocks=None):
        memory = json.loads(json.dumps(self.rules.memory)) if self.rules else {}
        if self.board:
            self.board.log.close()
        self.board = Board(self.folder, clocks or self.board.clocks)
        self.clocks, clock = self.board.clocks, self.board.log.clock
        self.rules = Rules(self.config, clock.stamp, clock.age_s)
        self.rules.restore(memory, self.clocks.uptime_s)

    def tells(self, *events):
        return [each.message for each in self.rules.with_alerts(events or [event(NOON)]) if each.alert]

    def run(self, seconds, state=None, watching=True, problems=(), doubt_s=0.0):
        """The second at which each alert fired, with its message."""
        fired = []
        for second in range(seconds):
            cameras = {"door": Observation(state or {}, watching, doubt_s)}
            due = self.rules.due(cameras, dict.fromkeys(problems, "broken"), self.clocks.uptime_s)
            fired += [(second, each.message) for each in due]
            self.clocks.run(1)
        return fired


def queue(people, dogs=0):
    return {"objects": {"person": people + 5}, "zones": {"queue": {"person": people, "dog": dogs}}}


def garage(label):
    return {"label": None, "zone_labels": {"garage": label}}


VISIT = [
    event(NOON, "appeared"),
    event(NOON, "classified", kind="Postman"),
    event(NOON, "entered", zone="step"),
    event(NOON, way="in"),
    event(NOON, "lingered", zone="step", duration_s=29.9999),
    event(NOON, "exited", zone="step", duration_s=40, speed_kmh=54.2),
    event(NOON, "exited", zone="lawn", duration_s=1),
    event(NOON, "left", duration_s=200, reason="gone"),
    event(NOON, "left", duration_s=300, reason="interrupted"),
    event(NOON, "appeared", label="car", already_there=True),
    event(NOON, "appeared", label="cat", camera="yard"),
    event(NOON, "changed", label="open", zone="garage", previous="closed", camera="yard"),
]


@pytest.mark.parametrize(
    ("when", "messages"),
    [
        ("camera: door", ["door: person appeared"]),
        ("label: [Person, cat, car]", ["door: person appeared", "yard: cat appeared"]),
        ("already_there: true", ["door: car appeared"]),
        ("camera: door, already_there: [true, false]", ["door: person appeared", "door: car appeared"]),
        ("zone: step", ["door: person entered step"]),
        (
            "zone: step, type: [Entered, lingered]",
            ["door: person entered step", "door: person lingered in step after 30 s"],
        ),
        ("way: in", ["door: person crossed step going in"]),
        ("line: step, direction: right", []),
        ("kind: postman", ["door: person (Postman) was recognized"]),
        ("speed_kmh: {over: 50}", ["door: person exited step at 54 km/h"]),
        ("speed_kmh: {under: 50}", []),
        ("duration_s: {over: 60}", ["door: person left after 3 min"]),
        ("zone: garage, label: open, previous: closed", ["yard: garage is now open"]),
    ],
)
def test_a_rule_on_events(tmp_path, when, messages):
    assert Device(tmp_path, f"{{when: {{{when}}}}}").tells(*VISIT) == messages


def test_a_zone_that_is_drawn_over_a_parked_object_alerts_only_a_rule_that_asks(tmp_path, request):
    belt, rig = Conveyor(), Rig(model := request.getfixturevalue("load")(MODEL))
    pictures = (belt.picture(min(index / 5, belt.parts[0].crosses_s)) for index in range(1000))
    for _ in range(round(5 * belt.parts[0].crosses_s) + 15):
        rig.show(next(pictures))
    assert {(each.type, each.already_there) for each in rig.told} == {("appeared", False)}
    zones = {"bay": {"points": [[0.45, 0], [0.55, 0], [0.55, 1], [0.45, 1]]}}
    rig.camera.configure(CameraConfig(source="0", zones=zones), {"": model})
    for _ in range(15):
        rig.show(next(pictures))
    rules = {"plain": "{when: {zone: bay}}", "asking": "{when: {zone: bay, already_there: true}}"}
    assert [len(Device(tmp_path / name, rule).tells(*rig.told)) for name, rule in rules.items()] == [0, 1]


def test_the_cooldown_outlasts_restarts_and_no_step_of_the_clock_moves_it(tmp_path):
    device = Device(tmp_path, "{when: {line: step}, cooldown_s: 300}")
    assert (len(device.tells(event(NOON), event(NOON)))) == 1
    device.board.step_clock(86400)
    device.restart()
    device.clocks.run(299)
    assert not device.tells()
    device.board.step_clock(-30 * 86400)
    device.clocks.run(2)
    assert device.tells()


@pytest.mark.parametrize(
    ("off_s", "synced", "fires"),
    [(60, True, False), (4000, True, True), (4000, False, False), (-9000, True, False)],
)
def test_only_a_trusted_clock_counts_the_time_that_the_board_was_off(tmp_path, off_s, synced, fires):
    device = Device(tmp_path, "{when: {line: step}, cooldown_s: 3600}")
    assert device.tells()
    device.restart(Clocks(NOON + off_s, synced))
    assert bool(device.tells()) == fires
    device.clocks.run(3600)
    assert device.tells()


def test_a_count_must_hold_and_fires_once_until_it_has_ended(tmp_path):
    device = Device(tmp_path, "{when: {zone: queue, label: person, over: 3, for_s: 60}}")
    assert device.run(100, queue(3, dogs=2)) + device.run(59, queue(4)) + device.run(1, queue(3)) == []
    assert device.run(900, queue(4)) == [(60, "door: 4 × person in queue (for 60 s)")]
    device.restart()
    assert device.run(2, watching=False) + device.run(1, queue(0)) + device.run(100, queue(5)) == []
    assert [second for second, _ in device.run(1, queue(0)) + device.run(100, queue(4))] == [60]


def test_a_stored_rule_names_only_its_own_keys_so_that_an_upgrade_fires_nothing_again(tmp_path):
    device = Device(tmp_path, "{when: {zone: queue, over: 3}}")
    assert device.run(1, queue(4))
    assert device.rules.memory["a"]["when"] == "[('over', 3), ('zone', ('queue',))]"


def test_nothing_fires_while_the_camera_is_not_watching_or_may_not_be(tmp_path):
    device = Device(tmp_path, "{when: {zone: queue, under: 1, for_s: 10}}")
    assert device.run(9, queue(0)) + device.run(100, queue(0), watching=False) == []
    assert device.run(20, queue(0), doubt_s=5) == [(15, "door: no object in queue (for 15 s)")]


def test_too_few_is_not_told_before_the_objects_can_have_been_found(tmp_path):
    device = Device(tmp_path, "{when: {zone: queue, under: 1}}")
    assert device.run(2, queue(0)) + device.run(10, queue(1)) == []
    assert len(device.run(10, queue(0))) == 1


@pytest.mark.parametrize("zone", ["zone: garage, ", ""])
def test_a_label_must_be_known_throughout(tmp_path, zone):
    device = Device(tmp_path, f"{{when: {{{zone}label: open, for_s: 600}}}}")
    assert (
        device.run(599, garage("open")) + device.run(1, garage(None)) + device.run(700, garage("closed"))
        == []
    )
    assert device.run(700, garage("open")) == [(600, "door: garage is open (for 10 min)")]
    assert device.run(30, garage(None)) + device.run(700, garage("open")) == []
    assert len(device.run(700, garage("open"), watching=False) + device.run(700, garage("open"))) == 1


def test_what_holds_fires_when_the_cooldown_ends_and_the_hours_begin(tmp_path, monkeypatch):
    device = Device(tmp_path, '{when: {zone: queue, over: 0}, cooldown_s: 100, hours: "20:00-21:00"}')
    monkeypatch.setattr(time, "time", device.clocks.wall)
    device.clocks.now = time.mktime((2026, 6, 2, 19, 59, 0, 0, 0, -1))
    assert [second for second, _ in device.run(70, queue(1))] == [60]
    assert [second for second, _ in device.run(10, queue(0)) + device.run(200, queue(1))] == [80]


def test_each_part_has_a_problem_of_its_own_but_for_the_alert_itself(tmp_path):
    device = Device(tmp_path, "{when: {problem: any, for_s: 5}}")
    assert device.run(4, problems=["mqtt"]) + device.run(9, problems=["alerts.a"]) == []
    assert device.run(9, problems=["mqtt"]) == [(5, "mqtt: broken (for 5 s)")]
    assert device.run(9, problems=["mqtt", "cameras.door"]) == [(5, "cameras.door: broken (for 5 s)")]
    named = Device(tmp_path / "named", "{when: {problem: [cameras.door, models]}}")
    fired = named.run(1, problems=["mqtt", "cameras.door2", "cameras.door.detail", "models.m"])
    assert fired == [(0, "cameras.door.detail: broken"), (0, "models.m: broken")]


def test_an_alert_is_stored_with_its_event_and_changes_no_count_or_seq(tmp_path):
    device = Device(tmp_path, "{when: {line: step}, message: Hello}")
    first, alert, second, _ = device.board.add(device.rules.with_alerts([event(NOON), event(NOON)]))
    assert (alert["event"], alert["message"], "stamp" in alert) == (first, "Hello", False)
    assert (first["seq"], second["seq"]) == (1, 2)
    device.restart()
    assert device.board.state["lines"]["step"]["left"] == 2
    assert device.board.add([event(NOON)])[0]["seq"] == 3
    assert listed(device.board.reader, types=("alert",))[0] == alert
    assert listed(device.board.reader, before=second["id"]) == [first, alert]

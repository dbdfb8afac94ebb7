"""What a broker's ACL refuses waits until the ACL is mended."""

import pytest

from edged.outputs.mqtt.client import refusals
from tests.mqtt.device import event
from tests.mqtt.peers import retained
from tests.support.broker import AclMosquitto
from tests.support.waiting import wait_for

CAMERAS = {"door": {}, "yard": {}}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch, quick_logins):
    monkeypatch.setattr(refusals, "RETRY_S", 0.2)


def seqs(heard, camera):
    return [each["seq"] for each in heard.values(f"{camera}/event")]


@pytest.mark.parametrize("hangs_up", [False, True])
def test_refused_events_wait_and_block_no_other_camera(tmp_path, start, hangs_up):
    with AclMosquitto(
        tmp_path / "broker", "edged/porch/camera/yard/event", 0 if hangs_up else 1000
    ) as broker:
        heard = broker.subscribe()
        device = start(broker.port, cameras=CAMERAS)
        device.events([event(camera=camera) for camera in ["yard", "door"] * 30])
        heard.wait("event", lambda last: last["seq"] == 60)
        device.wait_problem("camera/yard/event: not authorized")
        assert seqs(heard, "yard") == []

        broker.deny(None)
        heard.wait("event", lambda last: last["seq"] == 59)
        assert seqs(heard, "yard") == list(range(1, 60, 2))
        assert seqs(heard, "door") == list(range(2, 61, 2))
        assert (device.wait_idle().mqtt.problem, device.cursor.dropped) == (None, 0)
        assert hangs_up or heard.values("porch/status") == ["online"]


def test_refused_events_outlast_a_restart(tmp_path, start):
    with AclMosquitto(tmp_path / "broker", "edged/porch/camera/+/event") as broker:
        heard = broker.subscribe()
        device = start(broker.port)
        device.events([event("changed", track=None)] * 45)
        device.wait_problem("not authorized")
        device.close()
        broker.deny(None)
        start(broker.port).wait_idle()
        heard.wait("event", lambda last: last["seq"] == 45)
        assert seqs(heard, "door") == list(range(1, 46))


def test_a_refused_status_is_sent_once_it_is_allowed(tmp_path, start):
    with AclMosquitto(tmp_path / "broker", "edged/porch/status") as broker:
        device = start(broker.port)
        device.wait_problem("edged/porch/status: not authorized")
        broker.deny(None)
        wait_for(lambda: device.mqtt.problem is None)
        assert retained(broker)["edged/porch/status"] == "online"


@pytest.mark.parametrize(
    ("size", "outcome"), [(300, "REFUSED"), (3000, "REFUSED"), (9000, "TOO_LARGE")], ids=str
)
def test_a_bare_hang_up_is_put_down_to_size_only_if_nothing_as_large_has_passed(size, outcome):
    known = refusals.Refusals()
    known.accepted("discovery", 5000, acknowledged=True)
    known.accepted("snapshot", 70_000, acknowledged=False)
    for _ in range(4):
        known.hung_up([("event", size)])
    assert known.expected("event", size).name == outcome

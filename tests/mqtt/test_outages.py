import fcntl
import itertools
import socket
import termios
import threading
import time
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pytest

from edged.core import watchdog
from edged.outputs.mqtt.client import link, network, unconfirmed
from edged.outputs.mqtt.client.connect import Connector
from edged.outputs.mqtt.client.failures import BrokerError
from edged.outputs.mqtt.client.refusals import Refusals
from edged.outputs.mqtt.client.unconfirmed import Bandwidth
from edged.outputs.mqtt.topics import Message
from tests.mqtt.device import crossing, event, make_config, report
from tests.mqtt.peers import Wire, retained
from tests.support.broker import Mosquitto
from tests.support.process import free_port
from tests.support.waiting import wait_for


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(link, "RECEIPT_EVERY_S", 0.1)
    monkeypatch.setattr(link, "SILENT_S", 2.0)


def publish_until(device, condition, frames):
    wait_for(lambda: device.publisher.result(report(next(frames))) or condition())


def test_after_an_outage_events_and_state_arrive_and_stale_results_do_not(broker, start):
    device = start(broker.port, results="changes")
    device.publisher.health({"state": "ok"})
    device.publisher.snapshot("door", b"\xff\xd8", None)
    device.publisher.result(report(0))
    device.wait_idle()
    broker.kill()
    device.wait_problem("refuses the connection")
    device.publisher.result(report(1))
    device.events([event(track=1), event(track=2), event("left", track=1)])
    assert (device.mqtt.connected, device.mqtt.idle, device.cursor.waiting) == (False, False, 3)

    broker.start()
    device.wait_idle()
    heard = broker.subscribe()
    device.publisher.result(report(2))
    assert heard.wait("result")["frame"] == 2
    assert (device.mqtt.problem, device.cursor.waiting, device.cursor.dropped) == (None, 0, 0)
    assert retained(broker) == {
        "edged/porch/status": "online",
        "edged/porch/health": {"state": "ok"},
        "edged/porch/camera/door/status": "offline",
        "edged/porch/camera/door/view": {"view": "ok", "position_s": 0},
        "edged/porch/camera/door/coverage": {"watching": False, "reason": "offline", "position_s": 0},
        "edged/porch/camera/door/state": {"objects": {"person": 1}, "zones": {}, "lines": {}},
    }


def test_results_from_before_a_failed_first_try_are_not_delivered(broker, start):
    heard = broker.subscribe()
    device = start(port := free_port())
    device.publisher.result(report(0))
    device.wait_problem("refuses the connection")
    with Wire(broker.port, port=port):
        device.wait_idle().publisher.result(report(1))
        assert heard.wait("result")["frame"] == 1


def test_a_frozen_broker_is_noticed_costs_no_memory_and_loses_no_event(broker, start, impatient):
    heard = broker.subscribe("edged/+/camera/+/event")
    device = start(broker.port).wait_idle()
    broker.freeze()
    device.events([event(track=n) for n in range(1, 51)])
    tracemalloc.start()
    for index in range(2000):
        device.publisher.image("door", bytes(100_000) + bytes([index % 256]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    device.wait_problem("does not answer")
    assert "mqtt" not in watchdog.stalled()

    broker.thaw()
    heard.wait("event", lambda last: last["seq"] == 50)
    assert list(dict.fromkeys(each["seq"] for each in heard.values("event"))) == list(range(1, 51))


def test_a_link_that_dies_in_silence_is_replaced_long_before_the_keepalive(broker, start, impatient):
    heard, frames = broker.subscribe(), itertools.count()
    with Wire(broker.port) as wire:
        device = start(wire.port, keepalive_s=3600).wait_idle()
        wire.go_dead()
        publish_until(device, lambda: heard.values("result"), frames)
        assert wire.connections == 2
        assert heard.values("result")[0]["frame"] > 10
        assert heard.values("porch/status")[-1] == "online"


@pytest.mark.parametrize("picture", [False, True])
def test_a_link_that_dies_in_silence_is_given_up_in_time_to_be_back_within_ten_seconds(
    tmp_path, broker, monkeypatch, picture
):
    """On a made-up clock, so that a busy machine cannot change the answer."""
    config, bandwidth, now = make_config(tmp_path, broker.port).mqtt, Bandwidth(), time.monotonic()
    with Wire(broker.port) as wire:
        connection = Connector(config.model_copy(update={"port": wire.port}), "porch", None).connect()
        wire.go_dead()
        died_at = now
        for module in (link, unconfirmed):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now))
        dead = link.Link(config, connection, Refusals(), bandwidth)
        if picture:
            dead.send(Message("snapshot", bytes(int(bandwidth.picture_bytes))))
        with pytest.raises(BrokerError, match="does not answer"):
            while now - died_at < 60:
                dead.send(Message("result", bytes(300)))
                dead.wait(0.001, None)
                # The kernel's late ACK takes real time, and would count as progress seconds later.
                wait_for(lambda: not any(fcntl.ioctl(connection.socket, termios.TIOCOUTQ, bytes(4))))
                now += 0.2
        dead.close(politely=False)
    assert 5 < now - died_at < 9


def test_a_link_that_breaks_as_a_receipt_is_asked_for_is_an_ordinary_hang_up(tmp_path, broker):
    config = make_config(tmp_path, broker.port).mqtt
    connection = Connector(config, "porch", None).connect()
    breaking = link.Link(config, connection, Refusals())
    breaking.send(Message("health", b"{}"), lambda _: None)
    connection.socket.shutdown(socket.SHUT_WR)
    with pytest.raises(BrokerError, match="ended the connection"):
        breaking.wait(0.001, None)


def test_the_will_says_offline_for_a_device_that_is_cut_off(broker, start):
    heard = broker.subscribe()
    with Wire(broker.port) as wire:
        device = start(wire.port).wait_idle()
        wire.go_dead()
        device.close()
        heard.wait("porch/status", lambda status: status == "offline")


def test_a_fault_on_the_network_thread_does_not_end_it(broker, start, caplog):
    heard = broker.subscribe()
    device = start(broker.port, predict=True).wait_idle()
    device.cursor.read, working = None, device.cursor.read
    device.events([event()])
    device.wait_problem("a fault in edged (TypeError)")
    device.cursor.read = working
    assert heard.wait("event")["seq"] == 1
    assert "Traceback" in caplog.text


def test_slow_dns_is_no_stall_and_does_not_hold_up_the_end(broker, start, monkeypatch):
    heard = broker.subscribe()
    asked, release, resolve = threading.Event(), threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(network, "CLOSE_S", 0.1)
    monkeypatch.setattr(network, "FLUSH_S", 0.05)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: asked.set() or (release.wait() and resolve(*a)))
    device = start(broker.port, client_id="late")
    asked.wait()
    with monkeypatch.context() as later:
        later.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
        assert "mqtt" not in watchdog.stalled()
    device.close()
    release.set()
    broker.wait_for_log("Client late disconnected")
    assert heard.messages == []


@pytest.mark.parametrize(
    ("limit", "old"), [("max_packet_size", False), ("message_size_limit", False), ("max_packet_size", True)]
)
def test_what_is_too_large_for_the_broker_is_reported_and_blocks_nothing(
    tmp_path, start, quick_logins, limit, old
):
    with (
        Mosquitto(tmp_path / "broker", f"allow_anonymous true\n{limit} 2000") as broker,
        Wire(broker.port, old) as wire,
    ):
        heard = broker.subscribe()
        device = start(wire.port)
        large = replace(crossing(), zone="x" * 3000)
        device.events([crossing(), large, crossing(), large, crossing()])
        device.publisher.snapshot("door", bytes(5000), None)
        heard.wait("event", lambda last: last["seq"] == 5)
        device.wait_idle().publisher.result(report(9))

        assert heard.wait("result")["frame"] == 9
        assert list(dict.fromkeys(each["seq"] for each in heard.values("event"))) == [1, 3, 5]
        assert device.cursor.dropped == 2
        assert "the broker refuses messages on edged/porch/camera/door/" in device.mqtt.problem
        assert "size" in device.mqtt.problem


def test_a_broker_that_takes_few_at_a_time_gets_them_all(tmp_path, start):
    with Mosquitto(tmp_path / "broker", "allow_anonymous true\nmax_inflight_messages 2") as broker:
        heard = broker.subscribe("edged/+/camera/+/event")
        start(broker.port).events([crossing()] * 100)
        heard.wait("event", lambda last: last["seq"] == 100)
        assert [each["seq"] for each in heard.values("event")] == list(range(1, 101))

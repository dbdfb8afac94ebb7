"""A weak mobile link: 64 kbit/s with a round trip of 600 ms, in front of a real Mosquitto."""

import itertools
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edged.core.problems import Problems
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.imaging.draw import encode_jpeg, encode_within
from edged.outputs.mqtt.client import delivery, link
from tests.mqtt.device import LINE, Device, crossing, event, make_config, report
from tests.mqtt.peers import Wire
from tests.mqtt.people import EXIT, TABLE, one_visit
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.process import Process, free_port
from tests.support.waiting import wait_for

BYTES_PER_S = 8000
BUFFERS = {"felt at once": 4096, "behind a hop that buffers": 0}


@contextmanager
def slow_link(folder, broker, receive_buffer):
    """Gives the port to connect to."""
    port = free_port()
    command = [sys.executable, needs.ROOT / "tests/support/slow_link.py", port, broker.port, receive_buffer]
    with Process(command, folder / f"link-{port}.log", port):
        yield port


@pytest.mark.slow
@pytest.mark.parametrize("receive_buffer", BUFFERS.values(), ids=BUFFERS)
def test_a_visit_to_a_720p_camera_arrives_on_one_connection_with_small_snapshots(
    tmp_path, broker, receive_buffer
):
    camera = {"source": str(one_visit(tmp_path)), "loop": True, "objects": ["person"], "snapshots": True}
    heard = broker.subscribe()
    with slow_link(tmp_path, broker, receive_buffer) as port:
        config = {
            "device": "box",
            "mqtt": {"host": "127.0.0.1", "port": port},
            "models": {"ssd": {"path": str(needs.shared(needs.SSD))}},
            "cameras": {"room": camera | {"zones": {"table": TABLE}, "lines": {"exit": EXIT}}},
        }
        with Daemon(tmp_path, config):
            last = heard.wait("event", lambda each: each["type"] == "left", timeout=120)
            heard.wait("snapshot")
            assert heard.values("box/status") == ["online"]
    assert [each["seq"] for each in heard.values("event")][: last["seq"]] == list(range(1, last["seq"] + 1))
    assert max(map(len, heard.values("snapshot"))) < 2 * BYTES_PER_S
    assert len(heard.values("result")) > 5


@pytest.mark.slow
@pytest.mark.parametrize("receive_buffer", BUFFERS.values(), ids=BUFFERS)
def test_an_event_never_has_more_than_four_seconds_of_bytes_ahead_of_it(
    tmp_path, broker, start, receive_buffer
):
    heard, frames = broker.subscribe(), itertools.count()
    with slow_link(tmp_path, broker, receive_buffer) as port:
        device = start(port).wait_idle()
        publisher = device.publisher

        def flood():
            publisher.result(report(next(frames)))
            publisher.image("door", b"\xff" * publisher.picture_bytes)
            publisher.snapshot("door", b"\xff" * publisher.picture_bytes, None)

        for seq in range(1, 5):
            wait_for(lambda: flood() or len(heard.values("result")) > 20 * seq)  # noqa: B023
            device.events([crossing()])
            before = len(heard.messages)
            wait_for(lambda: flood() or len(heard.values("event")) == seq)  # noqa: B023
            ahead = itertools.takewhile(lambda each: "event" not in each.topic, heard.messages[before:])
            assert sum(len(each.topic) + len(each.payload) for each in ahead) < 4 * BYTES_PER_S
        assert heard.values("porch/status") == ["online"]


@pytest.mark.slow
def test_a_message_that_outlasts_the_silence_rule_and_the_keepalive_keeps_its_connection(
    tmp_path, broker, start
):
    heard, picture = broker.subscribe(), b"\xff" * 70_000
    with slow_link(tmp_path, broker, BUFFERS["behind a hop that buffers"]) as port:
        device = start(port, keepalive_s=3).wait_idle()
        device.publisher.snapshot("door", picture, None)
        assert heard.wait("snapshot") == picture
        device.wait_idle()
        assert heard.values("porch/status") == ["online"]


@pytest.mark.slow
def test_a_link_that_slows_down_at_once_is_kept_after_one_new_connection(
    tmp_path, broker, start, monkeypatch
):
    monkeypatch.setattr(link, "SILENT_S", 2.5)
    heard, picture = broker.subscribe(), b"\xff" * 30_000
    with slow_link(tmp_path, broker, 0) as port, Wire(port) as wire:
        device = start(wire.port).wait_idle()
        device.publisher.network.bandwidth.bytes_per_s = 1e6  # As measured before it slowed down.
        device.publisher.snapshot("door", picture, None)
        wait_for(lambda: wire.connections == 2)
        assert heard.wait("snapshot") == picture
        device.wait_idle()
        assert wire.connections == 2
        assert device.publisher.picture_bytes < 2.5 * BYTES_PER_S


def test_what_waits_goes_out_by_priority(broker, start):
    heard = broker.subscribe()
    device = start(broker.port, cameras={"door": {"lines": {"exit": LINE}}}).wait_idle()
    publisher = device.publisher
    heard.wait("porch/status")
    heard.clear()
    with paused(publisher):
        publisher.snapshot("door", b"\xff\xd8", None)
        publisher.reply(b'{"id": "a", "ok": true}')
        device.camera_status("door", "online")
        device.events([crossing()])
        publisher.result(report())
        publisher.health({"state": "ok"})
    heard.wait("snapshot")
    order = [message.topic.rpartition("/")[2] for message in heard.messages]
    assert order == ["status", "event", "state", "health", "reply", "result", "snapshot"]


@contextmanager
def paused(publisher):
    """Holds the network thread at the start of its round."""
    held, released = threading.Event(), threading.Event()
    publisher.network._overdue.check = lambda: held.set() or released.wait()
    held.wait()
    yield
    released.set()


def test_health_is_not_held_up_by_a_long_queue_of_events(tmp_path, broker, start, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_WAIT_S", 1.0)
    heard = broker.subscribe()
    with slow_link(tmp_path, broker, 0) as port:
        device = start(port).wait_idle()
        assert device.mqtt.problem is None
        device.events([replace(crossing(), time=time.time() + 1e6)] * 2000)  # The clock stepped back.
        device.wait_problem("events have waited over a minute")
        device.publisher.health({"state": "degraded"})
        heard.wait("health")
        assert device.mqtt.connected and device.cursor.waiting > 1000


@pytest.mark.parametrize(("age_s", "is_overdue"), [(61, True), (0, False)])
def test_after_a_restart_an_event_keeps_its_age(tmp_path, start, monkeypatch, age_s, is_overdue):
    with closing(Device(tmp_path, free_port())) as away:
        away.events([replace(crossing(), time=(then := time.time()))])
    monkeypatch.setattr(
        delivery, "time", SimpleNamespace(monotonic=time.monotonic, time=lambda: then + age_s)
    )
    problem = start(free_port()).wait_problem("refuses the connection")
    assert ("events have waited over a minute" in problem) == is_overdue


def test_the_wait_is_that_of_the_oldest_event_whatever_the_wall_clock_does(tmp_path, monkeypatch):
    now, log = 0, EventLog(make_config(tmp_path, 1), Problems(), SystemClocks())
    (cursor := log.cursor("mqtt")).open(1000)
    monkeypatch.setattr(delivery, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: 3e9))
    watch, found = delivery.OverdueEvents(cursor), []
    watch.check()
    for now in range(1, 301):  # One event a second. They leave after 50 s, then not at all, then at once.
        log.append([event()])
        cursor.acknowledge(max(0, now - 50) if now <= 150 else 100 if now <= 200 else now - 1)
        watch.check()
        found += [now] * watch.found
    log.close()
    assert found == list(range(162, 201))


def test_a_fast_link_and_a_small_limit_decide_the_size_of_pictures(tmp_path, broker, start):
    fast = start(broker.port).publisher
    wait_for(lambda: fast.snapshot("door", bytes(fast.picture_bytes), None) or fast.picture_bytes > 200_000)
    with Mosquitto(tmp_path / "small", "allow_anonymous true\nmax_packet_size 5000") as small:
        heard, limited = small.subscribe(), start(small.port, device="shed").wait_idle().publisher
        limited.snapshot("door", b"\xff" * limited.picture_bytes, None)
        assert len(heard.wait("snapshot")) > 4000


@pytest.mark.parametrize("max_bytes", [10**6, 40_000, 8000, 3000, 0])
def test_a_picture_shrinks_until_it_fits_and_keeps_its_shape(max_bytes):
    rgb = cv2.resize(np.random.default_rng(1).integers(0, 256, (27, 48, 3), np.uint8), (1280, 720))
    jpeg = encode_within(rgb, max_bytes)
    height, width, _ = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape
    assert width / height == pytest.approx(16 / 9, abs=0.02)
    if max_bytes == 10**6:
        assert jpeg == encode_jpeg(rgb)
    else:
        assert width == 160 or max_bytes / 2 < len(jpeg) <= max_bytes

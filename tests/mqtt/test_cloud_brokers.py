"""Brokers that want a WebSocket or ALPN, or that limit what may be sent."""

import itertools
import random
import re

import psutil
import pytest
import yaml

from edged.core.errors import ConfigError
from edged.outputs.mqtt.client import link, rate_limit, refusals
from edged.outputs.mqtt.topics import Message
from tests.mqtt.cloud import AlpnFront, RateLimitFront
from tests.mqtt.device import LINE, crossing, event, make_config
from tests.mqtt.peers import Wire, retained
from tests.support.broker import Mosquitto
from tests.support.certificates import Authority
from tests.support.needs import ROOT
from tests.support.process import free_port
from tests.support.waiting import wait_for

OPEN = "allow_anonymous true\n"


def seqs(heard):
    return list(dict.fromkeys(each["seq"] for each in heard.values("event")))


@pytest.mark.parametrize("tls", [False, True])
def test_a_websocket_carries_events_commands_and_a_large_picture(tmp_path, start, doctor, tls):
    authority, port = Authority(tmp_path / "ca"), free_port()
    listener = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"
    settings = {"tls": {"ca": authority.cert}} if tls else {}
    with Mosquitto(tmp_path / "broker", OPEN + listener + tls * authority.mosquitto_settings()) as broker:
        sockets = psutil.Process(broker.process.pid).net_connections
        wait_for(lambda: ("127.0.0.1", port) in [each.laddr for each in sockets()])
        heard = broker.subscribe()
        device = start(port, websocket="/mqtt", **settings).wait_idle()
        picture = b"\xff\xd8" + random.Random(1).randbytes(1_000_000)  # Too much to write in one go.
        device.publisher.snapshot("door", picture, None)
        assert heard.wait("snapshot") == picture
        device.events([crossing()] * 50)
        heard.wait("event", lambda last: last["seq"] == 50)
        heard.publish("edged/porch/command", {"command": "reload"})
        assert wait_for(lambda: device.commands)[0].name == "reload"
        assert heard.values("porch/status") == ["online"]

        assert "through a WebSocket" in doctor(port, websocket=True, **settings)
        assert "mqtt.websocket" in doctor(port, **settings)
        assert "opens no WebSocket" in doctor(broker.port, websocket="/mqtt")


@pytest.mark.parametrize(
    ("settings", "path", "port"),
    [
        ({"websocket": "mqtt"}, "/mqtt", 80),
        ({"websocket": "Yes", "tls": True}, "/mqtt", 443),
        ({"websocket": "/ws?to=https://a", "tls": True}, "/ws?to=https://a", 443),
        ({"websocket": False, "tls": True}, None, 8883),
    ],
)
def test_a_websocket_has_the_ports_of_the_web(tmp_path, settings, path, port):
    config = make_config(tmp_path, None, **settings).mqtt
    assert (config.websocket, config.port) == (path, port)


@pytest.mark.parametrize("path", ["wss://broker.example/mqtt", "/a b", "/a\r\nHost: b", 9001, ""])
def test_what_is_no_websocket_path_is_refused(tmp_path, path):
    with pytest.raises(ConfigError, match="give only the path"):
        make_config(tmp_path, 1, websocket=path)


def test_the_documented_aws_config_passes_a_front_that_wants_alpn(tmp_path, broker, start, doctor):
    page = (ROOT / "docs/mqtt.md").read_text()
    documented = yaml.safe_load(re.search(r"### AWS IoT Core.*?```yaml\n(.*?)```", page, re.S)[1])["mqtt"]
    authority = Authority(tmp_path / "ca")
    cert, key = authority.issue("porch")
    tls = documented["tls"] | {"ca": authority.cert, "cert": cert, "key": key}
    settings = {name: value for name, value in documented.items() if name not in ("host", "port")}
    heard = broker.subscribe()
    with AlpnFront(broker.port, authority, "x-amzn-mqtt-ca") as front:
        start(front.port, **settings | {"tls": tls}).events([event()])
        assert heard.wait("event")["seq"] == 1
        assert "mqtt.tls.alpn" in doctor(front.port, tls=tls | {"alpn": None})


@pytest.mark.parametrize(
    ("limits", "old", "settings", "terms"),
    [
        ("retain_available false", False, {}, "MQTT 5, without retained messages;"),
        ("max_qos 0", False, {}, "MQTT 5, at QoS 0 only;"),
        ("retain_available false\nmax_qos 0", False, {}, "MQTT 5, without retained messages, at QoS 0 only;"),
        ("retain_available false", True, {"retain": False}, "MQTT 3.1.1, without retained messages;"),
        ("max_qos 0", True, {"qos": 0}, "MQTT 3.1.1, at QoS 0 only;"),
    ],
)
def test_a_broker_without_retain_or_qos_1_gets_all_that_it_allows(
    tmp_path, start, doctor, limits, old, settings, terms
):
    with Mosquitto(tmp_path / "broker", OPEN + limits) as broker, Wire(broker.port, old) as wire:
        assert terms in doctor(wire.port, **settings)
        if old:
            assert "set mqtt.retain: false or mqtt.qos: 0" in doctor(wire.port)
        heard = broker.subscribe()
        device = start(wire.port, **settings)
        device.events([crossing()] * 50)
        heard.wait("event", lambda last: last["seq"] == 50)
        assert seqs(heard) == list(range(1, 51))
        assert (device.wait_idle().mqtt.problem, device.cursor.dropped) == (None, 0)
        assert heard.values("porch/status") == ["online"]

        late = broker.subscribe()
        device.publisher.health({"state": "ok"})
        assert late.wait("porch/status") == "online"
        late.wait("door/state")
        wire.go_dead()
        device.close()
        heard.wait("porch/status", lambda status: status == "offline")  # The will.


def test_at_qos_0_an_event_stays_until_the_broker_has_read_it(tmp_path, start, monkeypatch):
    monkeypatch.setattr(link, "SILENT_S", 2.0)
    with Mosquitto(tmp_path / "broker", OPEN + "max_qos 0") as broker, Wire(broker.port) as wire:
        heard = broker.subscribe()
        device = start(wire.port).wait_idle()
        wire.go_dead()
        device.events([event()])
        assert heard.wait("event")["seq"] == 1


@pytest.mark.parametrize(
    ("acl", "words"),
    [
        ("topic readwrite edged/porch/#", "accepts MQTT 5"),
        ("topic readwrite edged/shed/#", "not authorized"),
    ],
)
def test_doctor_tries_to_publish_and_leaves_nothing_behind(tmp_path, doctor, acl, words):
    (tmp_path / "acl").write_text(f"{acl}\ntopic readwrite end\n")
    with Mosquitto(tmp_path / "broker", f"{OPEN}acl_file {tmp_path / 'acl'}") as broker:
        assert words in doctor(broker.port)
        assert retained(broker) == {}


def each_retained_topic(topic, is_retained):
    return is_retained and topic


def all_retained(_topic, is_retained):
    return is_retained


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind_of", "objection", "old"),
    [
        (each_retained_topic, "puback", False),
        (each_retained_topic, "disconnect", False),
        (each_retained_topic, "hang-up", True),
        (each_retained_topic, "silence", True),
        (all_retained, "puback", False),
        (all_retained, "hang-up", False),
    ],
)
def test_a_broker_that_limits_rates_is_not_flapped(broker, start, monkeypatch, kind_of, objection, old):
    monkeypatch.setattr(link, "SILENT_S", 2.0)
    monkeypatch.setattr(refusals, "RETRY_S", 1.0)
    heard, count = broker.subscribe(), itertools.count(1)
    with RateLimitFront(broker.port, kind_of, objection, old) as front:
        device = start(front.port, cameras={"door": {"lines": {"exit": LINE}}})
        objections, states_before = None, 0

        def three_states_pass_in_peace():
            nonlocal objections, states_before
            device.events([crossing(next(count))])
            if objections != (now := (front.connections, front.throttled_messages)):
                objections, states_before = now, len(heard.values("state"))
            return len(heard.values("state")) - states_before >= 3

        wait_for(three_states_pass_in_peace)
        crossings = next(count) - 1
        heard.wait("state", lambda state: state["lines"]["exit"]["right"] == crossings)
        assert device.wait_idle().mqtt.problem is None
        assert retained(broker)["edged/porch/status"] == "online"
        assert seqs(heard) == list(range(1, crossings + 1))
        assert front.throttled_messages > 0
        assert front.connections <= {"puback": 1, "disconnect": 3}.get(objection, 10)


def test_throttled_events_wait_and_none_is_dropped(broker, start, monkeypatch):
    monkeypatch.setattr(refusals, "RETRY_S", 0.2)
    heard = broker.subscribe()
    with RateLimitFront(broker.port, lambda topic, _: topic.endswith("/event"), "puback") as front:
        device = start(front.port).wait_idle()
        device.events([crossing()] * 3)
        heard.wait("event", lambda last: last["seq"] == 3)
        device.wait_idle()
        assert (sorted(seqs(heard)), device.cursor.dropped, front.connections) == ([1, 2, 3], 0, 1)
        assert front.throttled_messages > 0


def test_doctor_passes_a_broker_that_allows_one_login_a_second(broker, doctor):
    with RateLimitFront(broker.port, each_retained_topic, "hang-up", old=True) as front:
        assert "accepts MQTT 3.1.1" in doctor(front.port)


def test_a_rate_limit_is_forgotten_after_an_hour_of_peace(monkeypatch):
    now, limit, state = 0.0, rate_limit.RateLimit(), Message("state", b"{}", retain=True)
    monkeypatch.setattr(rate_limit, "time", type("Clock", (), {"monotonic": lambda: now}))
    limit.exceeded(retained=True, sent_at=now)
    for now, waits in [(1.0, True), (3000.0, True), (3700.0, False)]:  # noqa: B007
        limit.sent(state)
        assert (limit.delay_s(state) > 1) == waits

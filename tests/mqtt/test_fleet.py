"""The Mosquitto files that the manual offers, and a long backlog."""

import re
import subprocess
from contextlib import closing

import psutil
import pytest

from tests.mqtt.device import Device, crossing, event, report
from tests.mqtt.peers import ask, echo, password_file
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.certificates import Authority
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.test_recipes import section

FILES = needs.ROOT / "config/mosquitto"


def test_the_acl_lets_a_device_do_all_its_work_and_speak_for_no_other(tmp_path, start):
    users = password_file(tmp_path, porch="x", operator="x", caller="x", homeassistant="x")
    with Mosquitto(tmp_path / "broker", f"password_file {users}\nacl_file {FILES / 'acl'}") as broker:
        operator, caller, home = (
            broker.subscribe(prepare=lambda client, user=user: client.username_pw_set(user, "x"))
            for user in ("operator", "caller", "homeassistant")
        )
        login = {"username": "porch", "password": "x"}
        device = start(broker.port, **login, home_assistant=True, predict=True, on_predict=echo).wait_idle()
        other = start(broker.port, device="shed", **login)
        other.wait_problem("not authorized")
        device.events([event()])
        operator.publish("edged/porch/command", {"command": "pause"})
        ask(caller, 1, "picture")

        assert operator.wait("event")["device"] == home.wait("config")["device"]["name"] == "porch"
        assert caller.wait("caller/1") == "detector: picture"
        assert wait_for(lambda: device.commands)[0].name == "pause"
        assert device.mqtt.problem is None
        assert operator.values("shed/status") == caller.values("event") == []


def test_on_the_recipes_broker_a_device_can_neither_command_nor_watch_another(tmp_path, start):
    script = re.search(r"(?s)```sh\n(.*?)```", section("A broker for several machines"))[1]
    script = re.sub(r"(mosquitto_passwd) (.*?) +#.*", r"\1 -b \2 x", script).replace("sudo ", "")
    script = re.sub(r"(?m)^(chown|systemctl).*| -o mosquitto|listener 1883", "", script)
    (tmp_path / "conf.d").mkdir()
    script = f"{script}mosquitto_passwd -b /etc/mosquitto/passwords shed x".replace(
        "/etc/mosquitto", str(tmp_path)
    )
    subprocess.run(["sh", "-ec", script], cwd=needs.ROOT, check=True)
    settings = (tmp_path / "conf.d/network.conf").read_text() + "max_queued_messages 1000"  # Its default.
    with Mosquitto(tmp_path / "broker", settings) as broker:
        operator, shed = (
            broker.subscribe(prepare=lambda client, user=user: client.username_pw_set(user, "x"))
            for user in ("operator", "shed")
        )
        device = start(broker.port, username="porch", password="x").wait_idle()
        shed.publish("edged/porch/command", {"command": "pause"})
        operator.publish("edged/porch/command", {"command": "resume"})
        assert [command.name for command in wait_for(lambda: device.commands)] == ["resume"]
        device.publisher.snapshot("door", b"\xff\xd8", None)
        operator.wait("snapshot")
        operator.publish("edged/shed/command", "the end")
        shed.wait("command")
        assert [message.topic for message in shed.messages] == ["edged/shed/command"]
        assert device.mqtt.problem is None


def test_the_bridge_carries_events_up_and_commands_down_and_keeps_results_local(tmp_path, start):
    authority = Authority(tmp_path / "certs")
    cert, key = authority.issue("site")
    with Mosquitto(
        tmp_path / "centre",
        authority.mosquitto_settings() + "require_certificate true\nuse_identity_as_username true",
    ) as centre:
        heard = centre.subscribe(prepare=lambda client: client.tls_set(authority.cert, cert, key))
        bridge = (FILES / "bridge.conf").read_text().replace("/etc/mosquitto/certs", str(authority.folder))
        bridge = bridge.replace("central.example:8883", f"127.0.0.1:{centre.port}")
        with Mosquitto(tmp_path / "site", f"allow_anonymous true\n{bridge}") as site:
            device = start(site.port)
            heard.wait("porch/status")
            device.publisher.result(report())
            device.wait_idle().events([event()])
            heard.wait("event")
            heard.publish("edged/porch/command", {"command": "reload"})
            assert wait_for(lambda: device.commands)[0].name == "reload"
            assert heard.values("result") == []


@pytest.mark.slow
def test_draining_100000_events_keeps_memory_flat_and_results_flowing(tmp_path, broker, start):
    with closing(Device(tmp_path, free_port())) as away:
        for _ in range(100):
            away.events([crossing()] * 1000)
    heard, process = broker.subscribe("edged/+/camera/+/result"), psutil.Process()
    before = process.memory_info().rss
    device = start(broker.port)
    samples = []

    def a_result_gets_through():  # On a busy machine, one that has waited too long is rightly dropped.
        device.publisher.result(report(len(samples)))
        return any(message.value["frame"] == len(samples) for message in list(heard.messages))

    while device.cursor.waiting:
        wait_for(a_result_gets_through)
        heard.clear()  # The subscriber lives in the process that is measured.
        samples.append(process.memory_info().rss)
    assert len(samples) > 10
    assert max(samples) - before < 15e6  # The events are 25 MB.
    assert device.cursor.dropped == 0

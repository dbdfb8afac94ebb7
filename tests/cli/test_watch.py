import json
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from edged.cli.watch_fleet import Fleet
from edged.cli.watch_text import describe
from edged.outputs.mqtt.client.probe import Received
from tests.mqtt.device import Device, crossing, make_config, report
from tests.support.process import Process, edged, free_port
from tests.support.waiting import wait_for

NASTY = "\x1b]0;title\x07\x9b2J[bold red]x[/]\u202e\nforged"


@pytest.fixture
def watch(tmp_path, broker):
    def watch(*flags):
        make_config(tmp_path, broker.port, client_id="fixed")
        command = [sys.executable, "-m", "edged", "watch", "-c", tmp_path / "porch.yaml", *flags]
        return Process(command, tmp_path / f"watch{len(flags)}.log")

    return watch


def objects(process):
    return [json.loads(line) for line in process.log.splitlines() if line.endswith("}")]


def test_results_and_events_are_shown_and_the_daemon_stays_connected(tmp_path, broker, watch):
    heard = broker.subscribe()
    with (
        closing(Device(tmp_path, broker.port, client_id="fixed")) as device,
        watch() as text,
        watch("--json") as lines,
    ):
        text.wait_for_log("device  status  online")
        lines.wait_for_log('"online"')
        device.publisher.result(report())
        (recorded,) = device.events([crossing(3, label=NASTY)])
        text.wait_for_log("door  result  person 0.75")
        text.wait_for_log("#3 crossed exit right")
        wait_for(lambda: {"topic": "edged/porch/camera/door/event", "payload": recorded} in objects(lines))
        assert (text.log + lines.log).replace("\n", "").isprintable()
        assert "\nforged" not in text.log
        assert heard.values("porch/status") == ["online"]

        broker.kill()
        text.wait_for_log("lost the broker")
        broker.start()
        wait_for(lambda: text.log.count("device  status  online") == 2)
        text.process.send_signal(signal.SIGINT)
        assert text.process.wait(60) == 0


def test_without_a_broker_it_says_why(tmp_path):
    make_config(tmp_path, free_port())
    done = edged("watch", "-c", tmp_path / "porch.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert "refuses the connection" in done.stderr


def test_a_fleet_of_1000_is_shown_and_those_that_go_offline_are_marked(tmp_path, broker, watch):
    fleet = broker.subscribe("nothing")
    health = {"state": "ok", "problems": [], "version": "1", "system": {"cpu_percent": 9}, "cameras": {}}
    for number in range(999):
        fleet.client.publish(f"edged/d{number:03}/status", "online", retain=True)
        fleet.client.publish(f"edged/d{number:03}/health", json.dumps(health), retain=True)
    fleet.publish("edged/d005/health", "[", retain=True)
    unwell = health | {"state": "degraded", "problems": [{"part": "cameras.door", "message": NASTY}]}
    fleet.publish("edged/d007/health", unwell, retain=True)
    with (
        closing(Device(tmp_path, broker.port).wait_idle()) as device,
        watch("--fleet") as text,
        watch("--fleet", "--json") as lines,
    ):
        text.wait_for_log("1000 devices: 1000 online (1 degraded), 0 offline")
        assert len([line for line in text.log.splitlines() if " online " in line]) == 1001
        assert text.log.replace("\n", "").isprintable()
        device.close()
        fleet.publish("edged/d500/status", "offline", retain=True)
        text.wait_for_log("d500    offline")
        text.wait_for_log("porch   offline")
        wait_for(
            lambda: (
                {row["device"] for row in objects(lines) if row["status"] == "offline"} == {"porch", "d500"}
            )
        )


def test_in_a_terminal_a_lost_broker_is_said_above_the_fleets_table(tmp_path, broker):
    make_config(tmp_path, broker.port)
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(words):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return words in shown

    command = [sys.executable, "-m", "edged", "watch", "--fleet", "-c", tmp_path / "porch.yaml"]
    process = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    try:
        wait_for(lambda: shows(b"PROBLEMS"))
        broker.kill()
        wait_for(lambda: shows(b"lost the broker"))
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)
    erase_line = b"\x1b[2K"
    assert erase_line + b"lost the broker" in shown


def test_one_device_is_counted_in_the_singular():
    fleet = Fleet()
    fleet.hear(Received("edged/porch/status", "online", True))
    assert fleet.summary() == "1 device: 1 online (0 degraded), 0 offline"


@pytest.mark.parametrize("kind", ["result", "event", "health"])
@pytest.mark.parametrize(
    "payload", ["text", {}, {"detections": 5, "problems": [1], "label": None, "type": 1}]
)
def test_a_payload_of_the_wrong_shape_is_shown_as_it_is(kind, payload):
    assert describe(Received("", payload, False), f"camera/door/{kind}").endswith(str(payload))

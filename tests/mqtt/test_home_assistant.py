import json
import subprocess
from pathlib import Path

import pytest

from edged.core.view import ViewStatus
from edged.daemon.commands import REMOTE
from edged.outputs.mqtt.commands import parse_command
from tests.mqtt.device import LINE, ZONE, crossing, event
from tests.mqtt.peers import retained
from tests.support import needs
from tests.support.waiting import wait_for

TOPIC = "homeassistant/device/edged_porch/config"
LABELS = ['it\'s "x"', "{{ 1/0 }}{% x", "a.b", "a b", "a_b", "猫", "犬", "items", "back\\slash", "🐈"]
DOOR = {"zones": {"table": ZONE}, "lines": {"exit": LINE}}


def in_home_assistant(script, given):
    command = [needs.python_with("homeassistant"), Path(__file__).with_name(script)]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def names(config):
    return {part.get("name") for part in config["components"].values()}


@pytest.mark.slow
def test_home_assistant_accepts_the_payload_and_reads_real_messages_rightly(broker, start):
    device = start(broker.port, home_assistant=True, cameras={"door": DOOR})
    labels = [label for count, label in enumerate(LABELS, 1) for _ in range(count)]
    device.events([event(track=n, label=label) for n, label in enumerate(labels, 1)])
    (last,) = device.events([event("entered", label=LABELS[0], zone="table"), crossing()])[1:]
    device.device.cameras["door"].view.status = ViewStatus("moved", 47.0)
    device.camera_status("door", "paused")
    system = {"cpu_percent": 9.1, "memory_mb": 118, "temperature_c": None, "disk_free_mb": 9000}
    cameras = {"door": {"source_fps": 15.0}}
    device.publisher.health({"state": "ok", "system": system, "cameras": cameras, "mqtt": {"outbox": 2}})
    device.wait_idle()
    held = retained(broker) | {"edged/porch/camera/door/event": last}
    assert in_home_assistant("ha_validate.py", held[TOPIC]).strip() == "ok"

    parts = {part["name"]: part for part in held[TOPIC]["components"].values() if "value_template" in part}
    texts = {topic: value if isinstance(value, str) else json.dumps(value) for topic, value in held.items()}
    pairs = [(part["value_template"], texts[part["state_topic"]]) for part in parts.values()]
    shown = dict(zip(parts, json.loads(in_home_assistant("ha_render.py", pairs)), strict=True))
    assert json.loads(shown.pop("door event")) == last | {"event_type": "crossed"}
    assert shown == {
        **{f"door {label} count": str(count) for count, label in enumerate(LABELS, 1)},
        **{f"door {label} occupancy": "ON" for label in LABELS},
        "door table zone count": "1",
        "door table zone occupancy": "ON",
        "door exit left": "0",
        "door exit right": "1",
        "door detection": "OFF",
        "door frame rate": "15.0",
        "door watching": "OFF",
        "door coverage": "offline",
        "door view": "moved",
        "door view dark": "OFF",
        "door view blurred": "OFF",
        "door view moved": "ON",
        "door view covered": "OFF",
        "door view frozen": "OFF",
        "Problem": "OFF",
        "CPU": "9.1",
        "Memory": "118",
        "Temperature": "None",
        "Disk free": "9000",
        "Events waiting": "2",
    }
    assert parse_command(parts["door detection"]["payload_on"].encode(), REMOTE) == (None, "resume", "door")


def test_a_cameras_entities_are_unavailable_when_it_or_the_device_is_away(broker, start):
    device = start(broker.port, home_assistant=True, cameras={"door": DOOR | {"objects": ["person"]}})
    device.wait_idle()
    parts = {part["name"]: part for part in retained(broker)[TOPIC]["components"].values()}
    needed = {name: {each["topic"] for each in part["availability"]} for name, part in parts.items()}
    for name in ("door person occupancy", "door table zone occupancy", "door exit right"):
        assert needed[name] == {"edged/porch/status", "edged/porch/camera/door/status"}
        assert parts[name]["availability_mode"] == "all"
    assert needed["door detection"] == needed["Problem"] == {"edged/porch/status"}


@pytest.mark.slow
def test_a_classifier_is_described_and_again_when_home_assistant_restarts(broker, start):
    heard = broker.subscribe(TOPIC)
    start(broker.port, home_assistant=True, commands=False, task="classify").wait_idle()
    config = heard.wait("config")
    assert {name for name in names(config) if "door" in name and "view" not in name} == {
        f"door {title}" for title in ("label", "event", "snapshot", "frame rate", "watching", "coverage")
    }
    assert in_home_assistant("ha_validate.py", config).strip() == "ok"
    heard.publish("homeassistant/status", "online")
    wait_for(lambda: heard.values("config") == [config, config])


@pytest.mark.parametrize("restart", [False, True])
def test_entities_go_when_they_leave_the_config(broker, start, restart):
    def change(device, **settings):
        if restart:
            device.close()
            return start(broker.port, **settings)
        device.configure(**settings)
        return device

    heard = broker.subscribe(TOPIC)
    device = start(broker.port, home_assistant=True, cameras={"door": {"zones": {"table": ZONE}}}).wait_idle()
    device = change(device, home_assistant=True)
    removal = heard.wait("config", lambda config: None in names(config))["components"]
    assert {key: part for key, part in removal.items() if "name" not in part} == {
        "door_zone_table_count": {"platform": "sensor"},
        "door_zone_table_occupancy": {"platform": "binary_sensor"},
    }
    heard.wait("config", lambda config: "door_zone_table_count" not in config["components"])
    change(device)
    heard.wait("config", lambda config: config == "")
    assert TOPIC not in retained(broker)

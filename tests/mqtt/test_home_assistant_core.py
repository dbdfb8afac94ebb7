"""The real daemon, the real Mosquitto and the real Home Assistant core, set up as the docs say."""

import itertools
import json
import re
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.mqtt.peers import retained
from tests.mqtt.people import EXIT, TABLE, one_visit
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.process import Process
from tests.support.waiting import wait_for
from tests.test_recipes import section

PORCH = "A porch alert with a picture"
LIGHT = {"name": "Porch", "command_topic": "light/set"}
SWITCH = "switch.porch_door_detection"
TURN_SWITCH = {
    "alias": "Lets the test use the switch",
    "triggers": [{"trigger": "mqtt", "topic": "test/switch"}],
    "actions": [{"action": "switch.turn_{{ trigger.payload }}", "target": {"entity_id": SWITCH}}],
}


class HomeAssistant(Process):
    def __init__(self, folder, broker_socket, config):
        folder.mkdir(exist_ok=True)
        (folder / "configuration.yaml").write_text(json.dumps(config))
        self._states = folder / "states"
        self._states.write_text("")
        alone = [needs.program("unshare", "util-linux"), "--net", "--map-root-user"]
        loopback = ["sh", "-c", f'{needs.program("ip", "iproute2")} link set lo up && exec "$@"', "sh"]
        core = [needs.python_with("homeassistant"), Path(__file__).with_name("ha_core.py")]
        super().__init__([*alone, *loopback, *core, folder, broker_socket], folder / "log")

    def changes(self, entity):
        """Each state that it has had, with its attributes."""
        assert self.process.poll() is None, self.log
        lines = map(json.loads, self._states.read_text().split("\n")[:-1])
        return [(state, attributes) for name, state, attributes in lines if name == entity]

    def states(self, entity):
        return [state for state, _ in itertools.groupby(state for state, _ in self.changes(entity))]

    def wait(self, entity, state):
        wait_for(
            lambda: self.states(entity)[-1:] == [state],
            lambda: f"{entity} to be {state}, after {self.states(entity)}:\n{self.log}",
            timeout=120,
        )


@pytest.mark.slow
def test_entities_follow_a_visit_and_the_documented_automation_turns_the_light(tmp_path):
    page = (needs.ROOT / "docs/home-assistant.md").read_text()
    config, automation = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", page)[:2])
    next(step for step in automation["actions"] if "delay" in step)["delay"] = {"seconds": 1}
    settings = {"mqtt": [{"light": LIGHT}], "automation": [automation, TURN_SWITCH]}
    with (
        tempfile.TemporaryDirectory() as short,  # A socket's path has at most 107 characters.
        Mosquitto(tmp_path / "broker", f"allow_anonymous true\nlistener 0 {short}/mqtt") as broker,
        HomeAssistant(tmp_path / "home", f"{short}/mqtt", settings) as home,
    ):
        heard = broker.subscribe()
        home.wait("automation.porch_light", "on")
        heard.wait("homeassistant/status", timeout=120)
        config["mqtt"] |= {"host": "127.0.0.1", "port": broker.port}
        config["models"] = {"ssd": {"path": str(needs.shared(needs.SSD))}}
        config["cameras"]["door"] |= {"source": str(one_visit(tmp_path)), "loop": True}
        config["cameras"]["door"] |= {"zones": {"step": TABLE}, "lines": {"exit": EXIT}}
        config["alerts"] = {"visitor": {"when": {"zone": "step"}}}
        with Daemon(tmp_path / "device", config) as daemon:
            home.wait("binary_sensor.porch_door_step_zone_occupancy", "on")
            heard.wait("light/set", lambda command: command == "ON")
            heard.wait("light/set", lambda command: command == "OFF", timeout=120)
            wait_for(lambda: "1" in home.states("sensor.porch_door_exit_right"), "a crossing", 120)
            heard.wait("door/event", lambda event: event["type"] == "left")

            heard.publish("test/switch", "off")
            home.wait(SWITCH, "off")
            home.wait("sensor.porch_door_person_count", "unavailable")
            assert {"0", "1"} <= set(home.states("sensor.porch_door_person_count"))
            assert {"off", "on"} <= set(home.states("binary_sensor.porch_door_person_occupancy"))
            kinds = {each.get("event_type") for _, each in home.changes("event.porch_door_event")}
            assert kinds >= {"entered", "exited", "crossed", "left"}
            told = [each.get("message") for _, each in home.changes("event.porch_visitor_alert")]
            assert "door: person entered step" in told
            assert set(home.states("image.porch_door_snapshot")) - {"unknown", "unavailable"}
            assert float(home.states("sensor.porch_memory")[-1]) > 20
            assert not re.search(r"homeassistant\.(components\.mqtt|helpers\.template)", home.log), home.log

            daemon.write(config | {"device": "shed"})
            home.wait(SWITCH, None)
            home.wait("switch.shed_door_detection", "off")
            daemon.kill()
            home.wait("switch.shed_door_detection", "unavailable")


@pytest.mark.slow
def test_the_porch_recipe_has_its_picture_also_after_home_assistant_restarts(tmp_path):
    config, automation = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", section(PORCH))[:2])
    folder, settings = tmp_path / "home", {"automation": [automation]}
    notified, image = folder / "notified", folder / "image.porch_door_snapshot"
    with (
        tempfile.TemporaryDirectory() as short,
        Mosquitto(tmp_path / "broker", f"allow_anonymous true\nlistener 0 {short}/mqtt") as broker,
    ):
        heard = broker.subscribe()
        config |= {"mqtt": {"host": "127.0.0.1", "port": broker.port, "home_assistant": True}, "http": False}
        config["models"] = {"ssd": {"path": str(needs.shared(needs.SSD))}}
        config["cameras"]["door"] |= {
            "source": str(one_visit(tmp_path)),
            "loop": True,
            "zones": {"step": TABLE},
        }
        with Daemon(tmp_path / "device", config) as daemon:
            with HomeAssistant(folder, f"{short}/mqtt", settings) as home:
                wait_for(notified.exists, lambda: f"a notification:\n{home.log}", 180)
                assert notified.read_bytes() in filter(None, heard.values("snapshot"))
                config["cameras"]["door"]["objects"] = ["zebra"]  # So that no event brings a new picture.
                daemon.write(config)
                assert daemon.reload() is None
                heard.wait("door/state", lambda state: "zebra" in state["objects"])
            last = heard.values("snapshot")[-1]
            image.unlink()
            notified.unlink()
            with HomeAssistant(folder, f"{short}/mqtt", settings) as home:
                wait_for(image.exists, lambda: f"the image:\n{home.log}", 180)
                assert image.read_bytes() == last
                config["cameras"]["door"]["objects"] = ["person"]
                daemon.write(config)
                wait_for(notified.exists, lambda: f"another notification:\n{home.log}", 180)
                assert notified.read_bytes() in filter(None, heard.values("snapshot"))
        assert "edged/porch/camera/door/snapshot" not in retained(broker)

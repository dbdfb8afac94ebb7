"""The device's description for Home Assistant's MQTT discovery."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from edged import __version__
from edged.config.camera import CameraConfig
from edged.core.events import EventType
from edged.core.payloads import Json, dumps
from edged.core.view import VIEWS
from edged.outputs.mqtt.topics import Topics
from edged.pipeline.camera import Camera

Component = tuple[str, Json]  # Its key, which never changes, and its settings.

_MEASURED = {"state_class": "measurement"}
_SYSTEM = {
    "cpu_percent": {"name": "CPU", "unit_of_measurement": "%"},
    "memory_mb": {"name": "Memory", "unit_of_measurement": "MB", "device_class": "data_size"},
    "temperature_c": {"name": "Temperature", "unit_of_measurement": "°C", "device_class": "temperature"},
    "disk_free_mb": {"name": "Disk free", "unit_of_measurement": "MB", "device_class": "data_size"},
}


def discovery_topic(prefix: str, topics: Topics) -> str:
    """The topic on which Home Assistant finds this device."""
    return f"{prefix}/device/{_device_id(topics)}/config"


def discovery(
    topics: Topics,
    cameras: Iterable[Camera],
    seen: Mapping[str, Sequence[str]],
    commands: bool,
    alerts: Iterable[str] = (),
) -> Json:
    """The discovery payload, with every entity. `seen` has the labels that each camera has met."""
    components = dict([*_diagnostics(topics), *(_alert(topics, name) for name in alerts)])
    for camera in cameras:
        components |= _Camera(topics, camera.name).components(camera, seen[camera.name], commands)
    return {
        "device": {
            "identifiers": [_device_id(topics)],
            "name": topics.device,
            "model": "edged",
            "sw_version": __version__,
        },
        "origin": {"name": "edged", "sw_version": __version__},
        "components": {
            key: {"unique_id": f"{_device_id(topics)}_{key}", **component}
            for key, component in components.items()
        },
    }


def _diagnostics(topics: Topics) -> Iterator[Component]:
    health = {
        "state_topic": topics.of("health"),
        "entity_category": "diagnostic",
        "availability": [{"topic": topics.of("status")}],
    }
    problem = {
        "name": "Problem",
        "device_class": "problem",
        "value_template": "{{ 'OFF' if value_json.state == 'ok' else 'ON' }}",
        "json_attributes_topic": topics.of("health"),
        "json_attributes_template": "{{ {'problems': value_json.problems} | tojson }}",
    }
    yield "problem", {"platform": "binary_sensor", **health, **problem}
    sensor = {"platform": "sensor", **health, **_MEASURED}
    for key, settings in _SYSTEM.items():
        yield key, {**sensor, **settings, "value_template": f"{{{{ value_json.system.{key} }}}}"}
    yield "outbox", {**sensor, "name": "Events waiting", "value_template": "{{ value_json.mqtt.outbox }}"}


def _alert(topics: Topics, name: str) -> Component:
    """It is always available, since an alert that has waited for the broker may come ahead of `online`."""
    return _key("alert", name, "fired"), {
        "platform": "event",
        "name": f"{name} alert",
        "state_topic": topics.of(f"alert/{name}"),
        "event_types": ["alert"],
        "value_template": "{{ dict(value_json, event_type='alert') | tojson }}",
        "qos": 1,
    }


@dataclass(frozen=True)
class _Camera:
    topics: Topics
    name: str

    def components(self, camera: Camera, seen: Sequence[str], commands: bool) -> dict[str, Json]:
        config, task = camera.config, camera.model.task
        found = [self._frame_rate(), *self._coverage()]
        if task in ("detect", "pose"):
            found += [*self._objects(config, seen), self._events(config, get_args(EventType))]
        found += self._classified(config)
        if config.zones_only:
            found.append(self._events(config, ["changed"]))
        elif task == "classify":
            label = self._state("sensor", "label", "value_json.label")
            found += [(_key(self.name, "label"), label), self._events(config, ["changed"])]
        if config.snapshots:
            picture = {"image_topic": self.topics.camera(self.name, "snapshot"), "content_type": "image/jpeg"}
            found.append((_key(self.name, "snapshot"), self._entity("image", "snapshot", picture)))
        if commands:
            found.append(self._switch())
        if config.check_view:
            found += [*self._view(), *([self._accept_view()] if commands else [])]
        return dict(found)

    def _objects(self, config: CameraConfig, seen: Sequence[str]) -> Iterator[Component]:
        for label in config.objects or seen:
            yield from self._presence("label", label, f"value_json.objects.get({_literal(label)}, 0)")
        for zone in config.zones:
            yield from self._presence("zone", zone, f"value_json.zones.get('{zone}', {{}}).values() | sum")
        for line, settings in config.lines.items():
            for direction in (*settings.directions, *(("in", "out", "inside") if settings.way_in else ())):
                count = f"value_json.lines.get('{line}', {{}}).get('{direction}', 0)"
                sensor = self._state("sensor", f"{line} {direction}", count)
                sensor |= _MEASURED if direction == "inside" else {"state_class": "total_increasing"}
                # A count is still true while its camera is paused, as outside its hours.
                sensor["availability"][1]["value_template"] = (
                    "{{ 'offline' if value == 'offline' else 'online' }}"
                )
                yield _key(self.name, "line", line, direction), sensor

    def _classified(self, config: CameraConfig) -> Iterator[Component]:
        for zone in (name for name, zone in config.zones.items() if zone.classify):
            label = f"value_json.get('zone_labels', {{}}).get('{zone}')"
            yield _key(self.name, "zone", zone, "label"), self._state("sensor", zone, label)
        for label in config.classify:
            kind = f"value_json.get('kinds', {{}}).get({_literal(label)})"
            yield _key(self.name, "label", label, "kind"), self._state("sensor", f"{label} kind", kind)

    def _presence(self, kind: str, name: str, count: str) -> Iterator[Component]:
        title = name if kind == "label" else f"{name} zone"
        occupied = self._state("binary_sensor", f"{title} occupancy", f"'ON' if ({count}) > 0 else 'OFF'")
        yield _key(self.name, kind, name, "occupancy"), occupied | {"device_class": "occupancy"}
        yield _key(self.name, kind, name, "count"), self._state("sensor", f"{title} count", count) | _MEASURED

    def _events(self, config: CameraConfig, types: Iterable[str]) -> Component:
        types = [each for each in types if each != "inferred"] + ["inferred"] * config.record_commands
        settings = {
            "state_topic": self.topics.camera(self.name, "event"),
            "event_types": types,
            "value_template": "{{ dict(value_json, event_type=value_json.type) | tojson }}",
        }
        return _key(self.name, "event"), self._entity("event", "event", settings)

    def _frame_rate(self) -> Component:
        settings = {
            "state_topic": self.topics.of("health"),
            "value_template": f"{{{{ value_json.cameras.get('{self.name}', {{}}).get('source_fps') }}}}",
            "unit_of_measurement": "fps",
            "entity_category": "diagnostic",
            **_MEASURED,
        }
        return _key(self.name, "fps"), self._entity("sensor", "frame rate", settings)

    def _coverage(self) -> Iterator[Component]:
        """These say why a camera is away, so only the device's own status makes them unavailable."""
        topic = {"state_topic": self.topics.camera(self.name, "coverage")}
        flag = {"value_template": "{{ 'ON' if value_json.watching else 'OFF' }}", "device_class": "running"}
        word = {"value_template": "{{ value_json.reason or 'watching' }}", "entity_category": "diagnostic"}
        for key, platform, settings in (("watching", "binary_sensor", flag), ("coverage", "sensor", word)):
            entity = self._entity(platform, key, topic | settings)
            yield _key(self.name, key), entity | {"availability": entity["availability"][:1]}

    def _view(self) -> Iterator[Component]:
        topic = {"state_topic": self.topics.camera(self.name, "view"), "entity_category": "diagnostic"}
        word = {"value_template": "{{ value_json.view }}", "device_class": "enum", "options": list(VIEWS)}
        yield _key(self.name, "view"), self._entity("sensor", "view", topic | word)
        for view in VIEWS[1:]:
            flag = {"value_template": f"{{{{ 'ON' if value_json.view == '{view}' else 'OFF' }}}}"}
            flag |= {} if view == "dark" else {"device_class": "problem"}
            yield _key(self.name, "view", view), self._entity("binary_sensor", f"view {view}", topic | flag)

    def _accept_view(self) -> Component:
        settings = {
            "command_topic": self.topics.of("command"),
            "payload_press": dumps({"command": "accept_view", "camera": self.name}),
            "entity_category": "config",
            "qos": 1,
        }
        return _key(self.name, "view", "accept"), self._entity("button", "accept view", settings)

    def _switch(self) -> Component:
        settings = {
            "command_topic": self.topics.of("command"),
            "payload_on": dumps({"command": "resume", "camera": self.name}),
            "payload_off": dumps({"command": "pause", "camera": self.name}),
            "state_topic": self.topics.camera(self.name, "status"),
            "value_template": "{{ 'OFF' if value == 'paused' else 'ON' }}",
            "state_on": "ON",
            "state_off": "OFF",
            "qos": 1,
            # It stays available while its camera is paused, or it could never resume it.
            "availability": [{"topic": self.topics.of("status")}],
        }
        return _key(self.name, "switch"), self._entity("switch", "detection", settings)

    def _state(self, platform: str, title: str, expression: str) -> Json:
        topic = self.topics.camera(self.name, "state")
        return self._entity(
            platform, title, {"state_topic": topic, "value_template": f"{{{{ {expression} }}}}"}
        )

    def _entity(self, platform: str, title: str, settings: Json) -> Json:
        camera = {
            "topic": self.topics.camera(self.name, "status"),
            "value_template": "{{ 'online' if value == 'online' else 'offline' }}",
        }
        return {
            "platform": platform,
            "name": f"{self.name} {title}",
            "availability": [{"topic": self.topics.of("status")}, camera],
            "availability_mode": "all",
            **settings,
        }


def _device_id(topics: Topics) -> str:
    return f"edged_{topics.device}" if topics.prefix == "edged" else _key(topics.prefix, topics.device)


def _key(*parts: str) -> str:
    """Readable, with a digest wherever two different lists of parts could read the same."""
    if all(re.fullmatch(r"[A-Za-z0-9-]+", part) for part in parts):
        return "_".join(parts)
    slug = "_".join(re.sub(r"[^A-Za-z0-9-]+", "_", part)[:64] for part in parts)
    return f"{slug}_{hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]}"


def _literal(text: str) -> str:
    """A string in a template. All but letters and digits is escaped, so that a label stays text."""
    return "'" + re.sub(r"[^A-Za-z0-9 _-]", lambda found: f"\\U{ord(found[0]):08x}", text) + "'"

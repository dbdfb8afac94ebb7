"""Publishes all of the daemon's topics, and passes on the commands and requests that it receives."""

import math
import threading
import time
from dataclasses import replace

from edged.config.network import MqttConfig
from edged.config.schema import Config
from edged.core.payloads import Json, dumps, report_json
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.events.cursor import Cursor
from edged.outputs.mqtt.changes import differs
from edged.outputs.mqtt.client.network import Network
from edged.outputs.mqtt.commands import CommandReader
from edged.outputs.mqtt.home_assistant.announcer import Announcer
from edged.outputs.mqtt.home_assistant.description import discovery, discovery_topic
from edged.outputs.mqtt.predict import PredictService
from edged.outputs.mqtt.topics import Message, Topics
from edged.outputs.output import Device
from edged.pipeline.camera import Camera
from edged.pipeline.coverage import CoverageStatus

_LIVE_KEYS = {"results", "commands", "predict", "home_assistant", "outbox_mb", "password_file"}
_PACKET_OVERHEAD_BYTES = 300  # With the longest topic.
_SUBSCRIBING_S = 2.0  # Home Assistant may first have to read the discovery payload.


def needs_new_connection(old: Config, new: Config) -> bool:
    """Whether the configs differ in something that is fixed when a connection is made."""
    fixed = MqttConfig.model_fields.keys() - _LIVE_KEYS
    return old.device != new.device or any(getattr(old.mqtt, key) != getattr(new.mqtt, key) for key in fixed)


class Publisher:
    """The daemon's side of MQTT, for one broker. Thread-safe; only `close` waits for the network."""

    def __init__(self, device: Device, cursor: Cursor, commands: CommandReader) -> None:
        self.config = config = device.config
        self.snapshots_due_at = math.inf  # When a Home Assistant that has restarted needs them again.
        self._device, self._commands = device, commands
        self._topics = Topics(config.mqtt.prefix, config.device)
        self._lock = threading.RLock()  # Keeps a newer state from being overtaken by an older one.
        self._seen: dict[str, list[str]] = {}  # The labels of each camera that has been published.
        self._published: dict[str, tuple[int, Prediction]] = {}  # With the queue's losses at that time.
        self._image_due: set[str] = set()
        self.network = Network(config.mqtt, self._topics, cursor, self._on_message)
        self._send_queue = self.network.send_queue
        self._announcer = Announcer(self._topics, device.log, self._send_queue, config.mqtt.host)
        self._predict = PredictService(self._topics, device, self._send_queue.reply)
        self.network.subscriptions = self._subscriptions()
        self.network.start()

    @property
    def picture_bytes(self) -> int:
        """How large a picture may be, for the link's speed and the broker's limit."""
        allowed = self.network.features.max_packet_bytes - _PACKET_OVERHEAD_BYTES
        return int(min(self.network.bandwidth.picture_bytes, allowed))

    def configure(self) -> None:
        """Applies a config that needs no new connection, and publishes the cameras and `online`."""
        with self._lock:
            self.config, self._published = self._device.config, {}
            self.network.subscriptions = self._subscriptions()
            self._send_queue.drop_pictures()  # They may show what a new mask hides.
            self._clear_old_snapshots()
            self._seen = {name: self._device.log.tally(name).labels_seen for name in self.config.cameras}
            for camera in self._device.cameras.values():
                self.camera(camera)  # The broker may still hold an `online` from before a crash.
            self.refresh()
            self._announce()
            # Last, so that nobody takes the state from before a crash for that of a device that is online.
            self._retain(self._topics.of("status"), b"online")

    def result(self, report: Report) -> None:
        """Publishes a frame's result, unless nobody is to get it."""
        if self.config.mqtt.results == "none" or not self._send_queue.takes_live:
            return
        if self.config.mqtt.results == "changes":
            losses, last = self._published.get(report.camera, (None, None))
            if last and losses == self._send_queue.losses and not differs(last, report.prediction):
                return
            self._published[report.camera] = self._send_queue.losses, report.prediction
            self._image_due.add(report.camera)
        payload = dumps(report_json(report)).encode()
        self._send_queue.live(Message(self._topics.camera(report.camera, "result"), payload))

    def wants_image(self, camera: str) -> bool:
        """Whether the picture of the camera's last result would go out, so that it is worth making."""
        if self.config.mqtt.results == "all":
            return self._send_queue.takes_live and not self._send_queue.pictures_lag
        return self._send_queue.takes_live and camera in self._image_due

    def image(self, camera: str, jpeg: bytes) -> None:
        """Publishes the picture of the camera's last result, unless that result was held back."""
        if self.wants_image(camera):
            self._image_due.discard(camera)
            self._send_queue.live_picture(Message(self._topics.camera(camera, "image"), jpeg))

    def refresh(self) -> None:
        """Sends the stored events and each state that has changed, and announces new labels."""
        with self._lock:
            seen = {name: self._device.log.tally(name).labels_seen for name in self._seen}
            if seen != self._seen:
                self._seen = seen
                self._announce()
            for name in seen:
                if state := self._device.state(name):
                    self._retain(self._topics.camera(name, "state"), dumps(state).encode())
        self._send_queue.wake()

    def camera(self, camera: Camera) -> None:
        """Publishes a camera's status, coverage and view where they have changed. For the main thread."""
        self._retain(self._topics.camera(camera.name, "status"), camera.status.encode())
        self._send_queue.retain(self._coverage(camera.name, camera.coverage.status))
        if camera.config.check_view:
            self._retain(self._topics.camera(camera.name, "view"), dumps(camera.view.status.payload).encode())

    def snapshot(self, camera: str, jpeg: bytes, event_id: str | None) -> None:
        """Publishes a snapshot, in place of any that still waits."""
        self._send_queue.snapshot(Message(self._topics.camera(camera, "snapshot"), jpeg, event_id=event_id))

    def health(self, health: Json) -> None:
        """Publishes `health`. Where nothing is retained, the statuses and states are repeated with it."""
        payload = dumps(health).encode(errors="replace")
        self._send_queue.retain(Message(self._topics.of("health"), payload, retain=True), again=True)
        if not self.network.features.retain:
            self._send_queue.repeat(self._topics.of(""))

    def reply(self, payload: bytes) -> None:
        """Publishes the reply to a command."""
        self._send_queue.reply(Message(self._topics.of("reply"), payload, qos=1))

    def close(self) -> None:
        """Publishes `offline` for the cameras and the device, and disconnects."""
        topics = [*(self._topics.camera(name, "status") for name in self._seen), self._topics.of("status")]
        ends = [
            self._coverage(name, replace(camera.coverage.status, reason="offline"))
            for name, camera in self._device.cameras.items()
            if name in self._seen
        ]
        self.network.close([*ends, *(Message(topic, b"offline", qos=1, retain=True) for topic in topics)])

    def _coverage(self, camera: str, status: CoverageStatus) -> Message:
        topic = self._topics.camera(camera, "coverage")
        return Message(topic, dumps(status.payload).encode(), qos=1, retain=True)

    def _retain(self, topic: str, payload: bytes) -> None:
        self._send_queue.retain(Message(topic, payload, qos=1, retain=True))

    def _clear_old_snapshots(self) -> None:
        """Earlier releases retained them. A camera that is known to have none is spared the empty message."""
        for name, config in self.config.cameras.items():
            is_known = config.snapshots and self._announcer.knows(self._topics.camera(name, "status"))
            if not (is_known or name in self._seen):
                self._announcer.clear(self._topics.camera(name, "snapshot"))

    def _announce(self) -> None:
        mqtt, described, in_use = self.config.mqtt, {}, []
        if mqtt.home_assistant:
            cameras = [camera for name, camera in self._device.cameras.items() if name in self._seen]
            topic = discovery_topic(mqtt.home_assistant.prefix, self._topics)
            described[topic] = discovery(self._topics, cameras, self._seen, mqtt.commands, self.config.alerts)
        for name, config in self.config.cameras.items():
            leaves = ["status", "state", "coverage", *(["view"] if config.check_view else [])]
            in_use += [self._topics.camera(name, leaf) for leaf in leaves]
        self._announcer.update(in_use, described)

    def _subscriptions(self) -> set[str]:
        wanted = self._topics.subscriptions(self.config.mqtt)
        if self.config.mqtt.predict:
            wanted |= {f"$share/edged/{self._topics.predict}{model}" for model in self.config.models}
        return wanted

    def _on_message(self, message: Message) -> None:
        mqtt = self.config.mqtt
        if mqtt.commands and message.topic == self._topics.of("command"):
            self._commands.read(message)
        elif mqtt.predict and message.topic.startswith(self._topics.predict):
            self._predict.read(message)
        elif mqtt.home_assistant and message.payload == b"online":
            self._announcer.repeat()
            self.snapshots_due_at = time.monotonic() + _SUBSCRIBING_S
        elif message.retain and message.payload and message.topic.endswith("/snapshot"):
            self._announcer.clear(message.topic)
            self._announcer.repeat()

"""Publishes all of the daemon's topics, and passes on the commands and requests that it receives."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from edged.config.schema import Config
from edged.core.events import Event
from edged.core.payloads import Json, dumps, report_json
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.core.view import ViewStatus
from edged.outputs.mqtt.changes import differs
from edged.outputs.mqtt.client.network import Network
from edged.outputs.mqtt.commands import Command, CommandReader, reply_payload
from edged.outputs.mqtt.home_assistant.announcer import Announcer
from edged.outputs.mqtt.home_assistant.description import CameraEntry, discovery, discovery_topic
from edged.outputs.mqtt.predict import OnPredict, PredictService
from edged.outputs.mqtt.topics import Message, Topics
from edged.store.outbox import Outbox

__all__ = ["CameraEntry", "Publisher", "needs_new_connection"]

_CONNECTION_KEYS = (
    "enabled",
    "host",
    "port",
    "tls",
    "websocket",
    "username",
    "password",
    "prefix",
    "client_id",
    "keepalive_s",
    "retain",
    "qos",
)
_PACKET_OVERHEAD_BYTES = 300  # With the longest topic.


def needs_new_connection(old: Config, new: Config) -> bool:
    """Whether the configs differ in something that is fixed when a connection is made."""
    return old.device != new.device or any(
        getattr(old.mqtt, key) != getattr(new.mqtt, key) for key in _CONNECTION_KEYS
    )


class Publisher:
    """The daemon's side of MQTT, for one broker. Thread-safe; only `close` waits for the network."""

    def __init__(
        self, config: Config, outbox: Outbox, on_command: Callable[[Command], None], on_predict: OnPredict
    ) -> None:
        self._config, self._outbox = config, outbox
        self._topics = Topics(config.mqtt.prefix, config.device)
        self._lock = threading.RLock()  # Keeps a newer state from being overtaken by an older one.
        self._cameras: Mapping[str, CameraEntry] = {}
        self._seen: dict[str, list[str]] = {}
        self._published: dict[str, tuple[int, Prediction]] = {}  # With the queue's losses at that time.
        self._image_due: set[str] = set()
        self._network = Network(config.mqtt, self._topics, outbox, self._on_message)
        self._send_queue = self._network.send_queue
        self._announcer = Announcer(self._topics, outbox, self._send_queue, config.mqtt.host)
        self._commands = CommandReader(on_command, self._reply)
        self._predict = PredictService(self._topics, on_predict, self._send_queue.reply)
        self._network.subscriptions = self._subscriptions()
        self._network.start()

    @property
    def connected(self) -> bool:
        """Whether the broker is connected now."""
        return self._network.connected

    @property
    def problem(self) -> str | None:
        """What is wrong with the connection or with delivery, in words for `health`."""
        return self._network.problem

    @property
    def idle(self) -> bool:
        """Whether it is connected, and the broker has all that was given."""
        return self._network.idle

    @property
    def picture_bytes(self) -> int:
        """How large a picture may be, for the link's speed and the broker's limit."""
        allowed = self._network.features.max_packet_bytes - _PACKET_OVERHEAD_BYTES
        return int(min(self._network.bandwidth.picture_bytes, allowed))

    def stalled_s(self) -> float:
        """How long the network thread has made no progress."""
        return self._network.stalled_s()

    def configure(self, config: Config, cameras: Mapping[str, CameraEntry]) -> None:
        """Applies a config that needs no new connection, and publishes the cameras and `online`."""
        with self._lock:
            before, self._config, self._cameras = self._cameras, config, dict(cameras)
            self._outbox.limit_mb = config.mqtt.outbox_mb
            self._network.subscriptions = self._subscriptions()
            self._published, self._seen = {}, {name: self._outbox.tally(name).labels_seen for name in cameras}
            for name in cameras:
                if name not in before:  # The broker may still hold an `online` from before a crash.
                    self.camera_status(name, "paused" if self._outbox.paused(name) else "offline")
                self.refresh_state(name)
            self._announce()
            # Last, so that nobody takes the state from before a crash for that of a device that is online.
            self._retain(self._topics.of("status"), b"online")
        self._send_queue.wake()

    def result(self, report: Report) -> None:
        """Publishes a frame's result, unless nobody is to get it."""
        if self._config.mqtt.results == "none" or not self._send_queue.takes_live:
            return
        if self._config.mqtt.results == "changes":
            losses, last = self._published.get(report.camera, (None, None))
            if last and losses == self._send_queue.losses and not differs(last, report.prediction):
                return
            self._published[report.camera] = self._send_queue.losses, report.prediction
            self._image_due.add(report.camera)
        payload = dumps(report_json(report)).encode()
        self._send_queue.live(Message(self._topics.camera(report.camera, "result"), payload))

    def wants_image(self, camera: str) -> bool:
        """Whether the picture of the camera's last result would go out, so that it is worth making."""
        if self._config.mqtt.results == "all":
            return self._send_queue.takes_live and not self._send_queue.pictures_lag
        return self._send_queue.takes_live and camera in self._image_due

    def image(self, camera: str, jpeg: bytes) -> None:
        """Publishes the picture of the camera's last result, unless that result was held back."""
        if self.wants_image(camera):
            self._image_due.discard(camera)
            self._send_queue.live_picture(Message(self._topics.camera(camera, "image"), jpeg))

    def events(self, events: Sequence[Event]) -> list[Json]:
        """Stores and sends events, and waits for the disk. The daemon has its writer store them instead."""
        self._outbox.mend()
        payloads = self._outbox.record(self._topics.device, events)
        self.refresh({event.camera for event in events})
        return payloads

    def refresh(self, cameras: Iterable[str] | None = None) -> None:
        """Sends the events that have been stored, and the state of these cameras or of all."""
        for camera in self._cameras if cameras is None else cameras:
            self.refresh_state(camera)
        self._send_queue.wake()

    def refresh_state(self, camera: str) -> None:
        """Publishes the camera's state if it has changed, and announces any label that is new."""
        with self._lock:
            if not (entry := self._cameras.get(camera)):
                return
            tally = self._outbox.tally(camera)
            if tally.labels_seen != self._seen[camera]:
                self._seen[camera] = tally.labels_seen
                self._announce()
            state = dumps(tally.state(entry.config, entry.task))
            self._retain(self._topics.camera(camera, "state"), state.encode())

    def camera_status(self, camera: str, status: str) -> None:
        """Publishes the camera's status if it has changed."""
        with self._lock:
            if camera in self._cameras:
                self._retain(self._topics.camera(camera, "status"), status.encode())

    def camera_view(self, camera: str, status: ViewStatus) -> None:
        """Publishes whether a camera's view is right, if that has changed."""
        with self._lock:
            if (entry := self._cameras.get(camera)) and entry.config.check_view:
                self._retain(self._topics.camera(camera, "view"), dumps(status.payload).encode())

    def snapshot(self, camera: str, jpeg: bytes, event_id: str | None = None) -> None:
        """Publishes a snapshot, in place of any that still waits."""
        with self._lock:
            if (entry := self._cameras.get(camera)) and not entry.config.private:
                topic = self._topics.camera(camera, "snapshot")
                if entry.config.snapshots:
                    self._send_queue.retain(Message(topic, jpeg, retain=True, event_id=event_id), again=True)
                else:  # Asked for by a command. With snapshots off, no picture stays on the broker.
                    self._send_queue.reply_picture(Message(topic, jpeg))

    def health(self, health: Json) -> None:
        """Publishes `health`. Where nothing is retained, the statuses and states are repeated with it."""
        payload = dumps(health).encode(errors="replace")
        self._send_queue.retain(Message(self._topics.of("health"), payload, retain=True), again=True)
        if not self._network.features.retain:
            self._send_queue.repeat(self._topics.of(""))

    def reply(self, command: Command, error: str | None = None, result: Json | None = None) -> None:
        """Answers a command."""
        self._reply(reply_payload(command.id, error, result))

    def close(self) -> None:
        """Publishes `offline` for the cameras and the device, and disconnects."""
        topics = [*(self._topics.camera(name, "status") for name in self._cameras), self._topics.of("status")]
        self._network.close([Message(topic, b"offline", qos=1, retain=True) for topic in topics])

    def _retain(self, topic: str, payload: bytes) -> None:
        self._send_queue.retain(Message(topic, payload, qos=1, retain=True))

    def _reply(self, payload: bytes) -> None:
        self._send_queue.reply(Message(self._topics.of("reply"), payload, qos=1))

    def _announce(self) -> None:
        mqtt, described = self._config.mqtt, {}
        if mqtt.home_assistant:
            topic = discovery_topic(mqtt.home_assistant.prefix, self._topics)
            described[topic] = discovery(self._topics, self._cameras, self._seen, mqtt.commands)
        in_use = [
            self._topics.camera(name, leaf)
            for name, entry in self._cameras.items()
            for leaf in ("status", "state", *(["snapshot"] if entry.config.snapshots else []))
        ]
        in_use += [
            self._topics.camera(name, "view")
            for name, entry in self._cameras.items()
            if entry.config.check_view
        ]
        self._announcer.update(in_use, described)

    def _subscriptions(self) -> set[str]:
        wanted = self._topics.subscriptions(self._config.mqtt)
        if self._config.mqtt.predict:
            wanted |= {f"$share/edged/{self._topics.predict}{model}" for model in self._config.models}
        return wanted

    def _on_message(self, message: Message) -> None:
        mqtt = self._config.mqtt
        if mqtt.commands and message.topic == self._topics.of("command"):
            self._commands.read(message)
        elif mqtt.predict and message.topic.startswith(self._topics.predict):
            self._predict.read(message)
        elif mqtt.home_assistant and message.payload == b"online":
            self._announcer.repeat()

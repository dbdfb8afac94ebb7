"""The output that publishes results, pictures, events and health over MQTT."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.files import stamps
from edged.core.memory import return_free_memory
from edged.core.payloads import Json
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.events.log import StoredEvent
from edged.events.retention import EVENT_BYTES
from edged.imaging.draw import draw, encode_within
from edged.outputs.mqtt.commands import CommandReader
from edged.outputs.mqtt.publisher import Publisher, needs_new_connection
from edged.outputs.output import Device, Output
from edged.pipeline.camera import Camera
from edged.pipeline.privacy import ground, public_report, series_tag

SNAPSHOT_INTERVAL_S = 1.0

_ON_EVENTS = (True, "undrawn")  # Of the values of `snapshots`.
_WORTH_A_SNAPSHOT = ("appeared", "entered", "crossed", "changed")
_FULL = "the outbox is full and drops its oldest events; bring the broker back or raise mqtt.outbox_mb"


class MqttOutput(Output):
    """Holds the publisher, and replaces it when the broker's settings change."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.publisher: Publisher | None = None
        self._cursor = device.log.cursor("mqtt")
        self._commands = CommandReader(device.remote_commands, device.run, self._reply)
        self._certificates: object = None
        self._health_news: object = None
        self._health_at = -math.inf
        self._was_connected = False
        self._lock = threading.Lock()  # No event may fall between two publishers' ideas of the state.
        self._snapshot_at: dict[str, float] = {}
        # For each camera: the snapshot that waits for its events, and the one that waits for the broker.
        self._unstored: dict[str, Report] = {}
        self._undrawn: dict[str, tuple[Report, str]] = {}
        self._last: dict[str, tuple[str, bytes, str | None]] = {}  # Series, JPEG and event, to send again.
        device.problems.watch("mqtt", lambda: self.problem)
        device.problems.watch("outbox", lambda: _FULL if self._cursor.is_overflowing else None, "full")

    @property
    def connected(self) -> bool:
        """Whether the broker is connected now."""
        return bool((publisher := self.publisher) and publisher.network.connected)

    @property
    def problem(self) -> str | None:
        """What is wrong with the connection or with delivery."""
        return publisher.network.problem if (publisher := self.publisher) else None

    @property
    def idle(self) -> bool:
        """Whether the broker, if there is one, has all that was given."""
        return not self.publisher or self.publisher.network.idle

    def configure(self) -> None:
        """Applies the config, over a new connection if it needs one."""
        config, old = self._device.config, self.publisher
        renewed = stamps(config.mqtt.certificates)
        reconnects = not old or needs_new_connection(old.config, config) or renewed != self._certificates
        self._certificates, self._health_news = renewed, None
        self._snapshot_at, self._unstored, self._undrawn = {}, {}, {}
        if old and reconnects:
            old.network.send_queue.drop_pictures()
            old.close()
        if config.mqtt.enabled:
            self._cursor.open(limit=round(config.mqtt.outbox_mb * 1e6 / EVENT_BYTES))
        else:
            self._cursor.suspend()
        with self._lock:
            self._last = {name: last for name, last in self._last.items() if name in config.cameras}
            if reconnects:
                parts = self._device, self._cursor, self._commands
                self.publisher = Publisher(*parts) if config.mqtt.enabled else None
            if self.publisher:
                self.publisher.configure()

    def supervise(self) -> None:
        """Publishes each camera's status, and `health` when something has changed or its interval is over."""
        if not (publisher := self.publisher):
            return
        cameras, now = self._device.cameras, time.monotonic()
        self._was_connected, is_back = self.connected, self.connected and not self._was_connected
        for camera in cameras.values():
            publisher.camera(camera)
            if is_back:
                camera.look_again()  # Subscribers should not have to wait for something to move.
        statuses = [(camera.status, camera.coverage.status.reason) for camera in cameras.values()]
        news = self._device.problems.current(), statuses
        if news != self._health_news or now - self._health_at >= self._device.config.health_interval_s:
            self._health_news, self._health_at = news, now
            publisher.health(self._device.health())
        if now >= publisher.snapshots_due_at:
            publisher.snapshots_due_at = math.inf
            self._repeat_snapshots(publisher)
        self._draw_snapshots()

    def report(self, report: Report, config: CameraConfig) -> None:
        """Publishes the result, and keeps the frame if its events are worth a snapshot."""
        if not (publisher := self.publisher):
            return
        config = self._device.config.cameras.get(report.camera) or config  # It may have been edited since.
        report = public_report(report, config)
        if report.subject is None:
            publisher.result(report)
        has_image = report.prediction.task in ("image", "segment") and not config.private
        if has_image and publisher.wants_image(report.camera):
            # The segments are the result, and the camera's picture behind them must be asked for.
            frame = report.frame if config.snapshots in _ON_EVENTS else ground(report.frame)
            picture = draw(frame.picture, report.prediction)
            publisher.image(report.camera, encode_within(picture, publisher.picture_bytes))
        is_due = time.monotonic() - self._snapshot_at.get(report.camera, -math.inf) >= SNAPSHOT_INTERVAL_S
        if config.snapshots in _ON_EVENTS and is_due and _worth_a_snapshot(report):
            self._unstored.setdefault(report.camera, report)

    def stored(self, events: Sequence[StoredEvent]) -> None:
        """Sends the events and the state, and then any snapshot of them."""
        with self._lock:
            if self.publisher:
                self.publisher.refresh()
        for event, payload in events:
            if (report := self._unstored.get(event.camera)) and event is _worth_a_snapshot(report):
                self._unstored.pop(event.camera, None)
                self._undrawn[event.camera] = report, payload["id"]
        self._draw_snapshots()

    def snapshot_now(self, camera: Camera) -> bool:
        """Publishes the camera's newest frame. False if it has none."""
        if frame := camera.frame:
            report = camera.report or Report(camera.name, camera.model.name, frame, Prediction("raw"))
            self._snapshot(replace(report, frame=frame))
        return frame is not None

    def health(self) -> Json:
        """How many events wait for the broker, and how many were given up."""
        return {"mqtt": {"outbox": self._cursor.waiting, "dropped": self._cursor.dropped}}

    def close(self, deadline: float) -> None:
        """Sends what waits, and disconnects."""
        if self.publisher:
            self.publisher.close()

    def _reply(self, payload: bytes) -> None:
        if publisher := self.publisher:  # After a reload, it may be another than the one that was asked.
            publisher.reply(payload)

    def _draw_snapshots(self) -> None:
        """While the broker is away, only each camera's newest frame is kept."""
        for camera in list(self._undrawn) if self.connected else ():
            if waiting := self._undrawn.pop(camera, None):
                self._snapshot(*waiting)

    def _snapshot(self, report: Report, event_id: str | None = None) -> None:
        """Draws and publishes a snapshot, as large as the link has room for."""
        camera, config = report.camera, self._device.config.cameras.get(report.camera)
        if not ((publisher := self.publisher) and config and config.snapshots):
            return
        self._snapshot_at[camera], report = time.monotonic(), public_report(report, config)
        if config.snapshots == "undrawn":
            picture = draw(report.frame.picture)
        else:
            state = self._device.state(camera)
            picture = draw(report.frame.picture, report.prediction, camera=config, state=state)
        jpeg = encode_within(picture, publisher.picture_bytes)
        with self._lock:
            if self._device.config.cameras.get(camera) is config:  # Else an edit has overtaken it.
                self._last[camera] = series_tag(config), jpeg, event_id
                publisher.snapshot(camera, jpeg, event_id)
        del picture
        return_free_memory()

    def _repeat_snapshots(self, publisher: Publisher) -> None:
        """Sends each camera's last snapshot again, or else its present view."""
        for name, camera in self._device.cameras.items():
            last = self._last.get(name)
            if camera.config.snapshots and last and last[0] == series_tag(camera.config):
                publisher.snapshot(name, *last[1:])
            elif camera.config.snapshots in _ON_EVENTS:
                self.snapshot_now(camera)


def _worth_a_snapshot(report: Report) -> Event | None:
    return next((event for event in report.events if event.type in _WORTH_A_SNAPSHOT), None)

"""The sink that publishes results, pictures and events over MQTT."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from edged.config.camera import CameraConfig
from edged.config.schema import Config
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.payloads import Json
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.daemon.memory import return_free_memory
from edged.daemon.reload.watcher import certificates, stamps
from edged.imaging.draw import draw
from edged.imaging.shrink import encode_within
from edged.outputs.mqtt.commands import Command
from edged.outputs.mqtt.publisher import CameraEntry, Publisher, needs_new_connection
from edged.pipeline.output import Sink, StoredEvent
from edged.store.outbox import Outbox

SNAPSHOT_INTERVAL_S = 1.0
_WORTH_A_SNAPSHOT = ("appeared", "entered", "crossed", "changed")


class MqttSink(Sink):
    """Holds the publisher, and replaces it when the broker's settings change."""

    def __init__(
        self,
        config: Config,
        outbox: Outbox,
        on_command: Callable[[Command], None],
        on_predict: Callable[[str, bytes], Future[bytes]],
        state: Callable[[str], Json],
    ) -> None:
        self._config, self._state = config, state
        self._connect = partial(Publisher, outbox=outbox, on_command=on_command, on_predict=on_predict)
        self._certificates = stamps(certificates(config))
        self._snapshot_at: dict[str, float] = {}
        # For each camera: the snapshot that waits for its events, and the one that waits for the broker.
        self._unstored: dict[str, tuple[Report, CameraConfig]] = {}
        self._undrawn: dict[str, tuple[Report, CameraConfig, str]] = {}
        self._lock = threading.Lock()  # No event may fall between two publishers' ideas of the state.
        self.publisher = self._connect(config)

    def configure(self, config: Config, cameras: Mapping[str, CameraEntry]) -> None:
        """Applies a config, over a new connection if it needs one."""
        self._snapshot_at = {}
        renewed = stamps(certificates(config))
        reconnect = needs_new_connection(self._config, config) or renewed != self._certificates
        self._config, self._certificates = config, renewed
        if reconnect:
            self.publisher.close()
        with self._lock:
            if reconnect:
                self.publisher = self._connect(config)
            self.publisher.configure(config, cameras)

    def report(self, report: Report, config: CameraConfig) -> None:
        """Publishes the result, and keeps the frame if its events are worth a snapshot."""
        if report.subject is None:
            self.publisher.result(report)
        if (
            report.prediction.task in ("image", "segment")
            and not config.private
            and self.publisher.wants_image(report.camera)
        ):
            picture = draw(report.frame.picture, report.prediction)
            self.publisher.image(report.camera, encode_within(picture, self.publisher.picture_bytes))
        if config.snapshots and _worth_a_snapshot(report):
            last = self._snapshot_at.get(report.camera, float("-inf"))
            if time.monotonic() - last >= SNAPSHOT_INTERVAL_S:
                self._unstored.setdefault(report.camera, (report, config))

    def events(self, events: Sequence[StoredEvent]) -> None:
        """Sends the events and the state, and then any snapshot of them."""
        with self._lock:
            self.publisher.refresh({each.event.camera for each in events} or None)
        for event, payload in events:
            if (waiting := self._unstored.get(event.camera)) and event is _worth_a_snapshot(waiting[0]):
                self._undrawn[event.camera] = *self._unstored.pop(event.camera), payload["id"]
        self.tick()

    def tick(self) -> None:
        """Draws the snapshots that are due. While the broker is away, only the newest frame is kept."""
        while self._undrawn and self.publisher.connected:
            camera, (report, config, event_id) = self._undrawn.popitem()
            self.snapshot(camera, report.frame, report.prediction, config, event_id)

    def snapshot(
        self,
        camera: str,
        frame: Frame,
        prediction: Prediction | None,
        config: CameraConfig,
        event_id: str | None = None,
    ) -> None:
        """Draws and publishes a snapshot, as large as the link has room for."""
        self._snapshot_at[camera] = time.monotonic()
        if config.snapshots == "undrawn":
            picture = draw(frame.picture)
        else:
            picture = draw(frame.picture, prediction, camera=config, state=self._state(camera))
        self.publisher.snapshot(camera, encode_within(picture, self.publisher.picture_bytes), event_id)
        del picture
        return_free_memory()


def _worth_a_snapshot(report: Report) -> Event | None:
    return next((event for event in report.events if event.type in _WORTH_A_SNAPSHOT), None)

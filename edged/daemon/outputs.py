"""The daemon's outputs: the outbox, the output stage, and the sinks that the config asks for."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from edged.config.camera import CameraConfig
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.payloads import Json, report_json
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.daemon.history_sink import HistorySink
from edged.daemon.mqtt_sink import MqttSink
from edged.outputs.hook.sink import HookSink
from edged.outputs.mqtt.commands import Command
from edged.outputs.mqtt.publisher import CameraEntry, Publisher
from edged.pipeline.output import OutputStage, Sink, StoredEvent
from edged.store.outbox import Outbox

RECENT_EVENTS = 50
FLUSH_S = 2.5  # How long a stop waits for the disk.


class _RecentEvents(Sink):
    def __init__(self) -> None:
        self.payloads: deque[Json] = deque(maxlen=RECENT_EVENTS)

    def events(self, events: Sequence[StoredEvent]) -> None:
        self.payloads += [payload for _, payload in events]


class DaemonOutputs:
    """Takes the cameras' output, and passes it to the present sinks. Only the main thread configures it."""

    def __init__(
        self,
        config: Config,
        on_command: Callable[[Command], None],
        on_predict: Callable[[str, bytes], Future[bytes]],
    ) -> None:
        self.config = config
        self.outbox = Outbox(config.state_dir, config.mqtt.outbox_mb)
        self.outbox.delivers = config.mqtt.enabled
        self._cameras: Mapping[str, CameraEntry] = {}
        self._new_mqtt = partial(
            MqttSink, outbox=self.outbox, on_command=on_command, on_predict=on_predict, state=self.state
        )
        self._recent = _RecentEvents()
        self._mqtt: MqttSink | None = None
        self._hook: HookSink | None = None
        self.history_sink: HistorySink | None = None
        self.stage = OutputStage(self.outbox, config.device, ())
        self._choose_sinks(config)
        self.stage.start()

    @property
    def publisher(self) -> Publisher | None:
        """The publisher in use, or None with `mqtt: false`."""
        return mqtt.publisher if (mqtt := self._mqtt) else None

    @property
    def recent_events(self) -> deque[Json]:
        """The payloads of the latest events, for the live page."""
        return self._recent.payloads

    @property
    def full(self) -> bool:
        """Whether too many events are waiting for the disk."""
        return self.stage.writer.full

    @property
    def idle(self) -> bool:
        """Whether everything has reached the broker and the hook."""
        return self.stage.idle and all(part.idle for part in (self.publisher, self._hook) if part)

    def problems(self) -> Iterator[tuple[str, str | None]]:
        """The name of each part, and what is wrong with it."""
        yield "mqtt", self.publisher.problem if self.publisher else None
        yield "outbox", self.outbox.problem or self.stage.writer.problem
        yield "output", self.stage.problem
        yield "history", self.history_sink.problem if self.history_sink else None
        yield "on_event", self._hook.problem if self._hook else None

    def stalls(self) -> Iterator[tuple[str, float]]:
        """The name of each thread that the watchdog covers, and how long ago it last came round."""
        yield "output", self.stage.stalled_s()
        if self.publisher:
            yield "mqtt", self.publisher.stalled_s()

    def health(self) -> Json:
        """Their entries in `health`."""
        return {
            "mqtt": {"outbox": self.outbox.waiting, "dropped": self.outbox.dropped},
            "output": {"dropped_results": self.stage.dropped},
            **({"on_event": hook.health()} if (hook := self._hook) else {}),
        }

    def configure(self, config: Config, cameras: Mapping[str, CameraEntry] | None = None) -> None:
        """Applies a config. Without `cameras`, they stay as they are."""
        self._cameras = self._cameras if cameras is None else cameras
        self.config, self.stage.writer.device = config, config.device
        self.outbox.delivers = config.mqtt.enabled
        self._choose_sinks(config)
        if self._mqtt:
            self._mqtt.configure(config, self._cameras)

    def report(self, report: Report, config: CameraConfig) -> None:
        """Takes an inferred frame, with its events."""
        self.stage.report(report, config)

    def events(self, events: Sequence[Event]) -> None:
        """Takes events that belong to no frame."""
        self.stage.events(events)

    def snapshot(
        self, camera: str, frame: Frame, prediction: Prediction | None, config: CameraConfig
    ) -> None:
        """Publishes a snapshot that a command asked for."""
        if self._mqtt:
            self._mqtt.snapshot(camera, frame, prediction, config)

    def reset_counts(self, camera: str, line: str | None = None) -> None:
        """Sets the counts of a camera or one of its lines to zero, after the events that came before."""

        def reset() -> None:
            self.outbox.reset_counts(camera, line)
            if publisher := self.publisher:
                publisher.refresh_state(camera)

        self.stage.writer.then(reset, is_barrier=True)

    def reply(self, command: Command, error: str | None) -> None:
        """Answers a command, once what it changed is on disk and its events are on their way."""

        def send() -> None:
            if publisher := self.publisher:
                publisher.reply(command, error)

        self.stage.writer.then(lambda: self.stage.call(send))

    def flush_history(self, answer: Callable[[Json], None]) -> None:
        """Has the history write all that it knows, and then answers the command that asked."""
        if self.history_sink:
            self.history_sink.flush(answer)
        else:
            answer({})

    def answer(self, command: Command, outcome: Report | EdgedError) -> None:
        """Answers an `infer` command. It changed nothing, so the reply does not wait for the disk."""

        def send() -> None:
            if (publisher := self.publisher) and isinstance(outcome, Report):
                publisher.reply(command, result=report_json(outcome))
            elif publisher:
                publisher.reply(command, str(outcome))

        self.stage.call(send)

    def state(self, camera: str) -> Json:
        """A camera's `state` payload."""
        entry = self._cameras.get(camera)
        return self.outbox.tally(camera).state(entry.config, entry.task) if entry else {}

    def close(self) -> None:
        """Stores and sends what is waiting, as far as a few seconds allow."""
        deadline = time.monotonic() + FLUSH_S
        self.stage.close(FLUSH_S)
        if self.publisher:
            self.publisher.close()
        if self._hook:
            self._hook.close(deadline - time.monotonic())
        if self.history_sink:
            self.history_sink.close(deadline + 0.5 - time.monotonic())
        self.outbox.close()

    def _choose_sinks(self, config: Config) -> None:
        mqtt, hook = self._mqtt, self._hook
        self._mqtt = (mqtt or self._new_mqtt(config)) if config.mqtt.enabled else None
        self._hook = (hook or HookSink(config.on_event, self.state)) if config.on_event else None
        self._choose_history(config)
        self.stage.sinks = [
            sink for sink in (self.history_sink, self._hook, self._recent, self._mqtt) if sink
        ]
        if mqtt and not self._mqtt:
            mqtt.publisher.close()
        if hook and config.on_event:
            hook.function = config.on_event
        elif hook:
            hook.close(0)

    def _choose_history(self, config: Config) -> None:
        sink = self.history_sink
        if config.history and sink:
            sink.history.config = config.history
        elif config.history and self.outbox.owns_folder:
            self.history_sink = HistorySink(config.state_dir, config.history, self.outbox)
        else:
            self.history_sink = None
            if sink:
                sink.close(FLUSH_S)
            self.outbox.keep_after(None)

"""A camera in the daemon: its feed, its step, and what it says of itself."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError, ModelUnavailable, Overloaded, SourceError
from edged.core.events import Event
from edged.core.frame import DecodeMode, Frame
from edged.core.meters import Durations, Rate
from edged.core.payloads import Json
from edged.core.report import Report
from edged.model.model import Model
from edged.pipeline.camera import Camera
from edged.pipeline.privacy import private_report, without_pixels
from edged.pipeline.scheduler import InferenceRequest
from edged.pipeline.triggers import Answer, Triggers
from edged.pipeline.view_check import ViewCheck
from edged.sources.feed import Feed
from edged.sources.ring import PacketRing

MAX_BLIND_S = 10.0  # With inference failing for this long, what was seen before no longer holds.
_FAULT = "a frame failed; see the log"

log = logging.getLogger(__name__)


class Outlet(Protocol):
    """Where a camera's reports and events go. No method may wait."""

    def report(self, report: Report, config: CameraConfig) -> None:
        """Takes an inferred frame, with its events."""

    def events(self, events: Sequence[Event]) -> None:
        """Takes events that belong to no frame."""


class LiveCamera:
    """A camera that the daemon runs. Thread-safe; events leave under its lock, and so keep their order."""

    def __init__(
        self,
        camera: Camera,
        outlet: Outlet,
        paused: bool,
        is_held: Callable[[], bool] = lambda: False,
        ring: PacketRing | None = None,
    ) -> None:
        """Nothing is inferred while `is_held`, which says that too many events are waiting."""
        self._is_held, self._ring = is_held, ring
        self.wake: Callable[[], None] = lambda: None  # Set by the loop that serves it.
        self.view = ViewCheck()  # The daemon replaces it with one that outlasts a restart.
        self.report: Report | None = None
        self.finished = False  # Its file has ended, and all that it showed has been told.
        self._camera, self._outlet, self._paused = camera, outlet, paused
        self._lock = threading.RLock()
        self._generation = 0  # Rises when work that is under way no longer applies.
        self._failure: str | None = None
        self._failing_since: float | None = None
        self._triggers = Triggers()
        self._seeing = False  # It has taken a frame since its tracks were last ended.
        self._rate, self._latency = Rate(), Durations()
        self._feed = None if paused else Feed(camera.config, lambda: self.wake(), ring=ring)

    @property
    def config(self) -> CameraConfig:
        """Its settings."""
        return self._camera.config

    @property
    def active(self) -> bool:
        """Whether something is in view."""
        return bool(self._camera.scene.tracks)

    @property
    def has_frame(self) -> bool:
        """Whether a frame is waiting to be gated."""
        return bool(self._feed and not self._paused and self._feed.has_frame)

    @property
    def frame(self) -> Frame | None:
        """The newest frame, while it is online. That of a private camera is blank."""
        frame = self._feed.latest if self._feed and self.status == "online" else None
        return without_pixels(frame) if frame and self.config.private else frame

    @property
    def status(self) -> str:
        """`online`, `offline` or `paused`."""
        if self._paused:
            return "paused"
        return "online" if self._feed and self._feed.online else "offline"

    @property
    def problem(self) -> str | None:
        """Why it cannot see, if it cannot."""
        if self._paused or not self._feed:
            return None
        return self._feed.problem or self._failure or self._camera.classifiers.problem or self.view.problem

    @property
    def login_refused(self) -> bool:
        """Whether the camera has refused its login, and not accepted it since."""
        return bool(self._feed and self._feed.reader.was_refused)

    def stalled_s(self) -> float:
        """How long ago its feed last made progress."""
        return 0.0 if self._paused or not self._feed else self._feed.stalled_s()

    def health(self) -> Json:
        """Its entry in `health`."""
        feed = self._feed
        return {
            "state": self.status,
            "view": self.view.status.view if self.config.check_view else None,
            "source_fps": feed.reader.rate.per_second() if feed else 0.0,
            "inference_fps": self._rate.per_second(),
            "frames": feed.reader.timeline.count if feed else 0,
            "reconnects": feed.reconnects if feed else 0,
            "latency_ms": self._latency.percentiles(),
        }

    def prepare(self, model: Model) -> InferenceRequest | None:
        """Takes the waiting frame, and makes a request of it unless the gate skips it."""
        with self._lock, self._guarded():
            if self._paused or model is not self._camera.model or not self._feed:
                return None
            if (frame := self._feed.take()) is None:
                return None
            if self.config.check_view:
                self.view.observe(frame)
            if not model.ready:
                raise ModelUnavailable(f"the model {model.name} is not ready")
            if self._is_held():
                raise Overloaded("it waits until the disk has taken the events so far")
            self._seeing = True
            self._hand_on_answers()
            self._triggers.expire(time.monotonic())
            if self._triggers.want(frame):
                self._camera.gate.look_again()
            elif self.config.on_command:
                return None
            job = self._camera.prepare(frame)
            self._feed.reader.decode_mode = DecodeMode.FULL if self._triggers else self._camera.decode_mode
            return InferenceRequest(self, job, self._generation) if job else None
        return None

    def submit(self, turn: InferenceRequest) -> None:
        """Queues the request at the model, once."""
        with self._lock, self._guarded():
            if turn.generation == self._generation and not turn.futures:
                turn.futures = self._camera.submit(turn.job)

    def accept(self, turn: InferenceRequest) -> None:
        """Tells the gate that the request has started."""
        with self._lock:
            if turn.generation == self._generation:
                self._camera.gate.accept(turn.job.look)
                self._triggers.started(turn.job.frame)

    def finish(self, turn: InferenceRequest) -> None:
        """Updates the scene with the outputs, and hands on the report."""
        with self._lock, self._guarded():
            if turn.generation != self._generation:
                return
            self._hand_on_answers()
            self.report = self._camera.finish(turn.job, [future.result() for future in turn.futures])
            self.report = private_report(self.report) if self.config.private else self.report
            self._triggers.answer(self.report)
            self._outlet.report(self.report, self.config)
            self._failure = self._failing_since = None
            self._rate.tick()
            self._latency.add((time.monotonic() - turn.job.frame.arrived) * 1000)

    def settle(self) -> None:
        """Ends the tracks of a camera that can no longer see. None of its frames may be under way."""
        with self._lock:
            if not (feed := self._feed):
                return
            self._triggers.expire(time.monotonic())
            ended, online, scene = feed.ended, feed.online, self._camera.scene
            if feed.has_frame and not self._paused:
                return
            if self._seeing and not online:
                self._interrupt(lost=not ended)
            elif not (self._paused or online) and feed.problem and (cleared := scene.clear_label()):
                self._outlet.events(cleared)  # The label from before a restart or a pause.
            self.finished = ended

    def infer(self, answer: Answer) -> None:
        """Has the next frame that arrives inferred, and gives its report or an error to `answer`."""
        with self._lock:
            name, model = self._camera.name, self._camera.model
            if self.status != "online" or not self._feed:
                raise SourceError(f"there is no picture: {name} is {self.status}")
            if self.config.zones_only:
                raise EdgedError(f"{name} only classifies zones; read zone_labels in its state")
            if not model.ready:
                raise ModelUnavailable(
                    f"the model {model.name} is not ready: {model.problem or 'it is loading'}"
                )
            self._triggers.add(time.monotonic(), answer)
            self._feed.reader.decode_mode = DecodeMode.FULL

    def look_again(self) -> None:
        """Has the next frame inferred, even if nothing moves."""
        self._camera.gate.look_again()

    def accept_view(self) -> None:
        """Takes the present view as the right one."""
        with self._lock:
            self.view.accept()

    def configure(
        self, config: CameraConfig, model: Model, classifiers: Mapping[str, Model] | None = None
    ) -> None:
        """Applies new settings, and reconnects only if those of the stream differ."""
        with self._lock:
            camera = self._camera
            if (config, model, classifiers or {}) == (camera.config, camera.model, camera.classifiers.models):
                return
            reconnect = _stream_settings(config) != _stream_settings(self.config)
            self._generation += 1
            self._triggers.start_over()
            self.report = private_report(self.report) if self.report and config.private else self.report
            self._outlet.events(camera.configure(config, model, classifiers))
            if reconnect and not self._paused:
                self._connect()
            elif self._feed:
                self._feed.reader.pace.fps = config.fps

    def resume(self) -> None:
        """Connects again after a pause."""
        if self._paused:  # Only the caller's thread changes this.
            with self._lock:
                self._connect()
                self._paused = False

    def pause(self) -> None:
        """Lets go of the source altogether."""
        with self._lock:
            self._paused = True
            self._interrupt()
            if self._feed:
                self._feed.stop()

    def join(self, timeout_s: float) -> None:
        """Waits for the feed of a paused camera to end."""
        if self._feed:
            self._feed.join(timeout_s)

    def _connect(self) -> None:
        if self._feed:
            self._feed.stop()
        self._feed, self.finished = Feed(self.config, lambda: self.wake(), self._feed, self._ring), False

    def _interrupt(self, lost: bool = False) -> None:
        self._generation += 1
        self.report, self._seeing = None, False
        self._triggers.fail(SourceError(f"{self._camera.name} stopped seeing before a frame was inferred"))
        self._outlet.events(self._camera.interrupt(lost))

    def _hand_on_answers(self) -> None:
        for report in self._camera.classifiers.answers():
            self._outlet.report(private_report(report) if self.config.private else report, self.config)
            if self.config.zones_only:
                self._failure = self._failing_since = None
                self._rate.tick()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """One bad frame, or one camera's fault, must not stop the others."""
        try:
            yield
        except Exception as error:
            self._failing_since = self._failing_since or time.monotonic()
            if self.report and time.monotonic() - self._failing_since > MAX_BLIND_S:
                self._interrupt(lost=True)
            self._camera.gate.look_again()
            self._triggers.fail(error if isinstance(error, EdgedError) else EdgedError(_FAULT))
            if isinstance(error, ModelUnavailable):  # The model tells of that itself.
                return
            if not isinstance(error, EdgedError) and self._failure is None:
                log.exception("cameras.%s: a frame failed", self._camera.name)
            self._failure = str(error) if isinstance(error, EdgedError) else _FAULT


def _stream_settings(config: CameraConfig) -> tuple[object, ...]:
    sensor_fps = config.fps if config.source.kind in ("picamera", "v4l2") else None
    return config.source, config.size, config.rotate, config.loop, sensor_fps

"""One camera, from its feed to its reports and events. The daemon and `replay` both run this class."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError, ModelUnavailable, Overloaded, SourceError
from edged.core.events import Event
from edged.core.frame import DecodeMode, Frame, Pixels
from edged.core.geometry import WHOLE, Box
from edged.core.meters import Durations, Rate
from edged.core.payloads import Json
from edged.core.report import Report
from edged.events.marks import Mark
from edged.events.tally import Tally
from edged.imaging.mask import masked_frame
from edged.imaging.motion import thumbnail
from edged.model.model import Model, Prepared
from edged.pipeline.classify.classifiers import Classifiers
from edged.pipeline.coverage import Coverage, Reason
from edged.pipeline.gate import Gate, InferencePlan
from edged.pipeline.marks import MarkFilter, with_looks
from edged.pipeline.privacy import public_frame, public_report
from edged.pipeline.triggers import Reply, Triggers
from edged.pipeline.unseen import UnseenCheck, unseen_settings
from edged.pipeline.view_check import ViewCheck
from edged.pipeline.zoom import inside, merged
from edged.runtime.runner import Outputs
from edged.scene.appearance import Appearance
from edged.scene.scene import Scene
from edged.sources.feed import Feed
from edged.sources.ring import PacketRing

MAX_BLIND_S = 10.0  # With inference failing for this long, what was seen before no longer holds.
_FAULT = "a frame failed; see the log"

log = logging.getLogger(__name__)


class CameraOutput(Protocol):
    """Where a camera's reports and events go. No method may wait."""

    @property
    def full(self) -> bool:
        """Whether so many events are waiting that the camera must infer nothing for now."""

    def report(self, report: Report, config: CameraConfig) -> None:
        """Takes an inferred frame, with its events."""

    def events(self, events: Sequence[Event]) -> None:
        """Takes events that belong to no frame."""


@dataclass(eq=False)
class InferenceRequest:
    """A frame that the gate has let through, on its way through a model's worker."""

    camera: "Camera"
    frame: Frame
    plan: InferencePlan
    boxes: tuple[Box, ...]  # The plan's regions, kept inside the camera's `region`.
    prepared: tuple[Prepared, ...]  # The model's input for each.
    generation: int  # The camera's when it was made. A request of an earlier one no longer applies.
    futures: list[Future[Outputs]] = field(default_factory=list)  # One for each region, once submitted.

    def thumbnail(self) -> Pixels:
        """The frame's thumbnail, which the gate has mostly made already."""
        return thumbnail(self.frame.picture) if self.plan.thumbnail is None else self.plan.thumbnail


class Camera:
    """Takes one feed's frames through the gate, the model and the scene.

    A scheduler calls `prepare`, `submit`, `accept` and `finish`, so that one frame can be prepared while
    another runs. Thread-safe; events leave under its lock, and so keep their order.
    """

    def __init__(
        self,
        name: str,
        config: CameraConfig,
        models: Mapping[str, Model],
        so_far: Tally,
        output: CameraOutput,
        paused: Reason | None,
        feed: Feed | None = None,
    ) -> None:
        """`models` has those that the config names. A recording brings its own `feed`, and so its clock."""
        self.name, self.config, self.model = name, config, models[config.model or ""]
        self.wake = threading.Event()  # Set when a frame arrives. The loop that serves it puts its own here.
        self.view = ViewCheck()  # The daemon replaces it with one that outlasts a restart.
        self.coverage, self.marks = Coverage(), MarkFilter()
        self.ring = PacketRing()
        self.feed = feed or Feed(config, ring=self.ring)
        self.report: Report | None = None
        self.error: Exception | None = None  # Why its frames fail, until one succeeds.
        self.finished = False  # Its file has ended, and all that it showed has been told.
        self._output, self._paused = output, paused
        self._scene = Scene(name, config, so_far.last_track + 1, so_far.label)
        self._classifiers = Classifiers(name, so_far.zone_states, self._is_visible)
        self._triggers, self.unseen = Triggers(), UnseenCheck(config)
        self._lock = threading.RLock()
        self._generation = 0  # Rises when work that is under way no longer applies.
        self._failing_since = 0.0
        self._seeing = False  # It has taken a frame since its tracks were last ended.
        self._rate, self._latency = Rate(), Durations()
        self._start_afresh(models)
        if paused:
            self.pause(paused)
        else:
            self._start_feed()

    @property
    def active(self) -> bool:
        """Whether something is in view."""
        return bool(self._scene.tracks)

    @property
    def has_frame(self) -> bool:
        """Whether a frame is waiting to be gated."""
        return self.feed.has_frame and not self._paused

    @property
    def frame(self) -> Frame | None:
        """The newest frame, while it is online, as far as it may be shown."""
        frame = self.feed.latest if self.status == "online" else None
        return frame and public_frame(frame, self.config)

    @property
    def status(self) -> str:
        """`online`, `offline` or `paused`."""
        if self._paused:
            return "paused"
        return "online" if self.feed.online else "offline"

    @property
    def problem(self) -> str | None:
        """Why it cannot see, if it cannot."""
        if self._paused:
            return None
        error = self.error  # A model that is unavailable tells of that itself.
        failure = str(_for_users(error)) if error and not isinstance(error, ModelUnavailable) else None
        cause = self.feed.problem or failure or self._classifiers.problem or self.view.problem
        return cause or self.coverage.problem

    @property
    def login_refused(self) -> bool:
        """Whether the camera has refused its login, and not accepted it since."""
        return self.feed.reader.was_refused

    def health(self) -> Json:
        """Its entry in `health`."""
        reason = self.coverage.status.reason
        return {
            "state": self.status,
            "watching": not reason,
            "reason": reason,
            "watched_s": round(self.coverage.watched_s),
            "suppressed": self.marks.total,
            "view": self.view.status.view if self.config.check_view else None,
            "source_fps": self.feed.reader.rate.per_second(),
            "inference_fps": self._rate.per_second(),
            "frames": self.feed.reader.timeline.count,
            "reconnects": self.feed.reconnects,
            "latency_ms": self._latency.percentiles(),
        }

    def prepare(self, model: Model) -> InferenceRequest | None:
        """Takes the waiting frame, and makes a request of it unless the gate skips it."""
        with self._lock, self._guarded():
            if self._paused or model is not self.model or (frame := self.feed.take()) is None:
                return None
            frame = masked_frame(frame, self.config.mask)  # It may have been read before an edit.
            self._check_view(frame)
            self.unseen.advance(frame.position_s)
            if not model.ready:
                raise ModelUnavailable(f"the model {model.name} is not ready")
            if self._output.full:
                raise Overloaded("it waits until the disk has taken the events so far")
            self._seeing = True
            self.collect_classifications()
            self._triggers.expire(self.feed.now())
            if self._triggers.want(frame):
                self._gate.look_again()
            elif self.config.on_command:
                self._skip(frame)
                return None
            self._classifiers.watch_zones(frame)
            crop_size = None if model.recipe.reader.needs_whole_view else model.input_size
            plan = self._gate.consider(frame, self._scene, crop_size)
            self._choose_decode_mode()
            if plan and not plan.regions:
                self._skip(frame)
            elif plan and self.config.zones_only:  # The gate serves only to choose the decode mode.
                self._gate.accept(plan)
                self._skip(frame)
            elif plan:
                boxes = inside(plan.regions, self.config.region or WHOLE)
                prepared = tuple(model.prepare(frame.picture, box, self.config.ignore) for box in boxes)
                return InferenceRequest(self, frame, plan, boxes, prepared, self._generation)
        return None

    def submit(self, request: InferenceRequest) -> None:
        """Queues the request at the model, once. Its futures stay empty on a failure."""
        with self._lock, self._guarded():
            if request.generation == self._generation and not request.futures:
                request.futures = [self.model.submit(prepared) for prepared in request.prepared]

    def accept(self, request: InferenceRequest) -> None:
        """Notes that the request has started, so that its frame counts as inferred."""
        with self._lock:
            if request.generation == self._generation:
                self._gate.accept(request.plan)
                self._triggers.started(request.frame)
                if not self.config.on_command:
                    self.coverage.started()

    def finish(self, request: InferenceRequest) -> None:
        """Decodes the model's outputs, updates the scene with them, and hands on the report."""
        with self._lock, self._guarded():
            if request.generation != self._generation:
                return
            self.collect_classifications()
            is_visible = self.model.task != "classify" or self._is_visible(request.frame, request.boxes[0])
            report = self._classifiers.follow_tracks(self._report(request, is_visible))
            if any(found.track for found in report.prediction.detections):
                self.view.saw_objects(request.frame.position_s)
            self.coverage.inferred(request.frame, self._scene.speeds, self._excuse())
            self._account()
            self.report = public_report(report, self.config)
            self._output.report(self.report, self.config)
            self._triggers.answer(request.frame, self.report if is_visible else self._not_watching("dark"))
            self.error = None
            self._rate.tick()
            self._latency.add((self.feed.now() - request.frame.arrived) * 1000)

    def collect_classifications(self, wait: bool = False) -> None:
        """Hands on what the second models have answered, or with `wait` all that they were asked."""
        for report in self._classifiers.answers(wait):
            self._output.report(public_report(report, self.config), self.config)
            self._choose_decode_mode()
            if self.config.zones_only:
                self.error = None
                self._rate.tick()

    def tick(self, is_busy: bool) -> None:
        """Follows the time, as when no frames come. It `is_busy` while one of its frames is under way."""
        with self._lock:
            feed, is_waiting = self.feed, is_busy or self.has_frame
            self._triggers.expire(feed.now())
            self.ring.enable(self.config.save.clips and not self._paused)  # Once off, it empties in time.
            if self._paused:
                return
            ended = feed.ended
            if not (feed.online or is_waiting):
                self._interrupt("offline")
                self.finished = ended
                return
            self.coverage.expect(feed.now(), feed.reader.timeline.count, self._excuse(is_waiting))
            self._account()
            if self.coverage.is_silent and self.coverage.status.reason != "slow":
                self._clear_labels()
            self._tell(self._classifiers.clear_labels(failing_only=True))

    def infer(self, reply: Reply) -> None:
        """Has the next frame that arrives inferred, and gives its report or an error to `reply`."""
        with self._lock:
            if self.status != "online":
                raise SourceError(f"there is no picture: {self.name} is {self.status}")
            if self.config.zones_only:
                raise EdgedError(f"{self.name} only classifies zones; read zone_labels in its state")
            if not self.model.ready:
                why = self.model.problem or "it is loading"
                raise ModelUnavailable(f"the model {self.model.name} is not ready: {why}")
            if (reason := self.coverage.status.reason) and reason != "offline":  # It has just come online.
                raise self._not_watching(reason)
            self._triggers.add(self.feed.now(), reply)
            self._choose_decode_mode()

    def look_again(self) -> None:
        """Has the next frame inferred, even if nothing moves."""
        self._gate.look_again()

    def accept_view(self) -> None:
        """Takes the present view as the right one."""
        with self._lock:
            self.view.accept()
            self._clear_labels()

    def set_marks(self, marks: Sequence[Mark]) -> None:
        """Takes its own of the device's marks. A parked track that is now marked ends within seconds."""
        with self._lock:
            if (own := tuple(mark for mark in marks if mark.camera == self.name)) != self.marks.marks:
                self.marks.replace(own, [track.number for track in self._scene.tracks])
                self._scene.detection_changed()
                self._gate.look_again()

    def configure(self, config: CameraConfig, models: Mapping[str, Model]) -> None:
        """Applies new settings or models. It reconnects, or ends its tracks, only where it must."""
        with self._lock:
            old, model = self.config, models[config.model or ""]
            if (config, model) == (old, self.model) and self._classifiers.models.items() <= models.items():
                return
            same_view = _view_settings(config) == _view_settings(old)
            closed = () if same_view and model.task == self.model.task else self._scene.interrupt()
            if not same_view:
                self._clear_labels()
            if model is not self.model or not same_view:
                closed += self._scene.clear_label()
                self._scene.detection_changed()
            if model is not self.model or unseen_settings(config) != unseen_settings(old):
                self.unseen = UnseenCheck(config)
            self.config, self.model = config, model
            self.report = self.report and public_report(self.report, config)
            self._start_afresh(models)
            self._tell(self._classifiers.with_kinds(closed + self._scene.configure(config)))
            self.feed.reader.pace.fps = config.fps
            if _stream_settings(config) != _stream_settings(old) and not self._paused:
                self._connect()

    def resume(self) -> None:
        """Connects again after a pause."""
        if self._paused:  # Only the caller's thread changes this.
            with self._lock:
                self._connect()
                self._paused = None

    def pause(self, reason: Reason) -> None:
        """Ends its tracks, and lets go of the source altogether. Called again, it changes only the reason."""
        with self._lock:
            self._paused = reason
            self._interrupt(reason)
            self.feed.stop()

    def join(self, timeout_s: float) -> None:
        """Waits for the feed of a paused camera to end."""
        self.feed.join(timeout_s)

    def _report(self, request: InferenceRequest, is_visible: bool) -> Report:
        # Frames that are inferred on command lie too far apart to make tracks.
        scene = Scene(self.name, self.config) if self.config.on_command else self._scene
        frame, boxes = request.frame, request.boxes
        pairs = zip(request.prepared, request.futures, strict=True)
        seen = merged([self.model.finish(prepared, done.result(), scene.floor) for prepared, done in pairs])
        crops = [WHOLE if box == self.config.region else box for box in boxes]  # It can see no more.
        appearance = Appearance(frame.picture, request.thumbnail)
        kept = self.marks.apply(seen, frame.position_s, appearance, self._scene.tracks, self.config)
        prediction, events = scene.update(kept, frame.position_s, frame.time, crops, appearance, is_visible)
        events, tracks = events if scene is self._scene else (), self._scene.tracks
        self.unseen.observe(frame.position_s, appearance, seen.detections, tracks, events)
        events = with_looks(events, tracks, appearance)
        return Report(self.name, self.model.name, frame, prediction, events, tracks, boxes, scene.dropped)

    def _check_view(self, frame: Frame) -> None:
        if self.config.check_view:
            before = self.view.status
            self.view.observe(frame)
            if self.view.status != before:
                self._clear_labels()

    def _is_visible(self, frame: Frame, box: Box) -> bool:
        return not self.config.check_view or self.view.lets_classify(frame, box)

    def _skip(self, frame: Frame) -> None:
        """Takes a frame in which there is nothing for the camera's model to infer."""
        self._scene.unchanged(frame.position_s, frame.time)
        if not (self.config.zones_only and self._classifiers.problem):
            follows_objects = self.model.task in ("detect", "pose") and not self.config.on_command
            self.coverage.skipped(frame, self._excuse(), follows_objects)
            self._account()

    def _excuse(self, is_waiting: bool = True) -> Reason:
        """The reason that fits, should evidence be missing although the source sends."""
        if isinstance(self.error, Overloaded):
            return "unknown"
        if self.error or not self.model.ready or (self.config.zones_only and self._classifiers.problem):
            return "model"
        return "slow" if is_waiting else "unknown"

    def _account(self) -> None:
        self.coverage.account(self.view.status, self.view.doubted_since_s, self.unseen.is_raised)

    def _not_watching(self, reason: Reason) -> SourceError:
        return SourceError(f"{self.name} is not watching: {reason}", fix="see the camera in health")

    def _clear_labels(self) -> None:
        """Makes every label unknown, until its classifier has looked again."""
        self._gate.look_again()
        self._tell([*self._scene.clear_label(), *self._classifiers.clear_labels()])

    def _tell(self, events: Sequence[Event]) -> None:
        if events:
            self._output.events(events)

    def _choose_decode_mode(self) -> None:
        needs_frames = self._triggers or self._classifiers.busy
        self.feed.reader.decode_mode = DecodeMode.FULL if needs_frames else self._gate.decode_mode
        self.feed.reader.watched = self._gate.calm_cells() if self.config.eco else None

    def _connect(self) -> None:
        self.feed.stop()
        self.feed, self.finished = Feed(self.config, self.feed, self.ring), False
        self._start_feed()

    def _start_feed(self) -> None:
        self.ring.enable(self.config.save.clips)
        self.feed.start(f"cameras.{self.name}", lambda: self.wake.set())

    def _start_afresh(self, models: Mapping[str, Model]) -> None:
        """Gives up the work that is under way, and forgets which pictures have been inferred."""
        self._generation += 1
        self._gate = Gate(self.config, self.model.task)
        self.coverage.start_afresh(self.config.fps)
        self.marks.forget_background()
        self._tell(self._classifiers.configure(self.config, models))
        self._triggers.start_over()
        self.feed.reader.mask = self.config.mask
        self.ring.require(self.config.mask)
        self.ring.enable(self.config.save.clips and not self._paused)

    def _interrupt(self, reason: Reason) -> None:
        """Ends all tracks and labels, since it has stopped seeing. A file's last labels stay."""
        self.coverage.conclude()
        self._account()
        self.coverage.interrupt(reason)
        self._account()
        self._triggers.fail(SourceError(f"{self.name} stopped seeing before a frame was inferred"))
        if not self._seeing:
            return
        self._start_afresh(self._classifiers.models)
        self.report, self._seeing = None, False
        self._tell(self._classifiers.with_kinds(self._scene.interrupt()))
        if not self.feed.ended:
            self._clear_labels()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """One bad frame, or one camera's fault, must not stop the others."""
        try:
            yield
        except Exception as error:
            if self.error is None:
                self._failing_since = self.feed.now()
            if not isinstance(error, EdgedError) and isinstance(self.error, EdgedError | None):
                log.exception("cameras.%s: a frame failed", self.name)
            self.error = error
            if self.report and self.feed.now() - self._failing_since > MAX_BLIND_S:
                self._interrupt(self._excuse(is_waiting=False))
            self._gate.look_again()
            self._triggers.fail(_for_users(error))


def _for_users(error: Exception) -> EdgedError:
    return error if isinstance(error, EdgedError) else EdgedError(_FAULT)


def _view_settings(config: CameraConfig) -> tuple[object, ...]:
    return config.source, config.rotate, config.on_command, config.zones_only


def _stream_settings(config: CameraConfig) -> tuple[object, ...]:
    sensor_fps = config.fps if config.source.kind in ("picamera", "v4l2") else None
    return config.source, config.size, config.rotate, config.loop, sensor_fps

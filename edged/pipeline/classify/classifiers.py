"""One camera's second models: what they are asked, and the events that their answers make."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError, ModelUnavailable
from edged.core.events import Event, Track
from edged.core.frame import Frame
from edged.core.geometry import Box
from edged.core.prediction import Detection, Prediction
from edged.core.report import Report
from edged.model.model import Model, Prepared
from edged.pipeline.classify.kinds import KindVote, crop_around
from edged.pipeline.classify.zones import ZoneClassifier, settled_labels
from edged.runtime.runner import Outputs
from edged.scene.debounce import LabelDebounce

# For each frame, and none while earlier ones are unanswered. So the cameras' own frames come first.
MAX_ZONE_REQUESTS = MAX_TRACK_REQUESTS = 2

Marked = TypeVar("Marked", Event, Detection)


@dataclass(frozen=True, eq=False)
class _Request:
    subject: str | Detection  # A zone's name, or a tracked object.
    model: Model
    frame: Frame
    box: Box
    prepared: Prepared
    outputs: Future[Outputs]


class Classifiers:
    """Classifies a camera's zones and tracks beside its frames, which never wait for it. Not thread-safe."""

    def __init__(
        self, camera: str, zone_labels: Mapping[str, str], is_visible: Callable[[Frame, Box], bool]
    ) -> None:
        """`zone_labels` were announced last. A zone gets a label only from a frame where it `is_visible`."""
        self.problem: str | None = None
        self._camera, self._is_visible = camera, is_visible
        self._labels = {zone: LabelDebounce(camera, zone, last) for zone, last in zone_labels.items()}
        self.models: Mapping[str, Model] = {}  # All that the camera uses.
        self._by_label: Mapping[str, str] = {}
        self._zones: dict[str, ZoneClassifier] = {}
        self._votes: dict[int, KindVote] = {}
        self._requests: list[_Request] = []

    @property
    def busy(self) -> bool:
        """Whether a zone needs the next frames, even if nothing moves."""
        return any(zone.label.rival for zone in self._zones.values())

    def configure(self, config: CameraConfig, models: Mapping[str, Model]) -> list[Event]:
        """Applies settings and models. Tracks keep their kinds, and a zone its label if it sees the same."""
        self.models = {name: model for name, model in models.items() if name in config.models}
        self._by_label, self._requests, self.problem = config.classify, [], None
        before, self._zones = self._zones, {}
        for name, zone in config.zones.items():
            if zone.classify:
                label = self._labels.setdefault(name, LabelDebounce(self._camera, name, None))
                self._zones[name], label.rival = (
                    ZoneClassifier(name, config, models[zone.classify], label),
                    None,
                )
        kept = {(name, zone.model, zone.box) for name, zone in self._zones.items()}
        gone = [zone for name, zone in before.items() if (name, zone.model, zone.box) not in kept]
        return [event for zone in gone for event in zone.clear()]

    def clear_labels(self, failing_only: bool = False) -> list[Event]:
        """Makes the zones' labels unknown, or only those whose classifier gives no answers."""
        zones = [
            zone for zone in self._zones.values() if not failing_only or zone.failed or not zone.model.ready
        ]
        return [event for zone in zones for event in zone.clear()]

    def watch_zones(self, frame: Frame) -> None:
        """Asks about the zones that have changed, those that have waited longest first."""
        if any(isinstance(request.subject, str) for request in self._requests):
            return
        waiting = sorted(self._zones.items(), key=lambda entry: entry[1].asked_s)
        due = ((name, zone) for name, zone in waiting if zone.model.ready and zone.ask(frame))
        for name, zone in islice(due, MAX_ZONE_REQUESTS):
            self._submit(name, zone.model, frame, zone.box)

    def follow_tracks(self, report: Report) -> Report:
        """Asks about the tracks that this frame shows well, and gives the report with their kinds."""
        if not (self._by_label or self._votes):
            return report
        if all(isinstance(request.subject, str) for request in self._requests):
            self._ask_about_tracks(report.frame, report.prediction.detections, report.tracks)
        detections = tuple(map(self._with_kind, report.prediction.detections))
        prediction = replace(report.prediction, detections=detections)
        return replace(report, prediction=prediction, events=self.with_kinds(report.events))

    def with_kinds(self, events: Sequence[Event]) -> tuple[Event, ...]:
        """The events with their tracks' kinds. A track that leaves undecided gets the best that is known."""
        marked = []
        for event in events:
            vote = self._votes.get(event.track or 0)
            if vote and event.type == "left" and vote.kind is None and vote.conclude():
                marked.append(
                    self._with_kind(replace(event, type="classified", duration_s=None, reason=None))
                )
            marked.append(self._with_kind(event))
            if event.type == "left":
                self._votes.pop(event.track or 0, None)
        return tuple(marked)

    def answers(self, wait: bool) -> list[Report]:
        """A report for each request that has been answered, or with `wait` for all."""
        done = [request for request in self._requests if wait or request.outputs.done()]
        self._requests = [request for request in self._requests if request not in done]
        reports = []
        for request in done:
            try:
                reports.append(self._answer(request))
                self.problem = None
            except EdgedError as error:
                self._fail(request.subject, error)
        return reports

    def _ask_about_tracks(self, frame: Frame, seen: Sequence[Detection], tracks: Sequence[Track]) -> None:
        labels = {track.number: track.label for track in tracks}  # A detection's own label may flicker.
        views = [
            (self._votes.setdefault(found.track, KindVote()), replace(found, label=label))
            for found in seen
            if found.track is not None and (label := labels.get(found.track, "")) in self._by_label
        ]
        due = [(vote, found) for vote, found in views if vote.wants(found, frame.position_s)]
        for vote, found in sorted(due, key=lambda view: view[0].asked_s)[:MAX_TRACK_REQUESTS]:
            model = self.models[self._by_label[found.label]]
            if model.ready and (input_size := model.input_size):
                vote.ask(found, frame.position_s)
                self._submit(found, model, frame, crop_around(found.box, frame.picture.size, input_size))

    def _submit(self, subject: str | Detection, model: Model, frame: Frame, box: Box) -> None:
        try:
            prepared = model.prepare(frame.picture, box)
            self._requests.append(_Request(subject, model, frame, box, prepared, model.submit(prepared)))
        except EdgedError as error:
            self._fail(subject, error)

    def _answer(self, request: _Request) -> Report:
        subject, frame = request.subject, request.frame
        prediction = request.model.finish(request.prepared, request.outputs.result(), 0.0)
        if isinstance(subject, str):
            self._zones[subject].answer(
                frame, prediction.classes if self._is_visible(frame, request.box) else ()
            )
            related = [zone for zone in self._zones.values() if zone.model is request.model]
            events = tuple(settled_labels(related, frame.position_s))
        else:
            events = self._vote(subject, frame, prediction)
        model = request.model.name
        return Report(self._camera, model, frame, prediction, events, regions=(request.box,), subject=subject)

    def _vote(self, found: Detection, frame: Frame, prediction: Prediction) -> tuple[Event, ...]:
        vote = self._votes.get(found.track or 0)  # None if the track has left meanwhile.
        if not (vote and vote.answer(found, prediction.classes)):
            return ()
        when = frame.time, frame.position_s
        event = Event("classified", self._camera, *when, found.label, found.score, found.track, found.box)
        return (self._with_kind(event),)

    def _with_kind(self, marked: Marked) -> Marked:
        vote = self._votes.get(marked.track or 0)
        if not (vote and vote.kind):
            return marked
        return replace(marked, kind=vote.kind.label, kind_score=vote.kind.score)

    def _fail(self, subject: str | Detection, error: EdgedError) -> None:
        if isinstance(subject, str):
            self._zones[subject].failed = True
        if not isinstance(error, ModelUnavailable):  # The model tells of that itself.
            self.problem = f"classifying failed: {error}"

"""Finds the frame that shows what caused an alert."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edged.config.alerts import AlertConfig
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.prediction import Detection, Prediction
from edged.core.report import Report
from edged.outputs.alerts.rules import is_among
from edged.pipeline.camera import Camera
from edged.pipeline.classify.kinds import is_cut_off, view_quality

MAX_FRAME_BYTES = 24 * 2**20  # For each camera.
_LATE = {"left", "exited"}  # Events that may come when their object is out of view.


class Sighting(NamedTuple):
    """A frame, and the objects to mark in it."""

    frame: Frame
    objects: tuple[Detection, ...] = ()

    @property
    def prediction(self) -> Prediction:
        """The objects, as they are drawn."""
        return Prediction("detect", detections=self.objects)


class Sightings:
    """The last good view of each track that may yet cause an alert. Most share the camera's newest frame."""

    def __init__(self) -> None:
        self._last: dict[int | None, Sighting] = {}

    def of(self, event: Event, report: Report | None) -> Sighting | None:
        """The view of an event's object."""
        if report and event.track is None:
            return Sighting(report.frame, report.prediction.detections)
        present, last = _in_frame(report).get(event.track) if report else None, self._last.get(event.track)
        return last or present if event.type in _LATE else present or last

    def follow(self, report: Report, alerts: Iterable[AlertConfig]) -> None:
        """Takes an inferred frame, after its events have been looked up."""
        if report.subject is not None:
            return
        rules = [each.when for each in alerts if each.picture and each.when.is_event]
        seen, before, self._last = _in_frame(report), self._last, {}
        for track in report.tracks:
            own = [w for w in rules if is_among(report.camera, w.camera) and is_among(track.label, w.label)]
            needs_best = any(_LATE.intersection(when.types) or when.kind for when in own)
            new, old = seen.get(track.number), before.get(track.number)
            if new and old and needs_best and _is_leaving(old.objects[0], new.objects[0]):
                new = old
            if own and (needs_best or track.undecided) and (kept := new or old):
                self._last[track.number] = kept
        while _bytes({each.frame for each in self._last.values()} - {report.frame}) > MAX_FRAME_BYTES:
            del self._last[min(self._last, key=lambda track: self._last[track].frame.index)]


def present_sighting(
    camera: Camera, labels: Sequence[str] | None, tracks: Sequence[int | None] | None
) -> Sighting | None:
    """What a camera sees now, with the objects of these labels and tracks. None stands for all."""
    report, frame = camera.report, camera.frame
    found = report.prediction.detections if report else ()
    objects = tuple(each for each in found if is_among(each.label, labels) and is_among(each.track, tracks))
    if report and objects:
        return Sighting(report.frame, objects)
    return Sighting(frame) if frame else None


def _in_frame(report: Report) -> dict[int | None, Sighting]:
    found = [report.subject] if isinstance(report.subject, Detection) else report.prediction.detections
    return {each.track: Sighting(report.frame, (each,)) for each in found if each.track}


def _is_leaving(old: Detection, new: Detection) -> bool:
    return is_cut_off(new.box) and view_quality(new) < view_quality(old)


def _bytes(frames: Iterable[Frame]) -> int:
    return sum(plane.nbytes for frame in frames for plane in frame.picture.planes)

"""`edged.Tracker`: a camera's tracks, zones and lines, for detections from anywhere."""

import difflib
import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from edged.config.camera import CameraConfig
from edged.config.labels import named_labels, respelled
from edged.config.loader import keyword_error, section_from
from edged.core.errors import InputError
from edged.core.events import Event, Track, published
from edged.core.geometry import area
from edged.core.prediction import Detection, Prediction, Task
from edged.events.tally import MAX_LABELS, Tally
from edged.scene.scene import Scene

MAX_OVERSHOOT = 1.0  # Detectors give boxes that reach past the frame. One further out than this is in pixels.
_TYPO_SIMILARITY = 0.8  # `persn` is this near to `person`, and `cat` is not to `car`.

log = logging.getLogger(__name__)


class Tracker:
    """Follows objects from frame to frame, and gives the events that a camera would. Not thread-safe.

    The keywords are a camera's keys in the config, and `camera` is the name that its events carry.
    A label that could never match raises ConfigError, here or at the first `Result`.
    """

    def __init__(self, camera: str = "camera", **keys: object) -> None:
        self._config = section_from(CameraConfig, {"source": "unused.mp4", **keys})
        self._named = named_labels(self._config)
        self._fitted_to(self._named)  # No model is known yet, but the keys may contradict each other.
        self._scene, self._tally = Scene(camera, self._config), Tally()
        self._knows_model = False
        self._seen: set[str] = set()  # The labels of bare detections, up to MAX_LABELS.
        self._task: Task = "detect"
        self._position_s = -math.inf

    @property
    def least_score(self) -> float:
        """The threshold to run a model with. Scores below the camera's own keep a track going."""
        return self._scene.floor

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The objects that are being followed. One that is not yet confirmed has no `number`."""
        return self._scene.tracks

    @property
    def state(self) -> dict[str, Any]:
        """The counts of objects, zones and lines, as on a camera's `state` topic."""
        return self._tally.state(self._config, self._task)

    def update(self, detections: Iterable[Detection] | Prediction, position_s: float) -> list[Event]:
        """Takes one frame's detections, or a model's whole result, and returns the events that follow.

        `position_s` is the frame's time in seconds, from any start. Call it for empty frames too.
        """
        if not (isinstance(position_s, Real) and math.isfinite(position_s)):
            raise InputError("position_s must be a number of seconds")
        if position_s < self._position_s:
            problem = f"position_s went back from {self._position_s:g} to {position_s:g}"
            raise InputError(problem, fix="use a new Tracker for each recording")
        ended: Sequence[Event] = ()
        if isinstance(detections, Prediction):
            prediction, ended = detections, self._fit_to_model(detections)
        else:
            found = sorted(map(_checked, detections), key=lambda each: -each.score)
            prediction = Prediction("detect", tuple(each for each in found if area(each.box)))
        if not self._knows_model:
            self._warn_of_typos(prediction.detections)
        self._task, self._position_s = prediction.task, float(position_s)
        _, events = self._scene.update(prediction, self._position_s, time.time())
        return self._counted([*ended, *events])

    def finish(self) -> list[Event]:
        """Ends every track, as at the end of a recording, and returns those events."""
        return self._counted(self._scene.interrupt())

    def _fitted_to(self, labels: Sequence[str]) -> CameraConfig:
        """The settings with these labels' spelling. Raises ConfigError for a label that could never match."""
        of_zones = list(self._config.threshold) if self._config.zone_classifiers else []
        config, mistakes = respelled(self._config, labels, of_zones)
        if mistakes:
            raise keyword_error(mistakes)
        return config

    def _fit_to_model(self, prediction: Prediction) -> Sequence[Event]:
        """Checks the settings against the model's task and labels, as the daemon does when it loads.

        Returns the events of any earlier tracks that the model's spelling ends.
        """
        counts_objects = self._config.lines or not all(zone.classify for zone in self._config.zones.values())
        if counts_objects and prediction.task not in ("detect", "pose"):
            raise InputError(
                f"zones and lines need a model that finds objects, and this does {prediction.task}"
            )
        if prediction.labels and not self._knows_model:
            self._config, self._knows_model = self._fitted_to(prediction.labels), True
            return self._scene.configure(self._config)
        return ()

    def _warn_of_typos(self, detections: Iterable[Detection]) -> None:
        """Warns, once for each label, if the settings name one that is nearly the same and was never seen."""
        new = {found.label for found in detections} - self._seen
        if len(self._seen) >= MAX_LABELS or not new:
            return
        self._seen |= new
        unseen = {label.casefold(): label for label in self._named if label not in self._seen}
        for label in new.difference(self._named):
            for near in difflib.get_close_matches(label.casefold(), unseen, 1, _TYPO_SIMILARITY):
                log.warning("the Tracker's keys name %s, but detections are labelled %s", unseen[near], label)

    def _counted(self, events: Sequence[Event]) -> list[Event]:
        for event in events:
            self._tally.apply(event)
        return published(events)


def _checked(found: Detection) -> Detection:
    """The detection in plain floats, with its box cut to the frame."""
    try:
        if not (isinstance(found, Detection) and isinstance(found.label, str)):
            raise TypeError
        score, (x0, y0, x1, y1) = float(found.score), map(float, found.box)
    except (TypeError, ValueError):
        raise InputError('expected edged.Detection("label", class_id, score, (x0, y0, x1, y1))') from None
    if not 0 <= score <= 1:
        raise InputError(f"the score {score:g} is not between 0 and 1", fix="write 50% as 0.5")
    if not all(-MAX_OVERSHOOT <= edge <= 1 + MAX_OVERSHOOT for edge in (x0, y0, x1, y1)):
        fix = "divide pixels by the frame's width (x) or height (y)"
        raise InputError(f"the box {x0, y0, x1, y1} is not in fractions of the frame", fix=fix)
    if x1 < x0 or y1 < y0:
        raise InputError(f"the box {x0, y0, x1, y1} ends before it starts", fix="give x0, y0, x1, y1")
    x0, y0, x1, y1 = (min(max(edge, 0.0), 1.0) for edge in (x0, y0, x1, y1))
    return replace(found, score=score, box=(x0, y0, x1, y1))

"""A classifier's top label, once it has held long enough to be believed."""

from collections.abc import Sequence
from typing import Literal

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.prediction import ClassScore
from edged.scene.timing import PATIENCE_S, Moment, has_lasted


class LabelDebounce:
    """Turns a classifier's answers into `changed` events, and clears its label when that no longer holds."""

    def __init__(self, camera: str, label: str | None) -> None:
        self._camera, self._label = camera, label
        self._rival: Event | None = None  # What will be announced if it holds.
        self._held_s = self._undecided_s = 0.0
        self._latest = Moment(0.0, 0.0)
        self.undecided = False

    def update(
        self, classes: Sequence[ClassScore], moment: Moment, config: CameraConfig, outdone: bool
    ) -> list[Event]:
        """Takes one frame's classes, best first. They are `outdone` if `objects` has dropped a better one."""
        seconds, self._latest = max(moment.position_s - self._latest.position_s, 0.0), moment
        rival = self._rival_in(classes, config, outdone)
        if rival is None:
            self.forget_rival()
            return []
        self._undecided_s += seconds if self._rival else 0.0
        if self._rival and self._rival.label == rival.label:
            self._held_s += seconds
        else:
            self._rival, self._held_s = rival, 0.0
        if not has_lasted(self._held_s, config.tracking.confirm_s):
            self.undecided = self._undecided_s < config.tracking.confirm_s + PATIENCE_S
            return []
        return self._announce(self._rival)

    def clear(self) -> list[Event]:
        """Forgets the label at once."""
        return self._announce(self._event("cleared")) if self._label is not None else []

    def forget_rival(self) -> None:
        """Drops the label that was on its way to being announced."""
        self._rival, self._undecided_s, self.undecided = None, 0.0, False

    def _rival_in(self, classes: Sequence[ClassScore], config: CameraConfig, outdone: bool) -> Event | None:
        if classes and (top := classes[0]).score >= config.threshold_for(top.label):
            return self._event("changed", top.label, top.score) if top.label != self._label else None
        return self._event("cleared") if outdone and self._label is not None else None

    def _event(self, kind: Literal["changed", "cleared"], label: str = "", score: float = 0.0) -> Event:
        position_s, time = self._latest
        return Event(kind, self._camera, time, position_s, label, score, previous=self._label)

    def _announce(self, event: Event) -> list[Event]:
        self._label = event.label if event.type == "changed" else None
        self.forget_rival()
        return [event]

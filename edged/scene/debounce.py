"""A classifier's label, for a camera or a zone. It is a claim about now, and unknown whenever in doubt."""

from collections.abc import Sequence
from dataclasses import replace

from edged.config.camera import CameraConfig
from edged.core.events import Event, LabelEventType
from edged.core.prediction import ClassScore
from edged.scene.timing import Moment

UNKNOWN = "unknown"  # What a taught classifier calls a picture that is unlike all of its own.
LEAST_UNSURE_S = 1.0  # A score that dips under its threshold for less keeps the label.
RESTLESS_FACTOR = 4  # A picture that never comes to rest must keep its new label this many times as long.


class LabelDebounce:
    """Turns a classifier's answers into events, once they have held long enough to be believed.

    Only another label than the last is a `changed`. The way to unknown is `cleared`, and back is `restored`.
    """

    def __init__(self, camera: str, zone: str | None, last: str | None) -> None:
        """`last` is the label that was last announced. Whether it still holds is not known."""
        self._camera, self._zone, self._last = camera, zone, last
        self._is_known = False
        self._latest = Moment(0.0, 0.0)
        self._at_rest_since_s = self._contested_since_s = 0.0
        self.rival: Event | None = None  # What will be announced if it holds.

    @property
    def contested_s(self) -> float:
        """For how long there has been a rival, be it always the same or not."""
        return self._latest.position_s - self._contested_since_s

    def see(
        self,
        classes: Sequence[ClassScore],
        moment: Moment,
        config: CameraConfig,
        outdone: bool = False,
        moved: bool = False,
    ) -> None:
        """Takes one answer, best class first. It is `outdone` if `objects` has dropped a better one."""
        self._latest, before = moment, self.rival
        rival = self._rival_in(classes, config, outdone)
        if rival and before and (rival.type, rival.label) == (before.type, before.label):
            self.rival = replace(before, score=rival.score)
        else:
            self.rival, self._at_rest_since_s = rival, moment.position_s
        if moved:
            self._at_rest_since_s = moment.position_s
        if not before:
            self._contested_since_s = moment.position_s

    def has_held(self, hold_s: float) -> bool:
        """Whether the rival has lasted for so long with the picture at rest."""
        if not self.rival:
            return False
        now_s = self._latest.position_s
        if self.rival.type == "cleared" and self.rival.previous:
            hold_s = max(hold_s, LEAST_UNSURE_S)
        return now_s >= min(self._at_rest_since_s + hold_s, self.rival.position_s + RESTLESS_FACTOR * hold_s)

    def announce(self) -> list[Event]:
        """Lets the rival win."""
        event, self.rival = self.rival, None
        if not event:
            return []
        self._is_known = event.type != "cleared"
        self._last = event.label if self._is_known else event.previous
        return [event]

    def clear(self) -> list[Event]:
        """Makes the label unknown at once."""
        self.rival = self._event("cleared") if self._is_known else None
        return self.announce()

    def _rival_in(self, classes: Sequence[ClassScore], config: CameraConfig, outdone: bool) -> Event | None:
        top = classes[0] if classes else None
        if top and top.label != UNKNOWN and top.score >= config.threshold_for(top.label):
            if top.label != self._last:
                return self._event("changed", top.label, top.score)
            return None if self._is_known else self._event("restored", top.label, top.score)
        if outdone and self._last:  # It is known to be something else, so its return will be a change.
            return replace(self._event("cleared"), previous=None)
        return self._event("cleared") if self._is_known else None

    def _event(self, kind: LabelEventType, label: str = "", score: float = 0.0) -> Event:
        position_s, time = self._latest
        return Event(kind, self._camera, time, position_s, label, score, zone=self._zone, previous=self._last)

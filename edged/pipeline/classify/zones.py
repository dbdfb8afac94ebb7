"""A zone whose label comes from a classifier: when to ask it, and when to announce what it says."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.frame import Frame, Pixels
from edged.core.geometry import bounding_box
from edged.core.prediction import ClassScore
from edged.imaging.fit import fit
from edged.imaging.motion import LEAST_DIFFERENCE
from edged.model.model import Model
from edged.scene.debounce import LabelDebounce
from edged.scene.timing import Moment

SETTLING_INTERVAL_S = 0.5  # Between two inferences while a new label is settling.
CHANGED_INTERVAL_S = 1.0  # While the zone changes and its label does not.
STILL_INTERVAL_S = 60.0
CHANGED_SHARE = 0.002  # Of the zone. A lamp or a digit is small.
MOVING_SHARE = 0.15  # More than this from one inference to the next is something passing through.
MAX_JOINT_WAIT_S = 5.0  # How long a new label waits for the other zones of its classifier.
_THUMBNAIL = (64, 64)


class ZoneClassifier:
    """One zone's label. A new one must hold with the zone at rest, so that a passer-by changes nothing."""

    def __init__(self, zone: str, config: CameraConfig, model: Model, label: LabelDebounce) -> None:
        self.model, self.label = model, label
        self.box = bounding_box(config.zones[zone].points)
        self.asked_s = -math.inf  # The position of the frame that was last classified.
        self.checked_s = -math.inf  # That of the last frame which was answered for, or showed no change.
        self.settled_s: float | None = None  # Since when a new label has been ready to be announced.
        self.failed = False  # Its last inference did.
        self._config, self._settle_s = config, config.zones[zone].settle_s
        self._reference: Pixels | None = None  # The thumbnail of the frame that was last classified.
        self._moved = False  # Whether it differed much from the one before.

    def ask(self, frame: Frame) -> bool:
        """Whether to classify this frame. If so, `answer` must follow."""
        waited_s = frame.position_s - self.asked_s
        if waited_s < (SETTLING_INTERVAL_S if self.label.rival else CHANGED_INTERVAL_S):
            return False
        thumbnail, _ = fit(frame.picture, self.box, _THUMBNAIL, "stretch")
        changed = 1.0 if self._reference is None else _changed_share(thumbnail, self._reference)
        if not self.label.rival and changed < CHANGED_SHARE and waited_s < STILL_INTERVAL_S:
            self.checked_s = frame.position_s
            return False
        self.asked_s, self._reference, self._moved = frame.position_s, thumbnail, changed > MOVING_SHARE
        return True

    def answer(self, frame: Frame, classes: Sequence[ClassScore]) -> None:
        """Takes the classifier's answer."""
        now_s = self.checked_s = frame.position_s
        self.failed = False
        self.label.see(classes, Moment(now_s, frame.time), self._config, moved=self._moved)
        if not self.label.has_held(self._settle_s):
            self.settled_s = None
        elif self.settled_s is None:
            self.settled_s = now_s

    def clear(self) -> list[Event]:
        """Makes the label unknown, and has the zone classified again even if it does not change."""
        self._reference = self.settled_s = None
        return self.label.clear()


def settled_labels(zones: Collection[ZoneClassifier], now_s: float) -> list[Event]:
    """Announces the new labels among the zones of one classifier, together.

    They wait for the others that may be changing too, or a meter would read 04209 between 04199 and 04200.
    """
    settled = {zone: zone.settled_s for zone in zones if zone.settled_s is not None}
    if not settled:
        return []
    began_s = max(zone.label.rival.position_s for zone in settled if zone.label.rival)
    in_doubt = any(zone.label.rival or zone.checked_s < began_s for zone in zones if zone not in settled)
    if in_doubt and now_s - min(settled.values()) < MAX_JOINT_WAIT_S:
        return []
    for zone in settled:
        zone.settled_s = None
    return [replace(event, box=zone.box) for zone in settled for event in zone.label.announce()]


def _changed_share(now: Pixels, before: Pixels) -> float:
    """In any colour, since a lamp can turn from red to green at the same brightness."""
    return float(np.mean(cv2.absdiff(now, before).max(axis=2) > LEAST_DIFFERENCE))

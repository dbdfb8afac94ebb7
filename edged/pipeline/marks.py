"""Takes out of a camera's detections the things that its owner has marked as wrong.

A mark hides only scenery. Whatever has lately come into the marked place differs from the background there,
and whatever has been announced keeps its detections, so no mark hides someone who walks in.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import exp
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.config.camera import CameraConfig
from edged.core.events import Event, Track
from edged.core.frame import Pixels, cells_in
from edged.core.geometry import WHOLE, Box, iou, share_inside, widened
from edged.core.prediction import Detection, Prediction
from edged.events.marks import LOOK_SIDE, Mark
from edged.scene.appearance import Appearance
from edged.scene.labels import merged_label

SAME_PLACE_IOU = 0.5
PART_MARGIN, PART_SHARE = 0.2, 0.75  # A box with this share inside the widened place is of a part of it.
SAME_LOOK, SAME_BACKGROUND = 0.4, 0.9  # From -1 to 1. The first is low, since balloons and bushes sway.
BACKGROUND_S = 20.0  # The time constant with which what stays becomes background.


class MarkFilter:
    """One camera's marks, and how many detections each has suppressed since the start."""

    def __init__(self) -> None:
        self.marks: tuple[Mark, ...] = ()
        self.suppressed: Counter[str] = Counter()  # By the mark's id.
        self.total = 0
        self._wrong: set[int] = set()  # The tracks that were marked while they were open.
        self._background: NDArray[Any] = np.empty((0, 0))
        self._before: Pixels = np.empty((0, 0), np.uint8)
        self._before_s = 0.0

    def replace(self, marks: tuple[Mark, ...], open_tracks: Iterable[int | None]) -> None:
        """Takes the marks as they are at the start, or after one was made or undone."""
        self.forget_background()
        self.marks, self._wrong = marks, {mark.track for mark in marks}.intersection(open_tracks)
        self.suppressed = Counter({mark.id: self.suppressed[mark.id] for mark in marks})

    def forget_background(self) -> None:
        """Has the next frame taken as the background, as after an interruption."""
        self._background = np.empty((0, 0))

    def apply(
        self,
        seen: Prediction,
        position_s: float,
        appearance: Appearance,
        tracks: Sequence[Track],
        config: CameraConfig,
    ) -> Prediction:
        """The prediction without the detections of marked things."""
        if not self.marks or config.on_command:  # Lone frames cannot tell scenery from what has come.
            return seen
        followed = [track.box for track in tracks if track.number and track.number not in self._wrong]
        self._learn(now := appearance.thumbnail, position_s, followed)
        kept = []
        for found in seen.detections:
            label = merged_label(found.label, config)
            mark = next((mark for mark in self.marks if self._shows(mark, found.box, label, now)), None)
            if not mark or any(_continues(box, found, seen.detections) for box in followed):
                kept.append(found)
            elif found.score >= config.threshold_for(label):
                self.suppressed[mark.id] += 1
                self.total += 1
        return replace(seen, detections=tuple(kept))

    def _learn(self, now: Pixels, position_s: float, followed: Sequence[Box]) -> None:
        """Someone who is followed never becomes background, or the next to stand there might be hidden."""
        free = np.ones_like(now)
        for box in followed:
            cells_in(free, widened(box, PART_MARGIN))[:] = 0
        if self._background.shape != now.shape:
            self._background = now.astype(np.float32)
        else:  # The frames that were skipped since looked like the one before.
            weight = 1 - exp(min(0.0, self._before_s - position_s) / BACKGROUND_S)
            cv2.accumulateWeighted(self._before, self._background, weight, free)
        self._before, self._before_s = now, position_s

    def _shows(self, mark: Mark, box: Box, label: str, now: Pixels) -> bool:
        """Whether a box is in the mark's place, which looks as it did, and nothing has come into it."""
        is_part = label == mark.label and share_inside(box, widened(mark.box, PART_MARGIN)) >= PART_SHARE
        if not is_part and iou(box, mark.box) < SAME_PLACE_IOU:
            return False
        light = (cv2.mean(now)[0] + 1) / (cv2.mean(self._background)[0] + 1)
        return (
            _likeness(_look(now, mark.box), np.array([int(digit, 16) for digit in mark.look])) >= SAME_LOOK
            and _likeness(_parts(now, box), light * _parts(self._background, box)) >= SAME_BACKGROUND
        )


def with_looks(events: Iterable[Event], tracks: Sequence[Track], appearance: Appearance) -> tuple[Event, ...]:
    """Gives each `appeared` what a mark will need, since no picture of it may be saved."""

    def with_look(event: Event) -> Event:
        latest = next((track.box for track in tracks if track.number == event.track), event.box or WHOLE)
        x0, y0, x1, y1 = (round(edge, 3) for edge in latest)
        look = "".join(f"{cell:x}" for cell in _look(appearance.thumbnail, latest))
        return replace(event, look=look, look_box=(x0, y0, x1, y1))

    return tuple(with_look(event) if event.type == "appeared" else event for event in events)


def _parts(thumbnail: NDArray[Any], box: Box) -> NDArray[Any]:
    """How bright each part of a box is. They are too few to be a picture."""
    if not (cells := cells_in(thumbnail, box)).size:
        return np.zeros(LOOK_SIDE**2)
    return cv2.resize(cells.astype(np.float32), (LOOK_SIDE, LOOK_SIDE), interpolation=cv2.INTER_AREA).ravel()


def _look(thumbnail: Pixels, box: Box) -> NDArray[Any]:
    """The parts of a box in any light: from 0 for the darkest to 15."""
    parts = _parts(thumbnail, box)
    return np.asarray(np.round(15 * (parts - parts.min()) / max(np.ptp(parts), 1.0)), int)


def _likeness(a: NDArray[Any], b: NDArray[Any]) -> float:
    """As a correlation, but lower where one is fainter, as a newcomer is in the background."""
    a, b = a - a.mean(), b - b.mean()
    return float(2 * a @ b / max(a @ a + b @ b, 1e-6))


def _continues(track: Box, found: Detection, detections: Sequence[Detection]) -> bool:
    """Whether a detection is the one that a track would go on with."""
    return iou(track, found.box) >= max(SAME_PLACE_IOU, *(iou(track, other.box) for other in detections))

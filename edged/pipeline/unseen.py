"""Whether things keep crossing a camera's lines that its model does not see.

Optical flow follows each cell of a tiny picture from one inferred frame to the next. Leaves swing back,
snow is too small, and light is too smooth, so only a body takes a patch of cells across a line.
"""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.config.camera import CameraConfig
from edged.core.events import Event, Track
from edged.core.frame import Pixels, cells_in
from edged.core.geometry import WHOLE, Box, widened
from edged.core.prediction import Detection
from edged.imaging.fit import resize
from edged.scene.appearance import Appearance
from edged.scene.labels import merged_label

WIDTH, HEIGHT = 80, 60  # In cells, of two pixels a side.
LEAST_STEP_S, MAX_STEP_S = 0.15, 1.5  # Between two pictures that flow is taken from.
STILL = 12  # Of 255. Where no cell differs by more, nothing has moved.
CHANGED = 2.0  # Of 255, on average in the pattern around a cell.
EXPLAINED = 0.6  # A cell moves if following its flow leaves less than this share of that change.
LEAST_CORNER = 0.005  # In the logarithm of the change. A beam or a shadow has edges, and a body corners too.
LEAST_TRAVEL, LEAST_STEPS = 6.0, 2  # Cells that one must go across a line, and in how many steps.
LEAST_CELLS = 30  # Of one passage.
SURE_SCORE = 0.5  # A detection accounts for what it covers from this score on, or from its threshold.
MARGIN = 0.3  # Of a box's sides, for what it leaves out.
MOVING_SHARE = 0.05  # Of a box. A bed or a table accounts for nothing that passes over it.
SEEN_SHARE = 0.4  # Of a passage's steps, inside a box.
LULL_S = 0.7  # It ends a passage.
CLOSING_S = 10.0  # The first passage so soon after a counted one may be the door that closes behind it.
MAX_PASSAGE_S = 15.0  # What goes on for longer is the ground itself: a belt, an escalator or a river.
RECENT_PASSAGES, MEMORY_S = 8, 6 * 3600.0
LEAST_UNSEEN, RAISING_SHARE = 4, 0.6  # Of the recent passages. Once raised, the first is enough.

_CELLS = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)  # Each one's x and y.
_CORNER_REACH = np.ones((11, 11), np.uint8)
_DARK = np.float32(20)  # Added to each pixel, so that the noise of dark ones is no large ratio.


class UnseenCheck:
    """Notes each passage across a line, and whether a detection of any label went with it."""

    def __init__(self, config: CameraConfig) -> None:
        self.is_raised = False
        self._config = config
        self._watched = np.zeros((HEIGHT, WIDTH), np.uint8)
        cells_in(self._watched, config.region or WHOLE)[:] = 1
        for polygon in (*config.ignore, *config.mask):
            cv2.fillPoly(self._watched, [np.round(np.multiply(polygon, (WIDTH, HEIGHT))).astype(int)], 0)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._before: Pixels = np.zeros((2 * HEIGHT, 2 * WIDTH), np.uint8)
        self._before_s = self._began_s = self._crossed_s = self._counted_s = -inf
        self._tracked: set[Box] = set()
        # For each cell: how far it has come in x and in y, in how many steps, and how many were in a box.
        self._paths: NDArray[Any] = np.zeros((HEIGHT, WIDTH, 4), np.float32)
        self._passage = np.zeros(3)  # The one under way: its cells, their steps, and those in a box.
        self._passages: deque[tuple[float, bool]] = deque(maxlen=RECENT_PASSAGES)  # When, and whether seen.

    def carry_over(self) -> None:
        """Raises it as an earlier run had, as if the unseen passages had come at the start of this one."""
        self.is_raised = True
        self._passages += [(0.0, False)] * LEAST_UNSEEN

    def advance(self, now_s: float) -> None:
        """Takes the position of every frame. It ends the passage that is over, and judges the recent ones."""
        cells, steps, boxed = self._passage
        if cells and now_s - self._crossed_s > LULL_S:
            self._passage[:] = 0
            is_counted, lasted_s = self._counted_s >= self._began_s, self._crossed_s - self._began_s
            if cells >= LEAST_CELLS and lasted_s <= MAX_PASSAGE_S and not is_counted:
                if self._began_s - self._counted_s > CLOSING_S:
                    self._passages.append((now_s, bool(boxed >= SEEN_SHARE * steps)))
                self._counted_s = -inf
        recent = [is_seen for then_s, is_seen in self._passages if now_s - then_s < MEMORY_S]
        unseen = recent.count(False)
        self.is_raised = unseen >= LEAST_UNSEEN and (self.is_raised or unseen > RAISING_SHARE * len(recent))

    def observe(
        self,
        now_s: float,
        appearance: Appearance,
        detections: Sequence[Detection],
        tracks: Sequence[Track],
        events: Sequence[Event],
    ) -> None:
        """Takes an inferred frame, with all that the model found in it, and the scene's tracks and events."""
        if not self._config.lines or self._config.on_command:
            return
        if counted := [(now_s, True) for event in events if event.type == "crossed"]:
            self._passages += counted  # Even those that are too small for the flow.
            self._counted_s = now_s
        if (step_s := now_s - self._before_s) < LEAST_STEP_S:
            return
        before, now = self._before, resize(appearance.thumbnail, (2 * WIDTH, 2 * HEIGHT))
        self._before, self._before_s = now, now_s
        if step_s > MAX_STEP_S or cv2.norm(before, now, cv2.NORM_INF) <= STILL:
            self._paths[:] = 0
            return
        waiting, self._tracked = self._tracked, {track.box for track in tracks if track.number}
        boxes = [found.box for found in detections if self._is_sure(found)]
        self._follow(before, now, [*boxes, *self._tracked - waiting])  # A missed track stays where it was.
        if (crossed := self._crossed()).any():
            self._began_s, self._crossed_s = self._began_s if self._passage[0] else now_s, now_s
            self._passage += crossed.sum(), *self._paths[crossed, 2:].sum(axis=0)
            self._paths[crossed] = 0

    def _is_sure(self, found: Detection) -> bool:
        config = self._config
        return found.score >= min(SURE_SCORE, config.threshold_for(merged_label(found.label, config)))

    def _follow(self, before: Pixels, now: Pixels, boxes: Sequence[Box]) -> None:
        """Adds a step to the path of each cell that has moved, and ends the paths of the others."""
        ratio = np.log((now + _DARK) / (before + _DARK))  # In which the ground cancels out under any light.
        corners = cv2.resize(cv2.cornerMinEigenVal(ratio, 5), (WIDTH, HEIGHT)) > LEAST_CORNER
        is_body = np.logical_and(cv2.dilate(corners.astype(np.uint8), _CORNER_REACH), self._watched)
        before, now = resize(before, (WIDTH, HEIGHT)), resize(now, (WIDTH, HEIGHT))
        back = self._flow.calc(now, before, None)  # type: ignore[call-overload]
        shake = np.median(back[::4, ::4], axis=(0, 1))  # Of the camera.
        then, pattern = _pattern(before), _pattern(now)
        if_still, if_moving = (
            cv2.blur(cv2.absdiff(pattern, _warped(then, flow, cv2.INTER_LINEAR)), (5, 5))
            for flow in (shake, back)
        )
        moves = (if_still > CHANGED) & (if_moving < EXPLAINED * if_still) & is_body
        boxed = np.zeros_like(moves)
        for box in boxes:
            if np.count_nonzero(cells := cells_in(moves, box)) >= MOVING_SHARE * cells.size:
                cells_in(boxed, widened(box, MARGIN))[:] = True
        step = np.dstack([shake - back, moves, boxed])
        self._paths = (_warped(self._paths, back, cv2.INTER_NEAREST) + step) * moves[..., None]

    def _crossed(self) -> NDArray[np.bool_]:
        """A mask of the cells whose paths have gone well across a line."""
        crossed, followed = np.zeros((HEIGHT, WIDTH), bool), self._paths[..., 2] >= LEAST_STEPS
        ends, travels = _CELLS[followed], self._paths[followed, :2]
        for line in self._config.lines.values():
            a, b = np.multiply(line.points, (WIDTH, HEIGHT))
            along = (b - a) / (length := np.linalg.norm(b - a))
            axes = np.array([along, (-along[1], along[0])])  # So x runs along the line, and y across it.
            (x, y), (dx, dy) = axes @ (ends - a).T, axes @ travels.T
            is_over = (abs(dy) >= LEAST_TRAVEL) & (y * (y - dy) < 0)
            met_at = x - dx * y / np.where(is_over, dy, 1)
            crossed[followed] |= is_over & (met_at >= 0) & (met_at <= length)
        return crossed


def unseen_settings(config: CameraConfig) -> tuple[object, ...]:
    """The settings on which the verdict rests, besides the model."""
    picture = config.source.address, config.size, config.rotate, config.region, config.ignore, config.mask
    lines = sorted(line.points for line in config.lines.values())
    return picture, lines, config.threshold, config.merge, config.on_command, config.zones_only


def _pattern(picture: Pixels) -> NDArray[Any]:
    """The picture without its lighting."""
    values = picture.astype(np.float32)
    return np.subtract(values, cv2.blur(values, (3, 3)))


def _warped(values: NDArray[Any], flow: NDArray[Any], interpolation: int) -> NDArray[Any]:
    """For each cell, the value at the place that the flow points to."""
    return cv2.remap(values, _CELLS + flow, None, interpolation, borderMode=cv2.BORDER_REPLICATE)

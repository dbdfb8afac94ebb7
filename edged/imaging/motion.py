"""What has changed in a picture since it was last inferred.

Restless areas change all the time with nothing there, as leaves, water and clocks do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Picture, Pixels, cells_in
from edged.core.geometry import Box, Polygon

# Each cell of a thumbnail is the mean of many pixels, which averages sensor and codec noise away.
THUMBNAIL_SIDE = 256
SMALL_CELL = 2  # Pixels a side, as a substream has.
LEAST_DIFFERENCE = 12  # Of 255.
NOISE_FACTOR = 6  # A cell has changed when it differs by this many times the median difference.
MAX_NOISE = 30  # Of 255. A larger difference is a change, however noisy the stream.
LEAST_CELLS = 4
FAINT_SHARES = (0.0, 0.004, 0.01)  # Of a substream, by its median difference. Less must exceed MAX_NOISE.
MAX_GAIN = 1.2  # More light than this, or less, is a change in itself.
MAX_CHANGES = 32
_SAMPLE = np.s_[::8, ::8]

BLOCK = 4  # Cells of the thumbnail along a block's side. Leaves cancel out in a block, and a body does not.
STEP_S = 1.0  # What is learnt is counted in steps of this length, or of one frame if that is longer.
LEARNING_RATE = 0.16  # Four steps of change make a block restless, and four calm ones undo it.
RESTLESS_SHARE = 0.5  # Of the recent steps. Traffic that comes and goes stays below this.
SWING_KEPT = 0.97  # For each step.
SWING_FACTOR, SWING_MARGIN = 1.3, 6.0  # How far a block may exceed its usual swing. The margin is of 255.
MAX_BACKGROUND_CHANGE = 60.0  # Gray levels. A larger change is never learnt as background motion.
_REACH = np.ones((3, 3), np.uint8)  # A branch sways into the next block, and the next digit lies there.
_BODY = np.ones((2, 2), np.uint8)  # A gust upsets single blocks, and someone who passes upsets a patch.


@dataclass(frozen=True)
class Change:
    """One connected patch of change."""

    box: Box
    share: float  # Of the frame, in changed cells.
    usual: bool = False  # It lies in a restless area, and is no more than that area usually does.


def thumbnail(picture: Picture) -> Pixels:
    """A small, gray and upright copy of the picture."""
    luma = picture.planes[0] if picture.is_yuv else cv2.cvtColor(picture.planes[0], cv2.COLOR_RGB2GRAY)
    # Halving has a fast path in OpenCV, and other factors do not.
    while max(luma.shape) > THUMBNAIL_SIDE * 1.25 and min(luma.shape) > 1:
        height, width = luma.shape[0] // 2, luma.shape[1] // 2
        luma = cv2.resize(luma[: height * 2, : width * 2], (width, height), interpolation=cv2.INTER_AREA)
    return np.array(np.rot90(luma, -picture.rotate // 90), np.uint8, order="C")


class Motion:
    """Compares thumbnails with what each part of the picture showed when it was last inferred."""

    def __init__(self, ignore: Sequence[Polygon]) -> None:
        self.has_small_cells = False  # They are of too few pixels to average the noise away.
        self._ignore = ignore
        self._reference: Pixels = np.empty((0, 0), np.uint8)
        self._watched: Pixels = np.empty((0, 0), np.uint8)
        self._restless = RestlessAreas((1, 1))

    def changes(
        self, current: Pixels, position_s: float | None = None, occupied: Sequence[Box] = ()
    ) -> list[Change] | None:
        """The largest changes first, or None when there is nothing to compare with.

        Given the frame's position, it learns the restless areas outside the `occupied` boxes.
        """
        if current.shape != self._reference.shape:
            return None
        if position_s is not None:
            self._restless.advance(position_s)
        if cv2.norm(current, self._reference, cv2.NORM_INF) <= LEAST_DIFFERENCE:
            return []
        expected = np.asarray(cv2.convertScaleAbs(self._reference, alpha=self._gain(current)), np.uint8)
        difference = cv2.absdiff(current, expected)
        noise = _median(difference[_SAMPLE])
        # A high median is no noise: most of the picture has changed.
        least = min(max(LEAST_DIFFERENCE, NOISE_FACTOR * noise), MAX_NOISE)
        changed = np.asarray(cv2.threshold(difference, least, 255, cv2.THRESH_BINARY)[1], np.uint8)
        changed &= self._watched
        if self.has_small_cells:
            _drop_codec_noise(changed, current, expected, FAINT_SHARES[min(int(noise), 2)])
        if cv2.countNonZero(changed) < LEAST_CELLS:
            return []
        usual = None if position_s is None else self._restless.usual(current, expected, changed, occupied)
        if usual is None:
            return _blobs(changed)
        return _blobs(changed & ~usual) + _blobs(changed & usual, usual=True)

    def is_restless(self, box: Box) -> bool:
        """Whether most of a box lies in a restless area."""
        return self._restless.covers(box)

    def calm_cells(self) -> Pixels | None:
        """A mask of the cells that are neither ignored nor restless. None before the first picture."""
        return self._watched & ~self._restless.cells() if self._watched.size else None

    def accept(self, current: Pixels, regions: Sequence[Box], but_for: Sequence[Box]) -> None:
        """Takes the inferred regions, but for the boxes given, as the new reference."""
        height, width = current.shape
        if current.shape != self._reference.shape:
            self._reference, self._watched = current.copy(), np.full_like(current, 255)
            self._restless = RestlessAreas(current.shape)
            for polygon in self._ignore:
                cv2.fillPoly(self._watched, [np.round(np.multiply(polygon, (width, height))).astype(int)], 0)
        before = self._reference.copy() if but_for else current
        for boxes, pixels in ((regions, current), (but_for, before)):
            for box in boxes:
                cells_in(self._reference, box)[:] = cells_in(pixels, box)

    def _gain(self, current: Pixels) -> float:
        """How much brighter the whole picture has become, as when a cloud passes or exposure hunts."""
        ratios = (current[_SAMPLE] + 1.0) / (self._reference[_SAMPLE] + 1.0)
        return min(max(_median(ratios), 1 / MAX_GAIN), MAX_GAIN)


def _drop_codec_noise(changed: Pixels, current: Pixels, expected: Pixels, faint_share: float) -> None:
    """Noise at edges cancels out among neighbours. Cheap decoding also leaves small, faint patches."""
    strong = cv2.absdiff(current, expected) > MAX_NOISE
    nearby = cv2.absdiff(cv2.blur(current, (3, 3)), cv2.blur(expected, (3, 3)))
    changed &= ((nearby > LEAST_DIFFERENCE) | strong) * np.uint8(255)
    if (
        cv2.countNonZero(changed) < faint_share * changed.size
        and np.count_nonzero(changed[strong]) < LEAST_CELLS
    ):
        changed[:] = 0


def _median(values: NDArray[Any]) -> float:
    """np.median takes several times as long on so few."""
    return float(np.sort(values, axis=None)[values.size // 2])


def _blobs(changed: Pixels, usual: bool = False) -> list[Change]:
    if cv2.countNonZero(changed) < LEAST_CELLS:
        return []
    height, width = changed.shape
    # Growing the cells joins the pieces of one object, whose plain middle does not change as it moves.
    grown = cv2.dilate(changed, np.ones((3, 3), np.uint8))
    left, top, wide, high = cv2.boundingRect(grown)
    window = np.s_[top : top + high, left : left + wide]
    count, labels, stats, _ = cv2.connectedComponentsWithStats(grown[window])
    stats[:, :2] += (left, top)
    cells = np.bincount(labels[changed[window] > 0], minlength=count).tolist()
    return [
        Change((x / width, y / height, (x + w) / width, (y + h) / height), cells[blob] / changed.size, usual)
        for blob in nlargest(MAX_CHANGES, range(count), key=cells.__getitem__)
        if cells[blob] >= LEAST_CELLS
        for x, y, w, h in [stats[blob, :4].tolist()]
    ]


class RestlessAreas:
    """Learns for each block how often it changes, and how far its mean brightness then swings."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of the thumbnails."""
        self._size = shape[1], shape[0]
        blocks = max(1, shape[0] // BLOCK), max(1, shape[1] // BLOCK)
        self._share, self._swing = np.zeros((2, *blocks), np.float32)
        self._restless = np.zeros(blocks, np.uint8)  # A mask.
        self._step = 0
        self._step_changed, self._step_swing, self._step_occupied = np.zeros((3, *blocks), np.uint8)

    def advance(self, position_s: float) -> None:
        """Takes the position of each frame, and learns from the step before it if that has ended."""
        step, self._step = self._step, int(position_s / STEP_S)
        if step == self._step:
            return
        free = self._step_occupied == 0
        self._share += LEARNING_RATE * free * ((cv2.dilate(self._step_changed, _REACH) > 0) - self._share)
        self._swing = np.maximum(SWING_KEPT * self._swing, cv2.dilate(self._step_swing * free, _REACH))
        self._restless = (self._share > RESTLESS_SHARE) * np.uint8(255)
        self._step_changed[:] = self._step_swing[:] = self._step_occupied[:] = 0

    def usual(
        self, current: Pixels, expected: Pixels, changed: Pixels, occupied: Sequence[Box]
    ) -> Pixels | None:
        """A mask of the cells that do only what they usually do, or None if no area is restless.

        What happens in the `occupied` boxes is never usual, and is not learnt.
        """
        swing = cv2.absdiff(self._in_blocks(current), self._in_blocks(expected))
        self._step_changed |= self._in_blocks(changed)
        np.maximum(self._step_swing, swing, out=self._step_swing)
        for box in occupied:
            cells_in(self._step_occupied, box)[:] = 1
        if not cv2.countNonZero(self._restless):
            return None
        allowed = np.minimum(SWING_FACTOR * self._swing + SWING_MARGIN, MAX_BACKGROUND_CHANGE)
        beyond = (swing > allowed) * np.uint8(255)
        bodies = cv2.dilate(cv2.erode(beyond, _BODY, anchor=(0, 0)), _BODY, anchor=(1, 1))
        usual = cv2.subtract(self._restless, bodies)
        for box in occupied:
            cells_in(usual, box)[:] = 0
        return np.asarray(cv2.resize(usual, self._size, interpolation=cv2.INTER_NEAREST), np.uint8)

    def cells(self) -> Pixels:
        """A mask of the restless cells."""
        return np.asarray(cv2.resize(self._restless, self._size, interpolation=cv2.INTER_NEAREST), np.uint8)

    def covers(self, box: Box) -> bool:
        """Whether most of a box is restless."""
        blocks = cells_in(self._restless, box)
        return bool(2 * np.count_nonzero(blocks) > blocks.size)

    def _in_blocks(self, cells: Pixels) -> Pixels:
        height, width = self._share.shape
        whole_blocks = cells[: height * BLOCK, : width * BLOCK]  # OpenCV is far quicker at a whole ratio.
        return np.asarray(cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA), np.uint8)

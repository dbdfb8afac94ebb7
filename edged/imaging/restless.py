"""The parts of a picture that change all the time with nothing there, such as leaves, water and clocks."""

from collections.abc import Sequence

import cv2
import numpy as np

from edged.core.frame import Pixels, cells_in
from edged.core.geometry import Box

BLOCK = 4  # Cells of the thumbnail along a block's side. Leaves cancel out in a block, and a body does not.
STEP_S = 1.0  # What is learnt is counted in steps of this length, or of one frame if that is longer.
LEARNING_RATE = 0.16  # Four steps of change make a block restless, and four calm ones undo it.
RESTLESS_SHARE = 0.5  # Of the recent steps. Traffic that comes and goes stays below this.
SWING_KEPT = 0.97  # For each step.
SWING_FACTOR, SWING_MARGIN = 1.3, 6.0  # How far a block may exceed its usual swing. The margin is of 255.
MAX_BACKGROUND_CHANGE = 60.0  # Gray levels. A larger change is never learnt as background motion.
_REACH = np.ones((3, 3), np.uint8)  # A branch sways into the next block, and the next digit lies there.
_BODY = np.ones((2, 2), np.uint8)  # A gust upsets single blocks, and someone who passes upsets a patch.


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

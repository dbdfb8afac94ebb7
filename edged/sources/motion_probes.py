"""Notices motion between keyframes, from probes: P-frames that are decoded without the frames before them.

The decoder takes gray for the frames that it lacks, so a probe shows only what its packet coded as a change.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import inf
from statistics import median_low

import cv2
import numpy as np

from edged.core.frame import Frame, Pixels
from edged.imaging.motion import LEAST_CELLS, LEAST_DIFFERENCE, thumbnail
from edged.sources.arrivals import Arrival

INTERVAL_S, MAX_INTERVAL_S = 0.35, 0.65
CANDIDATES = 3  # The largest of so many packets is probed. A small one may only repeat its picture.
HIT_FACTOR = 1.75  # Times the usual level.
MAX_USUAL_LEVEL = 12  # Gray levels. More noise than this hides a faint pass.
LEVELS_KEPT = 15
CHECK_EVERY_S = 300.0  # A full decode is asked for this often, to check the probes by.
CLEAR_CHANGE = 40  # Gray levels from one frame to the next, which no probe should miss.
MAX_MISSES = 1  # In one check. The next probe makes up for a single one.
DISTRUST_S = 300.0


class MotionProbes:
    """Says when the packets since a keyframe must be decoded, and when probes cannot be trusted at all."""

    def __init__(self) -> None:
        self.watched: Pixels | None = None  # A mask of the thumbnail's cells in which a change counts.
        self.wants_decoding = False
        self._candidates: deque[Arrival] = deque(maxlen=CANDIDATES)
        self._levels: deque[int] = deque([0, 0], LEVELS_KEPT)  # So that one early hit is not taken for noise.
        self._quiet: deque[float] = deque(maxlen=LEVELS_KEPT)  # The positions of probes that showed nothing.
        self._probed_s = self._checked_s = 0.0
        self._distrusted_s = -inf

    def are_trusted(self, position_s: float) -> bool:
        """Whether probes may stand in for the frames from here on."""
        return position_s - self._distrusted_s > DISTRUST_S

    def distrust(self, position_s: float) -> None:
        """Asks for the packets so far to be decoded, and for every frame for a while."""
        self.wants_decoding, self._distrusted_s = True, position_s
        self._levels = deque([0, 0], LEVELS_KEPT)

    def start_group(self, position_s: float) -> None:
        """Takes a keyframe, which the gate looks at itself."""
        self._probed_s = position_s
        self._candidates.clear()

    def add(self, arrival: Arrival, decode_alone: Callable[[Arrival], list[Frame]]) -> None:
        """Takes a packet between keyframes, and makes a probe if one is due."""
        self._candidates.append(arrival)
        if (now_s := arrival.position_s) - self._probed_s < INTERVAL_S:
            return
        # H.264 counts its frames in a cycle, and the first few of each cycle do not decode alone.
        by_size = sorted(self._candidates, key=lambda each: -each.packet.size)
        probe = next((frame for each in by_size for frame in decode_alone(each)), None)
        self._candidates.clear()
        if probe is None:
            if now_s - self._probed_s > MAX_INTERVAL_S:
                self.distrust(now_s)
            return
        self._probed_s = now_s
        cells = thumbnail(probe.picture)
        # Weighted prediction can shift the gray as a whole.
        level = self._level(cells, np.full_like(cells, np.median(cells[::8, ::8])))
        self._levels.append(level)
        if (usual := median_low(self._levels)) > MAX_USUAL_LEVEL:
            self.distrust(now_s)
        elif level > max(LEAST_DIFFERENCE, HIT_FACTOR * usual):
            self.wants_decoding = True
        else:
            self._quiet.append(probe.position_s)
            self.wants_decoding = now_s - self._checked_s > CHECK_EVERY_S

    def checked_by(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Passes on the frames of a full decode, and checks that nothing happened where probes were quiet."""
        self.wants_decoding, before, misses = False, None, 0
        for frame in frames:
            if before and frame.position_s in self._quiet and before.picture.size == frame.picture.size:
                misses += self._level(thumbnail(frame.picture), thumbnail(before.picture)) > CLEAR_CHANGE
            if misses > MAX_MISSES:
                self._distrusted_s = frame.position_s
            before, self._checked_s = frame, frame.position_s
            yield frame

    def _level(self, cells: Pixels, other: Pixels) -> int:
        """The difference that enough watched cells reach to make a change."""
        difference = cv2.absdiff(cells, other)
        if (watched := self.watched) is not None and watched.shape == difference.shape:
            difference = cv2.bitwise_and(difference, watched)
        return int(np.sort(difference, axis=None, kind="stable")[-LEAST_CELLS:][0])

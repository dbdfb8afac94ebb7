"""What the picture shows in a box: colours to tell objects apart, edges to see that they stay, and motion."""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cached_property
from math import exp, sqrt
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Picture, Pixels, cells_in
from edged.core.geometry import Box

Histogram = NDArray[np.float32]  # Square roots of shares, so that a dot product is the similarity.

STRIPES = 4  # From top to bottom, each with a histogram of Y, of U and of V.
BINS = 24
# Where a box is sampled. Its sides are mostly background.
_DOWN, _ACROSS = np.linspace(0.08, 0.92, 4 * STRIPES), np.linspace(0.15, 0.85, 8)
# The bin of each value of Y, U and V. Few things are more vivid than this range of U and V.
_BIN_OF = np.dstack(
    [np.interp(np.arange(256), ends, (0, BINS - 1)).round() for ends in ((0, 255), (100, 156), (100, 156))]
).astype(np.uint8)
# Neighbouring bins share their counts, so that noise changes a histogram little.
_BLUR = np.exp(-np.square(np.subtract.outer(range(BINS), range(BINS))), dtype=np.float32)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)
HISTOGRAM_SMOOTHING = 0.1  # Slow, so that a track does not take on the colours of a post that it passes.
CUT_OFF_SMOOTHING = 0.5  # At the edge of the picture a head may become a whole person within a second.
# Colours count for a match below this Hellinger distance, and against it above.
EVEN_DISTANCE, ODDS_PER_DISTANCE = 0.3, 20.0
COLOUR_ODDS = (-5.0, 2.0)  # The least and the most. Light changes, and many things look alike.

MIN_TEMPLATE_SIDE = 6  # In cells of the thumbnail.
SAME_TEMPLATE = 0.75  # Correlation.
LIGHT_CHANGE = 1.6  # A picture this many times as bright, or as dark, is in another light.
WASHED_OUT = 0.35  # Of the contrast that a place had.

CHANGED = 12  # Of 255, in a cell of the thumbnail.
MOVING_SHARE = 0.15  # Of a box's cells, changed since the frame before.
NEW_SHARE = 0.3  # Of a box's cells, unlike the background.
BACKGROUND_S = 8.0  # The time constant with which what stays becomes background.


class Template(NamedTuple):
    """A box's part of a thumbnail, and how bright the whole thumbnail was."""

    box: Box
    cells: Pixels
    brightness: float

    def matches(self, thumbnail: Pixels) -> bool:
        """Whether another thumbnail has the same edges in the box, in whatever light."""
        then, now = self.cells, cells_in(thumbnail, self.box)
        if then.shape != now.shape or min(now.shape) < MIN_TEMPLATE_SIDE:
            return False
        a, b = _edges(then), _edges(now)
        return bool(np.vdot(a, b) > SAME_TEMPLATE * np.linalg.norm(a) * np.linalg.norm(b))


class Appearance:
    """One frame's pixels, as the tracker reads them. `thumbnail` makes a small, gray and upright copy."""

    def __init__(self, picture: Picture, thumbnail: Callable[[], Pixels]) -> None:
        self._picture, self._make_thumbnail = picture, thumbnail

    def histograms(self, boxes: Sequence[Box]) -> Histogram:
        """One row for each box. It reads a fixed grid of pixels, so the size of a box costs nothing."""
        x0, y0, x1, y1 = np.array(boxes).T[:, :, None, None]
        xs, ys = x0 + (x1 - x0) * _ACROSS, y0 + (y1 - y0) * _DOWN[:, None]
        planes = [np.rot90(plane, -self._picture.rotate // 90) for plane in self._picture.planes]
        grids = [
            plane[(ys * plane.shape[0]).astype(int), (xs * plane.shape[1]).astype(int)] for plane in planes
        ]
        samples = np.stack(grids, axis=-1).reshape(len(boxes), -1, 3)
        yuv = samples if self._picture.is_yuv else cv2.cvtColor(samples, cv2.COLOR_RGB2YUV)
        first_bins = BINS * np.arange(len(boxes) * STRIPES * 3).reshape(-1, 1, 3)
        bins = cv2.LUT(yuv, _BIN_OF).reshape(len(first_bins), -1, 3) + first_bins
        counts = np.bincount(bins.ravel(), minlength=first_bins.size * BINS).astype(np.float32)
        shares = (counts.reshape(-1, BINS) @ _BLUR).reshape(len(boxes), -1) / np.float32(samples[0].size)
        return np.asarray(np.sqrt(shares))

    def template(self, box: Box) -> Template:
        """What the box shows now, to compare later frames with."""
        return Template(box, cells_in(self.thumbnail, box).copy(), self._brightness)

    def is_unchanged(self, box: Box, earlier: Pixels) -> bool:
        """Whether the box shows what it did in a recent thumbnail. Unlike `matches`, it takes tiny boxes."""
        if earlier.shape != self.thumbnail.shape:
            return False
        cells = cells_in(cv2.absdiff(self.thumbnail, earlier) > CHANGED, box)
        return bool(np.count_nonzero(cells) < MOVING_SHARE * cells.size)

    def is_blind_to(self, template: Template) -> bool:
        """Whether darkness or glare has washed the template's box out, so that it says nothing."""
        darker, brighter = sorted((self._brightness, template.brightness))
        contrast = cells_in(self.thumbnail, template.box).std()
        return brighter > LIGHT_CHANGE * darker and bool(contrast < WASHED_OUT * template.cells.std())

    @cached_property
    def thumbnail(self) -> Pixels:
        """The frame, small, gray and upright."""
        return self._make_thumbnail()

    @cached_property
    def _brightness(self) -> float:
        return float(np.median(self.thumbnail[::8, ::8]))


class Activity(Enum):
    """What the picture does inside a box."""

    UNKNOWN = "unknown"  # There is no picture, or none before it.
    MOVING = "moving"
    ARRIVED = "arrived"  # It is still, and was not there a while ago.
    BACKGROUND = "background"


class MotionMask:
    """Compares each inferred frame's thumbnail with the one before, and with their running average."""

    def __init__(self) -> None:
        self._previous: Pixels = np.empty((0, 0), np.uint8)
        self._background: NDArray[np.float32] = np.empty((0, 0), np.float32)
        self._position_s = 0.0

    @property
    def latest(self) -> Pixels | None:
        """The last thumbnail, or None before the first."""
        return self._previous if self._previous.size else None

    def update(self, thumbnail: Pixels, position_s: float, boxes: Sequence[Box]) -> list[Activity]:
        """Takes the next frame, and says what happens in each box."""
        previous, self._previous = self._previous, thumbnail
        gap_s, self._position_s = max(position_s - self._position_s, 0.0), position_s
        if previous.shape != thumbnail.shape:
            self._background = thumbnail.astype(np.float32)
            return [Activity.UNKNOWN] * len(boxes)
        cv2.accumulateWeighted(previous, self._background, 1 - exp(-gap_s / BACKGROUND_S))
        if not boxes:
            return []
        moving = cv2.absdiff(thumbnail, previous) > CHANGED
        new = cv2.absdiff(thumbnail, cv2.convertScaleAbs(self._background)) > CHANGED

        def activity(box: Box) -> Activity:
            cells = cells_in(moving, box)
            if np.count_nonzero(cells) >= MOVING_SHARE * cells.size:
                return Activity.MOVING
            is_new = np.count_nonzero(cells_in(new, box)) >= NEW_SHARE * cells.size
            return Activity.ARRIVED if is_new else Activity.BACKGROUND

        return [activity(box) for box in boxes]


def colour_odds(a: Histogram | None, b: Histogram | None) -> float:
    """The log odds that two colour histograms are of one object."""
    if a is None or b is None:
        return 0.0
    distance = sqrt(max(0.0, 1 - float(a.dot(b))))
    return min(max(ODDS_PER_DISTANCE * (EVEN_DISTANCE - distance), COLOUR_ODDS[0]), COLOUR_ODDS[1])


def blended(usual: Histogram, latest: Histogram, is_cut_off: bool) -> Histogram:
    """A track's histogram, moved a step towards that of its latest sighting."""
    step = CUT_OFF_SMOOTHING if is_cut_off else HISTOGRAM_SMOOTHING
    mixed = cv2.addWeighted(usual, 1 - step, latest, step, 0)
    return np.asarray(cv2.normalize(mixed, mixed), np.float32).ravel()


def _edges(cells: Pixels) -> NDArray[Any]:
    values = cells.astype(np.float32)
    return np.subtract(cv2.blur(values, (2, 2)), cv2.blur(values, (6, 6)))

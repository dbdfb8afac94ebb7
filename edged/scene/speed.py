"""An object's speed over the ground, from its sightings in a zone of known size."""

from math import hypot, inf, sqrt

import cv2
import numpy as np

from edged.core.geometry import Box, Point, Polygon, corners
from edged.scene.timing import Sighting

LEG_S = 2.0  # The way is fitted in straight legs of one or two times this, so that it may bend.
MIN_SIGHTINGS = 3  # For a leg, since any two lie on a line.
JITTER = 0.03  # How far a detector misplaces a box, as a share of its size.
MAX_ERROR = 0.04  # A speed whose standard error is a larger share of it is not given.
STANDING = 3.0  # A leg that is shorter than so many of its standard errors was a stop.
WHOLE_SHARE = 0.8  # Of its usual width on the ground. A narrower box is of an object that is partly hidden.
EDGE = 0.01  # Of the frame. A box this near the edge may be cut, and then moves slower than its object.


class Speedometer:
    """The mean speed of one track while it moves through one zone."""

    def __init__(self, points: Polygon, size_m: Point, view: Box) -> None:
        """`view` is the part of the frame that the model sees."""
        quads = np.array([points, corners((0, 0, *size_m))], np.float32)
        self._to_ground = cv2.getPerspectiveTransform(quads[0], quads[1])
        self._to_ground *= np.sign(self._to_ground[2] @ (*points[0], 1))  # Positive below the horizon.
        self._view = view
        self._times: list[float] = []
        self._places: list[np.ndarray] = []  # On the ground: the anchor, and it moved by jitter either way.
        self._way_m = self._moving_s = self._variance = 0.0

    def add(self, sighting: Sighting, anchor: Point) -> None:
        """Takes the next sighting."""
        (x0, y0, x1, y1), (x, y), now_s = sighting.box, anchor, sighting.moment.position_s
        left, top, right, bottom = self._view
        inset = min(x0 - left, right - x1, bottom - y1, y0 - top if y < y1 else inf)
        dx, dy = JITTER * (x1 - x0), JITTER * (y1 - y0)
        ground = np.array([(x, y, 1), (x + dx, y, 1), (x, y + dy, 1)]) @ self._to_ground.T
        if inset < EDGE or ground[:, 2].min() <= 0 or now_s in self._times[-1:]:
            return
        if self._times and now_s - self._times[-1] > LEG_S:  # It may be another object by now.
            self._times, self._places, self._way_m, self._moving_s, self._variance = [], [], 0.0, 0.0, 0.0
        self._times.append(now_s)
        self._places.append(ground[:, :2] / ground[:, 2:])
        if now_s - self._times[0] >= 2 * LEG_S and len(self._times) >= 2 * MIN_SIGHTINGS:
            self._end_leg(len(self._times) // 2, kept=1)

    def finish(self) -> float | None:
        """The speed in km/h, or None if the sightings are too few, too close or too scattered to tell."""
        self._end_leg(len(self._times), kept=0)
        return 3.6 * self._way_m / self._moving_s if sqrt(self._variance) < MAX_ERROR * self._way_m else None

    def _end_leg(self, count: int, kept: int) -> None:
        """Fits a steady motion to the first sightings. The last of them may be `kept` for the next leg."""
        times, places = np.array(self._times[:count]), np.array(self._places[:count])
        del self._times[: count - kept], self._places[: count - kept]
        if count < MIN_SIGHTINGS:
            return
        widths = np.hypot(*(places[:, 1] - places[:, 0]).T)
        is_whole = widths >= WHOLE_SHARE * np.percentile(widths, 75)
        if (count := is_whole.sum()) < MIN_SIGHTINGS:
            return
        times, places = times[is_whole] - times[is_whole][0], places[is_whole]
        velocity = np.polyfit(times, places[:, 0], 1)[0]
        along = places @ (velocity / (hypot(*velocity) or 1))
        # A far object is placed less exactly than a near one, so its sightings weigh less.
        errors = np.hypot(*(along[:, 1:] - along[:, :1]).T) + 1e-9
        line, covariance = np.polyfit(times, along[:, 0], 1, w=1 / errors, cov="unscaled")
        misfit = np.sum(((np.polyval(line, times) - along[:, 0]) / errors) ** 2) / (count - 2)
        way_m, variance = line[0] * times[-1], covariance[0, 0] * max(1, misfit) * times[-1] ** 2
        if way_m > STANDING * sqrt(variance):
            self._way_m += float(way_m)
            self._moving_s += float(times[-1])
            self._variance += float(variance)

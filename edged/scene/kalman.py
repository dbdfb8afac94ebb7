"""Where a box is going: a constant-velocity Kalman filter along each axis."""

from math import hypot, log, log1p, pi, sqrt
from typing import NamedTuple

from edged.core.geometry import Box, Point

JITTER = 0.08  # Of a detected position, in box sizes.
MIN_JITTER = 0.004  # Of the frame.
SIZE_JITTER = 0.25  # Of the logarithm of a detected size.
SIZE_SMOOTHING = 0.5
AGILITY = 0.7  # The usual change of velocity in a second, in box sizes a second,
SPEED_AGILITY = 0.25  # and as a share of the speed.
TAILS = 6.0  # Student's degrees of freedom: detectors are far off more often than a Gaussian allows.


class Span(NamedTuple):
    """A detected box along one axis. An end is cut when the object may go on beyond what was looked at."""

    low: float
    high: float
    cut_low: bool
    cut_high: bool


class Axis(NamedTuple):
    """The filter along one axis: the box's middle, size and speed, and how sure they are."""

    middle: float
    size: float  # Of the whole object, as far as is known.
    speed: float
    middle_variance: float
    covariance: float
    speed_variance: float
    cut_low: bool
    cut_high: bool

    @classmethod
    def at(cls, span: Span) -> "Axis":
        """The state of an object that has been seen once."""
        size = span.high - span.low
        return cls(span.low + size / 2, size, 0.0, _noise(size), 0.0, 0.0, span.cut_low, span.cut_high)

    def moving(self, speed: float, spread: float) -> "Axis":
        """The same state with another speed, whose standard deviation is `spread`."""
        return Axis(self.middle, self.size, speed, self.middle_variance, 0.0, spread**2, *self[6:])

    def after(self, seconds: float, agility: float) -> "Axis":
        """The prediction step."""
        middle, size, speed, middle_variance, covariance, speed_variance, cut_low, cut_high = self
        drift = agility**2 * seconds
        return Axis(
            middle + speed * seconds,
            size,
            speed,
            middle_variance + seconds * (2 * covariance + seconds * (speed_variance + drift / 3)),
            covariance + seconds * (speed_variance + drift / 2),
            speed_variance + drift,
            cut_low,
            cut_high,
        )

    def compare(self, span: Span) -> tuple[float, float, float]:
        """How far off the span is, the variance of that, and the logarithm of how far off its size is."""
        size = span.high - span.low
        end = self._true_end(span)
        offset = (span.low + span.high + end * (size - self.size)) / 2 - self.middle
        growth = log(size / self.size)
        if (span.cut_low or span.cut_high) if growth < 0 else (self.cut_low or self.cut_high):
            return offset, self.middle_variance + _noise(2 * max(size, self.size)), 0.0
        # A box that gains or loses a part, such as legs behind a table, shifts without having moved.
        return offset, self.middle_variance + _noise(self.size) + ((size - self.size) / 2) ** 2, growth

    def is_near(self, span: Span) -> bool:
        """Whether a span lies about where this state is."""
        return abs((span.low + span.high) / 2 - self.middle) < 0.75 * max(self.size, span.high - span.low)

    def corrected(self, span: Span) -> "Axis":
        """The update step."""
        offset, variance, _ = self.compare(span)
        trust, pull = self.middle_variance / variance, self.covariance / variance
        size = span.high - span.low
        if span.cut_low or span.cut_high:
            size = max(size, self.size)
        elif not (self.cut_low or self.cut_high):
            size = self.size + SIZE_SMOOTHING * (size - self.size)
        return Axis(
            self.middle + trust * offset - self._true_end(span) * (size - self.size) / 2,
            size,
            self.speed + pull * offset,
            self.middle_variance * (1 - trust),
            self.covariance * (1 - trust),
            self.speed_variance - pull * self.covariance,
            span.cut_low,
            span.cut_high,
        )

    def _true_end(self, span: Span) -> int:
        """The part of a box that moves with the object: its low end (-1), middle (0) or high end (1)."""
        return int(span.cut_low or self.cut_low) - int(span.cut_high or self.cut_high)

    @property
    def is_moving(self) -> bool:
        """Whether the speed stands out from its own uncertainty."""
        return self.speed**2 > 2 * self.speed_variance

    def share_outside(self, seconds: float) -> float:
        """How much of the box lies outside the frame along this axis, some seconds later or earlier."""
        middle = self.middle + self.speed * seconds
        return (abs(middle - 0.5) - 0.5) / self.size + 0.5


class KalmanFilter(NamedTuple):
    """A box's place and velocity. Each step gives a new one."""

    x: Axis
    y: Axis

    @property
    def box(self) -> Box:
        """The whole object's box, which may reach beyond the frame."""
        x, y = self
        return x.middle - x.size / 2, y.middle - y.size / 2, x.middle + x.size / 2, y.middle + y.size / 2

    @property
    def size(self) -> float:
        """The side of a square of the box's area."""
        return sqrt(self.x.size * self.y.size)

    @property
    def speed(self) -> float:
        """The speed, in frames a second."""
        return hypot(self.x.speed, self.y.speed)

    @property
    def place(self) -> Point:
        """The middle of the box."""
        return self.x.middle, self.y.middle

    @property
    def is_moving(self) -> bool:
        """Whether its speed stands out from its own uncertainty."""
        return self.x.is_moving or self.y.is_moving

    def share_outside(self, seconds: float) -> float:
        """How much of the box lies outside the frame, some seconds later or earlier. It may exceed 0..1."""
        return max(self.x.share_outside(seconds), self.y.share_outside(seconds))

    def moving(self, velocity: Point, spread: float) -> "KalmanFilter":
        """The same state, with what was known of its velocity replaced."""
        return KalmanFilter(self.x.moving(velocity[0], spread), self.y.moving(velocity[1], spread))

    def after(self, seconds: float) -> "KalmanFilter":
        """The prediction for some seconds later."""
        agility = AGILITY * self.size + SPEED_AGILITY * self.speed
        return KalmanFilter(self.x.after(seconds, agility), self.y.after(seconds, agility))

    def reach(self, deviations: float) -> Box:
        """The box that a detection must touch to be worth comparing."""
        x, y = self
        dx, dy = (
            x.size / 2 + deviations * sqrt(x.middle_variance),
            y.size / 2 + deviations * sqrt(y.middle_variance),
        )
        return x.middle - dx, y.middle - dy, x.middle + dx, y.middle + dy

    def log_likelihood(self, across: Span, down: Span) -> float:
        """The logarithm of the probability density of a detected box."""
        dx, x_variance, x_growth = self.x.compare(across)
        dy, y_variance, y_growth = self.y.compare(down)
        misplaced = (TAILS + 2) / 2 * log1p((dx * dx / x_variance + dy * dy / y_variance) / TAILS)
        misshapen = 1.5 * log1p((x_growth**2 + y_growth**2) / SIZE_JITTER**2 / 2)
        return -misplaced - misshapen - log(2 * pi * sqrt(x_variance * y_variance))

    def is_near(self, across: Span, down: Span) -> bool:
        """Whether a detected box lies about where this one is."""
        return self.x.is_near(across) and self.y.is_near(down)

    def corrected(self, across: Span, down: Span) -> "KalmanFilter":
        """The state after a detected box has been taken in."""
        return KalmanFilter(self.x.corrected(across), self.y.corrected(down))


def _noise(size: float) -> float:
    return (JITTER * size) ** 2 + MIN_JITTER**2

"""Hypotheses of how an object has moved since it was last seen, and how well a detection fits each."""

from math import hypot, sqrt
from typing import NamedTuple

from edged.core.geometry import Box, Point, centre
from edged.scene.appearance import Histogram
from edged.scene.candidates import Candidate
from edged.scene.kalman import Axis, KalmanFilter
from edged.scene.velocity_prior import VelocityPrior

UNKNOWN_SPEED = 0.5  # Frames a second.
EDGE_WIDTH = 0.15  # Of the frame.
STILL = (0.0, 0.0)
GROWTH = 1.1  # A box that grows or shrinks this much along both axes may be moving in depth.

# Natural logarithms of the odds that a detection is a given object rather than a new one. They add up.
KNOWN_OBJECT = 6.0
UNCONFIRMED = -2.0
MISSED = -1.0
FADE = -1.0  # For each second unseen.
MISTAKEN = -2.0  # That the last two boxes of an unconfirmed track were two objects.
WITH_CROWD = -1.0
SWERVE = -5.0
OUT_OF_FRAME = -4.0
AT_EDGE = -2.0  # That is where new objects come in.
WEAK = -2.0
OTHER_LABEL = -3.0
DOUBLE = -4.0
ONTO_STILL = -5.0  # A moving object cannot have gone to where the picture has not changed.
IN_DEPTH = -0.5
UNPARKS = -3.0  # A box beside a parked object is likelier something that passes.
# Colours count for a match below this Hellinger distance, and against it above.
EVEN_DISTANCE, ODDS_PER_DISTANCE = 0.3, 20.0
COLOUR_ODDS = (-5.0, 2.0)  # The least and the most. Light changes, and many things look alike.

Hypothesis = tuple[KalmanFilter, float]  # How it set off from its last sighting, and the log odds of that.


class Forecast(NamedTuple):
    """One place where an object may be now, and how likely that is."""

    motion: KalmanFilter
    log_odds: float
    afresh: bool = False  # What came before the last sighting was another object.

    def fit(self, candidate: Candidate, label: str) -> float:
        """The log odds that the candidate is the object. Below 0, a new object is likelier."""
        odds = self.log_odds + self.motion.log_likelihood(candidate.across, candidate.down)
        odds += AT_EDGE * _nearness_to_edge(candidate.detection.box)
        odds += 0.0 if candidate.strong else WEAK
        odds += 0.0 if candidate.distinct else DOUBLE
        return odds if candidate.detection.label == label else odds + OTHER_LABEL


def colour_odds(a: Histogram | None, b: Histogram | None) -> float:
    """The log odds that two colour histograms are of one object."""
    if a is None or b is None:
        return 0.0
    distance = sqrt(max(0.0, 1 - float(a.dot(b))))
    return min(max(ODDS_PER_DISTANCE * (EVEN_DISTANCE - distance), COLOUR_ODDS[0]), COLOUR_ODDS[1])


def prior_odds(confirmed: bool, misses: int, afresh: bool, coasted_s: float = 0.0) -> float:
    """The log odds that a track is seen again, before any detection is compared with it."""
    if confirmed:
        return KNOWN_OBJECT + MISSED * min(misses, 1) + FADE * coasted_s
    return KNOWN_OBJECT + UNCONFIRMED + MISSED * misses + MISTAKEN * afresh + FADE * coasted_s


def constant_velocity_hypotheses(
    motion: KalmanFilter, seconds: float, prior: VelocityPrior, missed: bool
) -> list[Hypothesis]:
    """For an object whose velocity is known: it keeps going, or moves as all the others did."""
    # What comes back from the edge that it went out by is another object.
    if motion.share_departed(seconds) > 0.9:
        return [] if missed else [(motion, OUT_OF_FRAME)]
    return [(motion, 0.0), (_going(motion, prior.crowd), WITH_CROWD)] if prior.crowd else [(motion, 0.0)]


def depth_hypotheses(before: Candidate, step_s: float, now: Candidate, seconds: float) -> list[Hypothesis]:
    """For an object that comes nearer or goes further off, from two boxes `step_s` apart.

    At a steady pace its distance changes evenly. Its size and its speed in the picture follow from that.
    """
    old, new = before.detection.box, now.detection.box
    wider, taller = (new[2] - new[0]) / (old[2] - old[0]), (new[3] - new[1]) / (old[3] - old[1])
    if not (step_s > 0 and (wider > GROWTH < taller or wider < 1 / GROWTH > taller)):
        return []
    if any(span.cut_low or span.cut_high for span in (before.across, before.down, now.across, now.down)):
        return []
    growth = sqrt(wider * taller)
    scale = 1 / max(1 - (growth - 1) * seconds / step_s, 0.5)
    vx, vy = ((b - a) / step_s * growth * scale for a, b in zip(centre(old), centre(new), strict=True))
    x, y = (axis._replace(size=axis.size * scale) for axis in map(Axis.at, (now.across, now.down)))
    return [(KalmanFilter(x, y).moving((vx, vy), 0.2 * hypot(vx, vy)), IN_DEPTH)]


def turn_hypotheses(motion: KalmanFilter, seconds: float) -> list[Hypothesis]:
    """For an object that stops dead or turns sharply, unless it is leaving the frame."""
    if motion.share_departed(seconds) > 0.5:
        return []
    return [(motion.moving(STILL, motion.speed / 2 + motion.size), SWERVE)]


def unknown_velocity_hypotheses(
    motion: KalmanFilter, prior: VelocityPrior, was_resting: bool
) -> list[Hypothesis]:
    """For an object whose velocity is unknown: it stays, goes anywhere, or goes as others do."""
    odds = SWERVE if was_resting else 0.0
    hypotheses = [
        (motion.moving(STILL, motion.size), -1.0),
        (motion.moving(STILL, UNKNOWN_SPEED + motion.size), odds - 0.5),
    ]
    usual = prior.velocity_near(motion.place)
    return [*hypotheses, (_going(motion, usual), odds)] if usual else hypotheses


def _going(motion: KalmanFilter, velocity: Point) -> KalmanFilter:
    return motion.moving(velocity, 0.1 * hypot(*velocity))


def _nearness_to_edge(box: Box) -> float:
    return max(0.0, 1 - min(box[0], box[1], 1 - box[2], 1 - box[3]) / EDGE_WIDTH)

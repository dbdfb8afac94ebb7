"""One object followed from frame to frame, and the evidence for and against it."""

from dataclasses import replace
from typing import NamedTuple

from edged.config.camera import TrackingConfig
from edged.core.geometry import WHOLE, Box, centre, enclosing, intersection
from edged.core.prediction import Detection
from edged.scene.candidates import Candidate
from edged.scene.flow import Flow
from edged.scene.looks import GLANCE_S, LONG_GAP_S, Moment, Sighting, watched_s
from edged.scene.motion import Axis, Motion
from edged.scene.trial import Trial

UNKNOWN_SPEED = 0.5  # Frames a second.
MAX_WEAK_S = 30.0  # A coat on a hook must not keep the track of its owner for ever,
MAX_RELABELLED_S = 10.0  # nor the chair that comes into view behind them.

# Log odds that a detection belongs to a track, on top of how well its box fits.
KNOWN_OBJECT = 5.0
UNCONFIRMED = -1.0
MISSED = -1.0
WEAK = -2.0
OTHER_LABEL = -3.0
SWERVE = -4.0
OUT_OF_FRAME = -4.0
AT_EDGE = -2.0  # New objects mostly come in at the edges,
EDGE_WIDTH = 0.15  # and this fades over that much of the frame.

STILL = (0.0, 0.0)


class Forecast(NamedTuple):
    """One way that the object may have gone."""

    motion: Motion
    log_odds: float
    reach: Box


class Trail:
    def __init__(self, first: Candidate, moment: Moment) -> None:
        found = first.detection
        self.label = found.label  # Fixed once confirmed, so that the events pair up.
        self.number: int | None = None
        self.latest = Sighting(moment, found.box, found.score)
        self.trial: Trial | None = Trial(self.latest, found.label)  # Until it is confirmed.
        self.motion = Motion(Axis.at(first.across), Axis.at(first.down))
        self.misses = 0  # In a row.
        self.foreseen = 0  # Sightings in a row that were where they were expected.
        self.knows_velocity = False
        self._looked_s = moment.position_s
        self._coasted_s = self._missed_s = self._weak_s = self._relabelled_s = 0.0

    def forecasts(self, position_s: float, flow: Flow) -> list[Forecast]:
        gap_s = position_s - self._looked_s
        seconds = self._coasted_s + watched_s(gap_s)
        odds = KNOWN_OBJECT + (UNCONFIRMED if self.trial else 0.0) + (MISSED if self.misses else 0.0)
        ways = self._ways_on(seconds) if self.knows_velocity and gap_s <= LONG_GAP_S else self._ways_off(flow)
        return [Forecast(ahead := way.after(seconds), odds + more, ahead.reach()) for way, more in ways]

    def _ways_on(self, seconds: float) -> list[tuple[Motion, float]]:
        """It keeps going, or it swerves. But what comes back from the edge it went out by is another."""
        motion, departed = self.motion, self.motion.share_departed(seconds)
        if departed > 0.9:
            return [] if self.misses else [(motion, OUT_OF_FRAME)]
        if departed > 0.5:
            return [(motion, 0.0)]
        return [(motion, 0.0), (motion.moving(STILL, motion.speed / 2 + motion.size), SWERVE)]

    def _ways_off(self, flow: Flow) -> list[tuple[Motion, float]]:
        """It stays, or it goes anywhere, or it goes as others do there."""
        motion, size = self.motion, self.motion.size
        setting_off = -0.5 if self.trial else SWERVE
        ways = [(motion.moving(STILL, size), -1.0), (motion.moving(STILL, UNKNOWN_SPEED + size), setting_off)]
        if usual := flow.velocity_near(motion.place):
            ways.append((motion.moving(usual, 0.1 * max(map(abs, usual))), setting_off + 0.5))
        return ways

    def fit(self, candidate: Candidate, forecast: Forecast) -> float:
        """The log odds that the candidate is this object, rather than a new one."""
        odds = forecast.log_odds + forecast.motion.log_likelihood(candidate.across, candidate.down)
        x0, y0, x1, y1 = candidate.detection.box
        odds += AT_EDGE * max(0.0, 1 - min(x0, y0, 1 - x1, 1 - y1) / EDGE_WIDTH)
        if candidate.detection.label != self.label:
            odds += OTHER_LABEL
        return odds if candidate.strong else odds + WEAK

    def completed(self, candidate: Candidate, forecast: Forecast) -> Detection:
        """The detection, with the part of the object that a zoomed region cut off."""
        found = candidate.detection
        if not candidate.cropped:
            return found
        whole = enclosing(found.box, forecast.motion.corrected(candidate.across, candidate.down).box)
        return replace(found, box=intersection(whole, WHOLE))

    def see(self, candidate: Candidate, forecast: Forecast, moment: Moment) -> None:
        found = self.completed(candidate, forecast)
        seconds = self._look(moment.position_s)
        self.foreseen = self.foreseen + 1 if _is_near(found.box, forecast.motion) else 0
        self.motion = forecast.motion.corrected(candidate.across, candidate.down)
        self.latest = Sighting(moment, found.box, found.score)
        self.knows_velocity = True
        self.misses, self._missed_s, self._coasted_s = 0, 0.0, 0.0
        self._weak_s = 0.0 if candidate.strong else self._weak_s + seconds
        if self.trial:
            self.trial.see(self.latest, candidate, seconds, foreseen=self.foreseen > 0)
            self.label = self.trial.label
        self._relabelled_s = 0.0 if found.label == self.label else self._relabelled_s + seconds

    def miss(self, position_s: float) -> None:
        long_gap = position_s - self._looked_s > LONG_GAP_S
        seconds = self._look(position_s)
        if long_gap:
            self.knows_velocity = False
        self._coasted_s = min(self._coasted_s + seconds, 2 * LONG_GAP_S)
        # It may have been there until just before the first look that missed it.
        self._missed_s += seconds if self.misses else min(seconds, GLANCE_S)
        self.misses += 1
        self.foreseen = 0
        if self.trial:
            self.trial.miss(seconds)

    def _look(self, position_s: float) -> float:
        gap_s, self._looked_s = position_s - self._looked_s, position_s
        return watched_s(gap_s)

    def is_over(self, tracking: TrackingConfig) -> bool:
        gone_s = min(tracking.gone_s, 1.0) if self.trial else tracking.gone_s
        gone = self.misses > 1 and self._missed_s >= gone_s - 1e-6
        return gone or self._weak_s > MAX_WEAK_S or self._relabelled_s > MAX_RELABELLED_S


def _is_near(box: Box, expected: Motion) -> bool:
    x, y = centre(box)
    return abs(x - expected.x.middle) < max(expected.x.size, box[2] - box[0]) * 0.75 and (
        abs(y - expected.y.middle) < max(expected.y.size, box[3] - box[1]) * 0.75
    )

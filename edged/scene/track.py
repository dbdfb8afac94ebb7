"""One object followed from frame to frame, and the evidence that it is still there."""

from dataclasses import replace
from math import inf

from edged.config.camera import TrackingConfig
from edged.core.geometry import WHOLE, enclosing, intersection, share_inside
from edged.core.prediction import Detection
from edged.scene.appearance import blended
from edged.scene.candidates import Candidate
from edged.scene.confirmation import Confirmation
from edged.scene.forecast import (
    ONTO_STILL,
    STILL,
    UNPARKS,
    Forecast,
    Hypothesis,
    colour_odds,
    constant_velocity_hypotheses,
    depth_hypotheses,
    prior_odds,
    turn_hypotheses,
    unknown_velocity_hypotheses,
)
from edged.scene.kalman import Axis, KalmanFilter
from edged.scene.motion_mask import Activity
from edged.scene.parking import AWAY, PARKED_GONE_S, Parking, shift
from edged.scene.timing import LONG_GAP_S, ONSET_S, PATIENCE_S, Moment, Sighting, forecast_s
from edged.scene.velocity_prior import VelocityPrior

MAX_COAST_S = 2.5  # No velocity is trusted for longer.
UNCONFIRMED_GONE_S = 1.0
FAST = 3.0  # Box sizes a second. What is lost at this speed has gone on, and has not turned back.
MAX_WEAK_S = 30.0  # A coat on a hook must not keep the track of its owner for ever,
MAX_RELABELLED_S = 10.0  # nor the chair that comes into view behind them.
MOVING_S = 1.5  # Labels outside `objects` carry on only a track that has moved this lately.


class TrackState:
    """One object's place, velocity and colours, and how long it has been missed or seen only weakly."""

    def __init__(self, first: Candidate, moment: Moment, zoomed: bool) -> None:
        found = first.detection
        self.only_zoomed = zoomed  # So far. Then the whole frame may be too coarse to show that it is gone.
        self.label = found.label  # Fixed once confirmed, so that the events pair up.
        self.number: int | None = None
        self.latest = Sighting(moment, found.box, found.score)
        self.confirmation: Confirmation | None = Confirmation(self.latest, found.label, first.strong)
        self.parking = Parking(self.latest, has_picture=first.histogram is not None)
        self.motion = KalmanFilter(Axis.at(first.across), Axis.at(first.down))
        self.misses = 0  # In a row.
        self.was_seen_moving = first.strong and first.activity is Activity.MOVING  # Surely, at any time.
        self.foreseen = 0  # Sightings in a row that were where they were expected.
        self._candidate, self._listed, self._histogram = first, found, first.histogram
        self._before: tuple[Candidate, float] | None = None  # The sighting before, and how long before.
        self._knows_velocity = self._hidden = False
        self._inferred_s = moment.position_s
        self._coasted_s = self._missed_s = self._weak_s = self._relabelled_s = 0.0

    @property
    def is_parked(self) -> bool:
        """Whether it is confirmed and has long stayed in one place."""
        return not self.confirmation and self.parking.is_parked

    @property
    def is_moving(self) -> bool:
        """Whether its latest sighting is believable, and the picture moved there."""
        is_believable = self._candidate.strong or not self.confirmation
        return is_believable and self._candidate.activity is Activity.MOVING

    @property
    def is_fading(self) -> bool:
        """Whether it is missed, or lately seen only weakly, as an object is on its way out."""
        return (self.misses > 0 and not self._hidden) or 0 < self._weak_s <= PATIENCE_S

    @property
    def detection(self) -> Detection:
        """Its latest sighting as a detection, however weak that was."""
        return replace(self._listed, score=self.latest.score, box=self.latest.box)

    def confirm(self, number: int) -> None:
        """Gives it the number by which it is announced."""
        self.number, self.confirmation = number, None

    def forecasts(self, position_s: float, prior: VelocityPrior) -> list[Forecast]:
        """Where it may be by now."""
        seconds = self._unseen_s(position_s)
        if self._has_gone_out:
            return []
        if self._waits:
            return self._ahead([(self.motion, 0.0)], 0.0)
        if not self._knows_velocity_at(position_s):
            hypotheses = unknown_velocity_hypotheses(self.motion, prior, was_resting=not self.confirmation)
            return self._ahead(hypotheses, seconds)
        hypotheses = constant_velocity_hypotheses(self.motion, seconds, prior, missed=self.misses > 0)
        if self._before and not self.misses:
            hypotheses += depth_hypotheses(*self._before, self._candidate, seconds)
        forecasts = self._ahead(hypotheses, seconds)
        if self.confirmation and not self.confirmation.foreseen:
            hypotheses = unknown_velocity_hypotheses(self.motion, prior, was_resting=False)
            forecasts += self._ahead(hypotheses, seconds, afresh=True)
        return forecasts

    def unlikely_forecasts(self, position_s: float) -> list[Forecast]:
        """Unlikely forecasts, which are worth working out only when no other fits well."""
        stays_on_course = self._waits or (self.misses and self.motion.speed > FAST * self.motion.size)
        if stays_on_course or self._has_gone_out or not self._knows_velocity_at(position_s):
            return []
        seconds = self._unseen_s(position_s)
        # What has turned aside unseen cannot have gone far, or it would have been seen again.
        return self._ahead(
            turn_hypotheses(self.motion, seconds), min(seconds, ONSET_S) if self.misses else seconds
        )

    def likeness(self, candidate: Candidate, position_s: float) -> float:
        """The log odds that a candidate is this object, by all but the forecast of its motion."""
        if not (candidate.listed or self.parking.has_moved_since(position_s - MOVING_S)):
            return -inf  # The chair behind someone must not keep their track.
        box, odds = candidate.detection.box, colour_odds(self._histogram, candidate.histogram)
        stops = self._candidate.activity is Activity.MOVING and candidate.activity is not Activity.MOVING
        if stops and shift(self.latest.box, box) > AWAY:
            odds += ONTO_STILL
        return odds + UNPARKS if self.is_parked and not self.parking.holds(box, candidate.strong) else odds

    @property
    def _has_gone_out(self) -> bool:
        """Whether it was lost when mostly beyond the edge. What comes in there next is another object."""
        return self.misses > 1 and not self.is_parked and share_inside(self.motion.box, WHOLE) < 0.5

    @property
    def _waits(self) -> bool:
        """Whether it is parked, and has been missed for too long to have just set off."""
        return self.is_parked and self._coasted_s > ONSET_S

    def _ahead(self, hypotheses: list[Hypothesis], seconds: float, afresh: bool = False) -> list[Forecast]:
        odds = prior_odds(
            self.confirmation is None, self.misses, afresh, 0.0 if self.is_parked else self._coasted_s
        )
        return [Forecast(motion.after(seconds), odds + more, afresh) for motion, more in hypotheses]

    def _unseen_s(self, position_s: float) -> float:
        return self._coasted_s + forecast_s(position_s - self._inferred_s)

    def _knows_velocity_at(self, position_s: float) -> bool:
        return self._knows_velocity and position_s - self._inferred_s <= LONG_GAP_S

    def see(self, candidate: Candidate, forecast: Forecast, moment: Moment) -> None:
        """Takes the detection that was matched to it."""
        if forecast.afresh:
            self.confirmation = Confirmation(self.latest, self.label, self._candidate.strong)
            self.parking = Parking(self.latest, has_picture=self._histogram is not None)
        self._before = self._candidate, moment.position_s - self.latest.moment.position_s
        self._candidate, self._listed = candidate, candidate.detection if candidate.listed else self._listed
        self.was_seen_moving |= candidate.strong and candidate.activity is Activity.MOVING
        found = completed(candidate, forecast)
        seconds = self._advance_to(moment.position_s)
        self.foreseen = self.foreseen + 1 if forecast.motion.is_near(candidate.across, candidate.down) else 0
        box = found.box
        if self.is_parked and self.parking.holds(box, candidate.strong) and self.parking.has_part(box):
            box = self.latest.box  # A part of it must not take its anchor over a line.
        else:
            self.motion = forecast.motion.corrected(candidate.across, candidate.down)
        if candidate.histogram is not None and candidate.strong:
            usual = candidate.histogram if self._histogram is None else self._histogram
            is_cut_off = any(span.cut_low or span.cut_high for span in (candidate.across, candidate.down))
            self._histogram = blended(usual, candidate.histogram, is_cut_off)
        self._sight(Sighting(moment, box, found.score))
        self.parking.see(self.latest, candidate.strong)
        self._knows_velocity = True
        if self.confirmation:
            self.confirmation.see(self.latest, candidate, seconds, foreseen=self.foreseen > 0)
            self.label = self.confirmation.label
        self._weak_s = 0.0 if candidate.strong else _longer(self._weak_s, seconds)
        self._relabelled_s = 0.0 if found.label == self.label else _longer(self._relabelled_s, seconds)

    def recognise(self, moment: Moment) -> None:
        """Takes a frame in which the detector has not surely seen it, but its place looks the same."""
        self._advance_to(moment.position_s)
        self._sight(self.latest._replace(moment=moment))
        self._weak_s = self._relabelled_s = 0.0

    def stay(self, moment: Moment) -> None:
        """Takes a frame that was skipped since nothing had changed: what was seen before is still there."""
        if not self.misses:
            self.latest = self.latest._replace(moment=moment)
            if not self._weak_s:
                self.parking.stay(moment.position_s)

    def _sight(self, sighting: Sighting) -> None:
        self.latest = sighting
        self.misses, self._missed_s, self._coasted_s = 0, 0.0, 0.0

    def miss(self, position_s: float, hidden: bool = False) -> None:
        """Takes a frame in which it was looked for and not found. No time counts while it is `hidden`."""
        self._knows_velocity = self._knows_velocity_at(position_s)
        seconds = self._advance_to(position_s)
        self._coasted_s = min(self._coasted_s + forecast_s(seconds), MAX_COAST_S)
        self._missed_s, self._hidden = 0.0 if hidden else _longer(self._missed_s, seconds), hidden
        self.misses += 1
        self.foreseen = 0
        if self._waits:
            self.motion = self.motion.moving(STILL, 0.0)
        if self.confirmation:
            self.confirmation.miss(seconds)

    def _advance_to(self, position_s: float) -> float:
        gap_s, self._inferred_s = position_s - self._inferred_s, position_s
        return max(gap_s, 0.0)

    def is_over(self, tracking: TrackingConfig) -> bool:
        """Whether it has been missed, or seen only doubtfully, for too long."""
        gone_s = min(tracking.gone_s, UNCONFIRMED_GONE_S) if self.confirmation else tracking.gone_s
        unproven = self.confirmation and not self.confirmation.strong_frames
        if unproven and (self.misses > 1 or self._candidate.activity is Activity.BACKGROUND):
            return True
        if self.is_parked:
            gone_s = max(gone_s, PARKED_GONE_S)
        gone = self.misses > 1 and self._missed_s >= gone_s - 1e-6
        return gone or self._weak_s > MAX_WEAK_S or self._relabelled_s > MAX_RELABELLED_S


def completed(candidate: Candidate, forecast: Forecast) -> Detection:
    """The detection, with the part of the object that a zoomed region cut off."""
    found = candidate.detection
    if not candidate.cropped:
        return found
    whole = enclosing(found.box, forecast.motion.corrected(candidate.across, candidate.down).box)
    return replace(found, box=intersection(whole, WHOLE))


def _longer(so_far_s: float, gap_s: float) -> float:
    """How long a state has lasted. It may have begun only just before the first frame that showed it."""
    return so_far_s + gap_s if so_far_s else min(gap_s, ONSET_S)

"""One object followed from frame to frame: where it may be next, and the evidence that it is still there."""

from collections.abc import Callable
from dataclasses import replace
from math import hypot, inf, sqrt

from edged.config.camera import GONE_S, TrackingConfig
from edged.core.geometry import WHOLE, Point, centre, distance_to_segment, enclosing, intersection
from edged.core.prediction import Detection
from edged.scene.appearance import Activity, blended, colour_odds
from edged.scene.candidates import Candidate
from edged.scene.confirmation import Confirmation
from edged.scene.kalman import Axis, KalmanFilter
from edged.scene.parking import PARKED_GONE_S, Parking
from edged.scene.timing import LONG_GAP_S, ONSET_S, PATIENCE_S, Moment, Sighting

UNKNOWN_SPEED = 0.5  # Frame widths a second.
STILL = (0.0, 0.0)
GROWTH = 1.1  # A box that grows or shrinks this much along both axes may be moving in depth.
MAX_COAST_S = 2.0  # No velocity is trusted for longer. Then a track waits where it was last seen.
RECEDED = 0.5  # Under this share of its largest width and height, a track has gone into the distance.
FAST = 3.0  # Box sizes a second. What is missed at this speed has gone on, and has not turned back.
UNCONFIRMED_GONE_S = 1.0
MAX_WEAK_S = 30.0  # A coat on a hook must not keep the track of its owner for ever,
MAX_RELABELLED_S = 10.0  # nor the chair that comes into view behind them.
# A new track resumes a missed one if it begins within one box size of that one's way, and looks like it.
RESUME_DISTANCE, RESUME_GROWTH, RESUME_COLOUR_ODDS = 1.0, 2.0, -4.0

# Natural logarithms of the odds that a detection is a given object rather than a new one. They add up.
CONFIRMED, UNCONFIRMED = 6.0, 4.0
MISSED = -1.0
FADE = -1.0  # For each second unseen.
TURN = -5.0
OUT_OF_FRAME = -4.0
WEAK = -2.0
OTHER_LABEL = -3.0
DUPLICATE = -4.0
IN_DEPTH = -0.5
AT_REST, AT_ANY_SPEED = -1.0, -0.5  # With no known velocity, against moving as others do in that place.

Forecast = tuple[KalmanFilter, float]  # One place where an object may be now, and the log odds of that.


class TrackState:
    """One object's place, velocity and colours, and how long it has been missed or seen only weakly."""

    def __init__(self, first: Candidate, moment: Moment, zoomed: bool) -> None:
        found = first.detection
        self.only_zoomed = zoomed  # So far. Then the whole frame may be too coarse to show that it is gone.
        self.label = found.label  # Fixed once confirmed, so that the events pair up.
        self.number: int | None = None
        self.latest = Sighting(moment, found.box, found.score)
        self.confirmation: Confirmation | None = Confirmation(self.latest, found.label, first.strong)
        self.parking = Parking(self.latest)
        self.motion = KalmanFilter(Axis.at(first.across), Axis.at(first.down))
        self.misses = 0  # In a row.
        self.awaits_redetection = False  # An edit may have hidden it, and no strong box has come since.
        self.was_seen_moving = first.strong and first.activity is Activity.MOVING  # Surely, at any time.
        self.on_course = 0  # Sightings in a row that were where they were expected.
        self._candidate, self._listed, self._histogram = first, found, first.histogram
        self._before = first, 0.0  # The sighting before the latest, and how long before.
        self._knows_velocity = self._hidden = False
        self._inferred_s = moment.position_s
        self._largest = self.motion.x.size, self.motion.y.size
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

    def forecasts(self, position_s: float, velocity_near: Callable[[Point], Point | None]) -> list[Forecast]:
        """Where it may be by now. `velocity_near` tells how other objects have moved at a place."""
        motion, gap_s = self.motion, position_s - self._inferred_s
        seconds = self._coasted_s + _forecast_s(gap_s)
        odds = (
            UNCONFIRMED + MISSED * self.misses
            if self.confirmation
            else CONFIRMED + MISSED * bool(self.misses)
        )
        if self.is_parked and self._coasted_s > ONSET_S:  # It has been missed for too long to have set off.
            return [(motion.moving(STILL, 0.0), odds)]
        odds += FADE * min(self._coasted_s, MAX_COAST_S)
        outside = motion.share_outside(min(seconds, MAX_COAST_S))
        if self.misses and outside > 0.5:
            return []
        if self._coasted_s > MAX_COAST_S:
            return [] if self._has_receded else [(motion.moving(STILL, 0.0), odds)]
        if not self._knows_velocity or gap_s > LONG_GAP_S:
            hypotheses = self._unknown_velocity_hypotheses(velocity_near(motion.place))
            return [(each.after(seconds), odds + more) for each, more in hypotheses]
        forecasts = [(motion.after(seconds), odds + OUT_OF_FRAME * (outside > 0.9))]
        if outside > 0.5:  # What turns up at the edge that it is leaving by is another object.
            return forecasts
        if not self.misses and (in_depth := _in_depth(*self._before, self._candidate, seconds)):
            forecasts.append((in_depth.after(seconds), odds + IN_DEPTH))
        if not self.misses or motion.speed < FAST * motion.size:
            # What has turned aside unseen cannot have gone far, or it would have been seen again.
            turned = motion.moving(STILL, motion.speed / 2 + motion.size).after(min(seconds, ONSET_S))
            forecasts.append((turned, odds + TURN))
        return forecasts

    def likeness(self, candidate: Candidate) -> float:
        """The log odds that a candidate is this object, by all but its place and size."""
        if not (candidate.listed or candidate.activity is Activity.MOVING or self.motion.is_moving):
            return -inf  # The chair behind someone must not keep their track.
        return (
            colour_odds(self._histogram, candidate.histogram)
            + WEAK * (not candidate.strong)
            + DUPLICATE * (not candidate.distinct)
            + OTHER_LABEL * (candidate.detection.label != self.label)
        )

    def distance_to(self, new: "TrackState") -> float:
        """How far from this missed track's way an unconfirmed one began, or inf if it is another object."""
        if self.confirmation or self._hidden or not (self.misses and new.confirmation):
            return inf
        first = new.confirmation.sightings[0]
        gap_s = first.moment.position_s - self.latest.moment.position_s
        age_s = new.latest.moment.position_s - first.moment.position_s
        size, new_size = (max(track.motion.x.size, track.motion.y.size) for track in (self, new))
        if (
            gap_s < 0
            or new.label != self.label
            or self._has_gone_out
            or new.motion.share_outside(-age_s - 2 * ONSET_S) > 0.5  # That one came in,
            or (not age_s and new.motion.share_outside(0.0) > -1)  # or may have, being seen only once.
            or not 1 / RESUME_GROWTH < new_size / size < RESUME_GROWTH
            or colour_odds(self._histogram, new._candidate.histogram) < RESUME_COLOUR_ODDS
        ):
            return inf
        return (
            distance_to_segment(centre(first.box), self.motion.place, self.motion.after(gap_s).place) / size
        )

    def see(self, candidate: Candidate, forecast: KalmanFilter, moment: Moment) -> None:
        """Takes the detection that was matched to it."""
        self._before = self._candidate, moment.position_s - self.latest.moment.position_s
        self._candidate, self._listed = candidate, candidate.detection if candidate.listed else self._listed
        self.was_seen_moving |= candidate.strong and candidate.activity is Activity.MOVING
        found = completed(candidate, forecast)
        seconds = self._advance_to(moment.position_s)
        self.on_course = self.on_course + 1 if forecast.is_near(candidate.across, candidate.down) else 0
        box = found.box
        if self.is_parked and self.parking.holds(box, candidate.strong) and self.parking.has_part(box):
            box = self.latest.box  # A part of it must not take its anchor over a line.
        else:
            self.motion = forecast.corrected(candidate.across, candidate.down)
        if candidate.histogram is not None and candidate.strong:
            usual = candidate.histogram if self._histogram is None else self._histogram
            is_cut_off = any(span.cut_low or span.cut_high for span in (candidate.across, candidate.down))
            self._histogram = blended(usual, candidate.histogram, is_cut_off)
        self._sight(Sighting(moment, box, found.score))
        self.parking.see(self.latest, candidate.strong)
        self.awaits_redetection &= not (candidate.strong and found.label == self.label)
        self._knows_velocity = True
        if self.confirmation:
            self.confirmation.see(self.latest, candidate, seconds, self.on_course > 0)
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

    def miss(self, position_s: float, hidden: bool = False) -> None:
        """Takes a frame in which it was looked for and not found. No time counts while it is `hidden`."""
        seconds = self._advance_to(position_s)
        self._knows_velocity &= seconds <= LONG_GAP_S
        self._coasted_s += _forecast_s(seconds)
        self._missed_s, self._hidden = 0.0 if hidden else _longer(self._missed_s, seconds), hidden
        self.misses += 1
        self.on_course = 0
        if self.confirmation:
            self.confirmation.miss(seconds)

    def require_redetection(self) -> None:
        """Takes an edit of what is detected, after which only the detector can keep it."""
        self.awaits_redetection |= not self.is_fading
        self.parking.forget()

    def is_over(self, tracking: TrackingConfig) -> bool:
        """Whether it has been missed, or seen only doubtfully, for too long."""
        gone_s = tracking.gone_s or (MAX_COAST_S if self._has_gone_out else GONE_S)
        if self.confirmation:
            gone_s = min(gone_s, UNCONFIRMED_GONE_S)
        if self.is_parked:
            gone_s = max(gone_s, PARKED_GONE_S)
        gone = self.misses > 1 and self._missed_s >= gone_s - 1e-6
        return gone or self._weak_s > MAX_WEAK_S or self._relabelled_s > MAX_RELABELLED_S

    @property
    def _has_gone_out(self) -> bool:
        """Whether it has left by the edge or into the distance. What turns up there is another object."""
        ahead_s = MAX_COAST_S if self.motion.share_outside(0.0) > 0 else ONSET_S  # The edge already cuts it.
        return self.motion.share_outside(ahead_s) > 0.5 or self._has_receded

    @property
    def _has_receded(self) -> bool:
        width, height = self._largest
        return self.motion.x.size < RECEDED * width and self.motion.y.size < RECEDED * height

    def _unknown_velocity_hypotheses(self, usual: Point | None) -> list[Forecast]:
        motion = self.motion
        sets_off = 0.0 if self.confirmation else TURN  # A confirmed one was at rest, or frames had come.
        hypotheses = [
            (motion.moving(STILL, motion.size), AT_REST),
            (motion.moving(STILL, UNKNOWN_SPEED + motion.size), sets_off + AT_ANY_SPEED),
        ]
        if usual:
            hypotheses.append((motion.moving(usual, 0.1 * hypot(*usual)), sets_off))
        return hypotheses

    def _sight(self, sighting: Sighting) -> None:
        self.latest = sighting
        self._largest = max(self._largest[0], self.motion.x.size), max(self._largest[1], self.motion.y.size)
        self.misses, self._missed_s, self._coasted_s = 0, 0.0, 0.0

    def _advance_to(self, position_s: float) -> float:
        gap_s, self._inferred_s = position_s - self._inferred_s, position_s
        return max(gap_s, 0.0)


def completed(candidate: Candidate, forecast: KalmanFilter) -> Detection:
    """The detection, with the part of the object that a zoomed region cut off."""
    found = candidate.detection
    if not candidate.cropped:
        return found
    whole = enclosing(found.box, forecast.corrected(candidate.across, candidate.down).box)
    return replace(found, box=intersection(whole, WHOLE))


def _in_depth(before: Candidate, step_s: float, now: Candidate, seconds: float) -> KalmanFilter | None:
    """The motion of an object that comes nearer or goes further off, from two boxes `step_s` apart.

    At a steady pace its distance changes evenly. Its size and its speed in the picture follow from that.
    """
    old, new = before.detection.box, now.detection.box
    wider, taller = (new[2] - new[0]) / (old[2] - old[0]), (new[3] - new[1]) / (old[3] - old[1])
    if not (step_s > 0 and (wider > GROWTH < taller or wider < 1 / GROWTH > taller)):
        return None
    if any(span.cut_low or span.cut_high for span in (before.across, before.down, now.across, now.down)):
        return None
    growth = sqrt(wider * taller)
    scale = 1 / max(1 - (growth - 1) * seconds / step_s, 0.5)
    vx, vy = ((b - a) / step_s * growth * scale for a, b in zip(centre(old), centre(new), strict=True))
    x, y = (axis._replace(size=axis.size * scale) for axis in map(Axis.at, (now.across, now.down)))
    return KalmanFilter(x, y).moving((vx, vy), 0.2 * hypot(vx, vy))


def _forecast_s(gap_s: float) -> float:
    """For how much of a gap between two inferred frames an object's motion is forecast."""
    return ONSET_S if gap_s > LONG_GAP_S else max(gap_s, 0.0)


def _longer(so_far_s: float, gap_s: float) -> float:
    """How long a state has lasted. It may have begun only just before the first frame that showed it."""
    return so_far_s + gap_s if so_far_s else min(gap_s, ONSET_S)

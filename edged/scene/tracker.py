"""Data association: which detection is which object."""

from collections.abc import Sequence
from heapq import nlargest
from math import dist
from typing import NamedTuple

from edged.config.camera import TrackingConfig
from edged.core.geometry import WHOLE, Box, Point, share_inside
from edged.core.prediction import Detection
from edged.scene.appearance import COLOUR_ODDS, Appearance
from edged.scene.assignment import best_pairs
from edged.scene.candidates import Candidate, same_object, touching
from edged.scene.kalman import KalmanFilter
from edged.scene.timing import Moment
from edged.scene.track import RESUME_DISTANCE, Forecast, TrackState, completed

MAX_TRACKS = 300  # Further objects are reported, but followed only when there is room.
MAX_OPTIONS = 8  # Detections that one track competes for.
SENIORITY = 3.0  # Log odds by which a confirmed track is preferred when a new one wants the same box.
# In standard deviations. A missed track's forecast is so wide that it would take any newcomer.
REACH, MISSED_REACH = 3.5, 1.0
CELLS = 10  # Along each side of the frame. Each keeps the last velocity that was seen in it.
INFERRED_SHARE = 0.7  # Of a track's box, inside one region.


class Match(NamedTuple):
    """A candidate that a track could take, and the log odds of that."""

    fit: float
    candidate: int
    forecast: KalmanFilter


class Tracker:
    """Matches each frame's candidates to the tracks, and starts tracks for the rest."""

    def __init__(self) -> None:
        self.tracks: list[TrackState] = []
        self._velocities: dict[tuple[int, int], KalmanFilter] = {}

    def update(
        self,
        candidates: Sequence[Candidate],
        moment: Moment,
        regions: Sequence[Box],
        appearance: Appearance | None = None,
    ) -> list[tuple[Detection, TrackState | None]]:
        """Moves the tracks on, and returns one detection for each object that reaches its threshold."""
        matches = self._match(candidates, moment.position_s, regions)
        crops = [region for region in regions if region != WHOLE]
        taken: list[Detection] = []
        reported: list[tuple[Detection, TrackState | None]] = []
        # Of two boxes on one object, the one on the better established track stands.
        for track in sorted(self.tracks, key=lambda track: track.confirmation is not None):
            match, sure = matches.get(track), None
            if match and (found := self._follow(track, candidates[match.candidate], match, moment, taken)):
                taken.append(found)
                track.only_zoomed &= _shows(crops, found.box, INFERRED_SHARE)
                if candidates[match.candidate].strong:
                    reported.append((found, track))
                    sure = found
            inferred = _shows(
                crops if crops and track.only_zoomed else regions, track.latest.box, INFERRED_SHARE
            )
            if track.is_parked:
                _watch_place(track, sure, inferred, moment, candidates, appearance)
            elif inferred and track.latest.moment is not moment:
                track.miss(moment.position_s)
        # What shows of a half-hidden parked object is no new one.
        taken += [
            Detection(track.label, 0, 0.0, track.parking.place) for track in self.tracks if track.is_parked
        ]
        matched = {match.candidate for match in matches.values()}
        for index, candidate in enumerate(candidates):
            found, may_start = candidate.detection, candidate.may_start
            if index not in matched and (candidate.strong or may_start) and not _repeats(found, taken):
                taken.append(found)
                started = self._start(candidate, moment, crops) if may_start else None
                if candidate.strong:
                    reported.append((found, started))
        return reported

    def remove_resumed(self, new: TrackState) -> TrackState | None:
        """Takes out the missed track that an unconfirmed one carries on, if there is one, and returns it."""
        nearest = min(self.tracks, key=lambda track: track.distance_to(new))
        if nearest.distance_to(new) > RESUME_DISTANCE:
            return None
        self.tracks.remove(nearest)
        return nearest

    def remove_ended(self, tracking: TrackingConfig) -> list[TrackState]:
        """Takes out the tracks that are over, and returns them."""
        ended = [track for track in self.tracks if track.is_over(tracking)]
        for track in ended:
            self.tracks.remove(track)
        return ended

    def _match(
        self, candidates: Sequence[Candidate], position_s: float, regions: Sequence[Box]
    ) -> dict[TrackState, Match]:
        if not candidates:
            return {}
        boxes = [candidate.detection.box for candidate in candidates]
        options = []
        for track in self.tracks:
            forecasts = track.forecasts(position_s, self._velocity_near)
            if not _shows(regions, track.latest.box, INFERRED_SHARE):
                forecasts = [each for each in forecasts if _shows(regions, each[0].box, 0.1)]
            options.append(_options(track, forecasts, candidates, boxes))
        bonuses = [SENIORITY * (not track.confirmation and track.misses < 2) for track in self.tracks]
        pairs = best_pairs(
            [
                {index: match.fit + bonus for index, match in row.items()}
                for row, bonus in zip(options, bonuses, strict=True)
            ]
        )
        return {self.tracks[row]: options[row][index] for row, index in pairs.items()}

    def _velocity_near(self, here: Point) -> Point | None:
        """The best guess for an object that was seen once: the velocity that was last seen nearest to it."""
        nearest = min(self._velocities.values(), key=lambda motion: dist(here, motion.place), default=None)
        return nearest and (nearest.x.speed, nearest.y.speed)

    def _follow(
        self,
        track: TrackState,
        candidate: Candidate,
        match: Match,
        moment: Moment,
        taken: Sequence[Detection],
    ) -> Detection | None:
        found = completed(candidate, match.forecast)
        if _repeats(found, taken):
            if track.confirmation:
                return None
            # Two known objects may well overlap for a while, but the inner box may also be a mere part.
            candidate = candidate._replace(strong=False)
        track.see(candidate, match.forecast, moment)
        x, y = track.motion.place
        if track.on_course > 1 and track.motion.is_moving and 0 <= x < 1 and 0 <= y < 1:
            self._velocities[int(x * CELLS), int(y * CELLS)] = track.motion
        return found

    def _start(self, candidate: Candidate, moment: Moment, crops: Sequence[Box]) -> TrackState | None:
        if len(self.tracks) >= MAX_TRACKS:
            return None
        self.tracks.append(
            TrackState(candidate, moment, _shows(crops, candidate.detection.box, INFERRED_SHARE))
        )
        return self.tracks[-1]


def _watch_place(
    track: TrackState,
    sure: Detection | None,
    inferred: bool,
    moment: Moment,
    candidates: Sequence[Candidate],
    appearance: Appearance | None,
) -> None:
    """Keeps a parked track through a frame in which the detector has no `sure` box of it, if it can."""
    parking = track.parking
    if sure and sure.label == track.label:
        if parking.is_filled_by(sure.box):
            parking.remember(appearance, candidates)
    elif parking.looks_the_same(appearance):
        track.recognise(moment)
    elif inferred and track.latest.moment is not moment:
        track.miss(moment.position_s, parking.is_hidden(appearance, candidates))


def _options(
    track: TrackState, forecasts: Sequence[Forecast], candidates: Sequence[Candidate], boxes: Sequence[Box]
) -> dict[int, Match]:
    """The candidates that are likelier to be a track's object than a new one, by their index."""
    options: dict[int, Match] = {}
    for motion, odds in forecasts:
        x0, y0, x1, y1 = motion.reach(MISSED_REACH if track.misses > 1 else REACH)
        for index in [i for i, b in enumerate(boxes) if b[0] < x1 and b[2] > x0 and b[1] < y1 and b[3] > y0]:
            candidate, best = candidates[index], options[index].fit if index in options else 0.0
            fit = odds + motion.log_likelihood(candidate.across, candidate.down)
            if fit + COLOUR_ODDS[1] > best and (fit := fit + track.likeness(candidate)) > best:
                options[index] = Match(fit, index, motion)
    if len(options) > MAX_OPTIONS:
        return dict(nlargest(MAX_OPTIONS, options.items(), key=lambda option: option[1].fit))
    return options


def _shows(regions: Sequence[Box], box: Box, share: float) -> bool:
    return WHOLE in regions or any(share_inside(box, region) >= share for region in regions)


def _repeats(found: Detection, taken: Sequence[Detection]) -> bool:
    return any(same_object(found, other) for other in touching(found.box, taken))

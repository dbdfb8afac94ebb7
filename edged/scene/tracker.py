"""Which detection is which object."""

from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from edged.config.camera import TrackingConfig
from edged.core.geometry import WHOLE, Box, share_inside
from edged.core.prediction import Detection
from edged.scene.appearance import Appearance
from edged.scene.assignment import best_pairs
from edged.scene.candidates import Candidate, same_object, touching
from edged.scene.forecast import COLOUR_ODDS, Forecast
from edged.scene.timing import LONG_GAP_S, Moment
from edged.scene.track import TrackState, completed
from edged.scene.velocity_prior import VelocityPrior

MAX_TRACKS = 300  # Further objects are reported, but followed only when there is room.
MAX_OPTIONS = 8  # Detections that one track competes for.
SENIORITY = 3.0  # Log odds by which a confirmed track is preferred when a new one wants the same box.
# In standard deviations. A lost track's forecast is so wide that it would take any newcomer.
REACH, LOST_REACH = 3.5, 1.0
GOOD_FIT = 5.0  # Log odds that an unlikely forecast would hardly beat.
INFERRED_SHARE = 0.7  # Of a track's box, inside one region.


class Match(NamedTuple):
    """A candidate that a track could take, and the log odds of that."""

    fit: float
    candidate: int
    forecast: Forecast


class Tracker:
    """Matches each frame's candidates to the tracks, and starts tracks for the rest."""

    def __init__(self) -> None:
        self.tracks: list[TrackState] = []
        self._prior = VelocityPrior()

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
        self._watch_crowd([each.detection.box for each in candidates if each.listed], position_s)
        options = []
        for track in self.tracks:
            inferred = _shows(regions, track.latest.box, INFERRED_SHARE)
            forecasts = track.forecasts(position_s, self._prior)
            if not inferred:
                forecasts = [ahead for ahead in forecasts if _shows(regions, ahead.motion.box, 0.1)]
            row = _options(track, forecasts, candidates, boxes, position_s)
            if inferred and all(match.fit < GOOD_FIT for match in row.values()):
                forecasts += track.unlikely_forecasts(position_s)
                row = _options(track, forecasts, candidates, boxes, position_s)
            options.append(row)
        bonuses = [SENIORITY * (not track.confirmation and track.misses < 2) for track in self.tracks]
        pairs = best_pairs(
            [
                {index: match.fit + bonus for index, match in row.items()}
                for row, bonus in zip(options, bonuses, strict=True)
            ]
        )
        return {self.tracks[row]: options[row][index] for row, index in pairs.items()}

    def _watch_crowd(self, boxes: Sequence[Box], position_s: float) -> None:
        self._prior.crowd = None
        seen = [track for track in self.tracks if not track.misses]
        if boxes and not all(track.foreseen for track in seen):
            then_s = max(track.latest.moment.position_s for track in seen)
            if 0 < position_s - then_s <= LONG_GAP_S:
                before = [track.latest.box for track in seen if track.latest.moment.position_s == then_s]
                self._prior.find_crowd(before, boxes, position_s - then_s)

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
        if track.foreseen > 1:
            self._prior.learn(track.motion)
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
    track: TrackState,
    forecasts: Sequence[Forecast],
    candidates: Sequence[Candidate],
    boxes: Sequence[Box],
    position_s: float,
) -> dict[int, Match]:
    options: dict[int, Match] = {}
    for forecast in forecasts:
        x0, y0, x1, y1 = forecast.motion.reach(LOST_REACH if track.misses > 1 else REACH)
        for index in [i for i, b in enumerate(boxes) if b[0] < x1 and b[2] > x0 and b[1] < y1 and b[3] > y0]:
            best, fit = (
                options[index].fit if index in options else 0.0,
                forecast.fit(candidates[index], track.label),
            )
            if (
                fit + COLOUR_ODDS[1] > best
                and (fit := fit + track.likeness(candidates[index], position_s)) > best
            ):
                options[index] = Match(fit, index, forecast)
    if len(options) > MAX_OPTIONS:
        return dict(nlargest(MAX_OPTIONS, options.items(), key=lambda option: option[1].fit))
    return options


def _shows(regions: Sequence[Box], box: Box, share: float) -> bool:
    return WHOLE in regions or any(share_inside(box, region) >= share for region in regions)


def _repeats(found: Detection, taken: Sequence[Detection]) -> bool:
    return any(same_object(found, other) for other in touching(found.box, taken))

"""Which detection is which object."""

from collections.abc import Sequence
from heapq import nlargest

from edged.config.camera import TrackingConfig
from edged.core.geometry import Box, share_inside
from edged.core.prediction import Detection
from edged.scene.assignment import best_pairs
from edged.scene.candidates import Candidate, same_object, touching
from edged.scene.flow import Flow
from edged.scene.looks import LONG_GAP_S, Moment
from edged.scene.trail import Forecast, Trail

MAX_TRACKS = 300  # Further objects are reported, but followed only when there is room.
MAX_OPTIONS = 8  # Detections that one track competes for.
LOOKED_AT_SHARE = 0.7  # Of a track's box, inside one region.

Match = tuple[int, Forecast]  # The index of a candidate, and the forecast that it fits.


class Tracker:
    def __init__(self) -> None:
        self.trails: list[Trail] = []
        self._flow = Flow()

    def update(
        self, candidates: Sequence[Candidate], moment: Moment, regions: Sequence[Box]
    ) -> list[tuple[Detection, Trail | None]]:
        """Moves the trails on, and returns one detection for each object that reaches its threshold."""
        matches = self._match(candidates, moment.position_s)
        taken: list[Detection] = []
        reported: list[tuple[Detection, Trail | None]] = []
        # Of two boxes on one object, the one on the better established trail stands.
        for trail in sorted(self.trails, key=lambda trail: trail.trial is not None):
            if trail in matches:
                index, forecast = matches[trail]
                candidate = candidates[index]
                found = trail.completed(candidate, forecast)
                repeat = _repeats(found, taken)
                if not (repeat and trail.trial):
                    # Two known objects may well overlap for a while, but that is weak evidence of both.
                    trail.see(candidate._replace(strong=False) if repeat else candidate, forecast, moment)
                    taken.append(found)
                    if trail.foreseen > 1:
                        self._flow.learn(trail.motion)
                    if candidate.strong:
                        reported.append((found, trail))
                    continue
            if any(share_inside(trail.latest.box, region) >= LOOKED_AT_SHARE for region in regions):
                trail.miss(moment.position_s)
        matched = {index for index, _ in matches.values()}
        for index, candidate in enumerate(candidates):
            if candidate.strong and index not in matched and not _repeats(candidate.detection, taken):
                taken.append(candidate.detection)
                reported.append((candidate.detection, self._start(candidate, moment)))
        return reported

    def _match(self, candidates: Sequence[Candidate], position_s: float) -> dict[Trail, Match]:
        if not candidates:
            return {}
        boxes = [candidate.detection.box for candidate in candidates]
        self._guess_flow(boxes, position_s)
        options = [self._options(trail, candidates, boxes, position_s) for trail in self.trails]
        pairs = best_pairs([{index: fit for index, (fit, _) in row.items()} for row in options])
        return {self.trails[row]: (index, options[row][index][1]) for row, index in pairs.items()}

    def _guess_flow(self, boxes: Sequence[Box], position_s: float) -> None:
        if newcomers := [t for t in self.trails if t.trial and not (t.knows_velocity or t.misses)]:
            seconds = position_s - newcomers[-1].latest.moment.position_s
            if 0 < seconds <= LONG_GAP_S:
                self._flow.guess([trail.latest.box for trail in newcomers], boxes, seconds)

    def _options(
        self, trail: Trail, candidates: Sequence[Candidate], boxes: Sequence[Box], position_s: float
    ) -> dict[int, tuple[float, Forecast]]:
        options: dict[int, tuple[float, Forecast]] = {}
        for forecast in trail.forecasts(position_s, self._flow):
            x0, y0, x1, y1 = forecast.reach
            for index in [
                i for i, b in enumerate(boxes) if b[0] < x1 and b[2] > x0 and b[1] < y1 and b[3] > y0
            ]:
                fit = trail.fit(candidates[index], forecast)
                if fit > (options[index][0] if index in options else 0.0):
                    options[index] = fit, forecast
        if len(options) > MAX_OPTIONS:
            return dict(nlargest(MAX_OPTIONS, options.items(), key=lambda option: option[1][0]))
        return options

    def _start(self, candidate: Candidate, moment: Moment) -> Trail | None:
        if len(self.trails) >= MAX_TRACKS:
            return None
        self.trails.append(Trail(candidate, moment))
        return self.trails[-1]

    def remove_ended(self, tracking: TrackingConfig) -> list[Trail]:
        ended = [trail for trail in self.trails if trail.is_over(tracking)]
        for trail in ended:
            self.trails.remove(trail)
        return ended


def _repeats(found: Detection, taken: Sequence[Detection]) -> bool:
    return any(same_object(found, other) for other in touching(found.box, taken))

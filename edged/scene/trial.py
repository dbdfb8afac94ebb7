"""The evidence that a new track must gather before it is announced."""

from edged.scene.candidates import Candidate
from edged.scene.looks import PATIENCE_S, Sighting, has_lasted

MAX_SIGHTINGS = 64  # Past this, every other one is dropped.


class Trial:
    def __init__(self, first: Sighting, label: str) -> None:
        self._age_s = 0.0
        self._begin(first, label)

    def _begin(self, first: Sighting, label: str) -> None:
        self.sightings = [first]  # Zones and lines are told of these on confirmation.
        self._votes = {label: first.score}
        self._seen_s = self._missed_s = 0.0
        self._strong = 1
        self._convincing = False

    @property
    def label(self) -> str:
        return max(self._votes, key=self._votes.__getitem__)

    def see(self, sighting: Sighting, candidate: Candidate, seconds: float, foreseen: bool) -> None:
        self._age_s += seconds
        label = candidate.detection.label
        if len(self.sightings) == MAX_SIGHTINGS:
            del self.sightings[1::2]
        self.sightings.append(sighting)
        self._votes[label] = self._votes.get(label, 0.0) + sighting.score
        self._seen_s += seconds
        self._strong += candidate.strong
        # Any two stray boxes make a straight path, so a box must also have come where it was expected.
        self._convincing = foreseen and candidate.strong and not candidate.cropped

    def miss(self, seconds: float) -> None:
        self._age_s += seconds
        self._missed_s += seconds
        self._convincing = False

    def is_passed(self, confirm_s: float) -> bool:
        return not confirm_s or (self._convincing and has_lasted(self._seen_s, confirm_s))

    def is_urgent(self, confirm_s: float) -> bool:
        return self._age_s < confirm_s + PATIENCE_S

"""The evidence that a new track must gather before it is announced."""

from edged.scene.candidates import Candidate
from edged.scene.looks import PATIENCE_S, Sighting, has_lasted

MAX_SIGHTINGS = 64  # Past this, every other one is dropped.


class Trial:
    def __init__(self, first: Sighting, label: str) -> None:
        self.sightings = [first]  # Zones and lines are told of these on confirmation.
        self._votes = {label: first.score}
        self._age_s = self._seen_s = 0.0
        self._strong = 1
        self._foreseen = self._cropped = False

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
        self._foreseen, self._cropped = foreseen, candidate.cropped

    def miss(self, seconds: float) -> None:
        self._age_s += seconds

    def is_passed(self, confirm_s: float) -> bool:
        # Any two stray boxes make a straight path, so a box must also have come where it was expected.
        convincing = self._strong > 1 and self._foreseen and not self._cropped
        return not confirm_s or (convincing and has_lasted(self._seen_s, confirm_s))

    def is_urgent(self, confirm_s: float) -> bool:
        return self._age_s < confirm_s + PATIENCE_S

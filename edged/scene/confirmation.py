"""The evidence that a new track must gather before it is announced."""

from collections import deque

from edged.scene.appearance import Activity
from edged.scene.candidates import SURE_SCORE, Candidate
from edged.scene.parking import TRAVELLED, shift
from edged.scene.timing import PATIENCE_S, Sighting, has_lasted

MAX_SIGHTINGS = 64  # Past this, every other one is dropped.
RECENT_FRAMES = 8  # Inferred frames.
STRONG_SHARE = 0.5  # Of the recent frames, in which it must reach its threshold.
# A low score that neither moves nor has arrived may be a branch. It must hold for longer, and more steadily.
DOUBTFUL_S, DOUBTFUL_SHARE = 1.4, 0.85
MOVING_STEPS = 2  # In a row, each where expected and where the picture moves. Then one strong score will do.
SETTLED_STEPS = 3  # In a row, each still and where nothing was before. Then two strong scores will do.


class Confirmation:
    """The sightings of a track that is not yet announced."""

    def __init__(self, first: Sighting, label: str, strong: bool) -> None:
        self.sightings = [first]  # Zones and lines are told of these on confirmation.
        self._on_course = False  # The latest was where it was expected.
        self.strong_frames = int(strong)
        self._votes = {label: first.score}
        self._strong = deque([strong], maxlen=RECENT_FRAMES)
        self._moving_steps = self._settled_steps = 0
        self._age_s = self._seen_s = 0.0

    @property
    def label(self) -> str:
        """The label with the most score so far."""
        return max(self._votes, key=self._votes.__getitem__)

    def see(self, sighting: Sighting, candidate: Candidate, seconds: float, on_course: bool) -> None:
        """Takes a sighting that came `seconds` after the frame before."""
        if len(self.sightings) == MAX_SIGHTINGS:
            del self.sightings[1::2]
        self.sightings.append(sighting)
        self._on_course = on_course
        if candidate.listed:
            label = candidate.detection.label
            self._votes[label] = self._votes.get(label, 0.0) + sighting.score
        self._strong.append(candidate.strong and candidate.distinct)
        self.strong_frames += self._strong[-1]
        self._settled_steps = self._settled_steps + 1 if candidate.activity is Activity.ARRIVED else 0
        moves = on_course and candidate.distinct and candidate.activity is Activity.MOVING
        self._moving_steps = self._moving_steps + 1 if moves else 0
        self._age_s += seconds
        self._seen_s += seconds

    def miss(self, seconds: float) -> None:
        """Takes a frame without the object."""
        self._strong.append(False)
        self._age_s += seconds

    def is_passed(self, confirm_s: float, has_travelled: bool) -> bool:
        """Whether to announce the track now."""
        if not confirm_s:
            return self._strong[-1]
        # Any two stray boxes make a straight path, so a box must also have come where it was expected.
        if not self._on_course or not has_lasted(self._seen_s, confirm_s):
            return False
        recent = self.sightings[-RECENT_FRAMES:]
        travels = shift(recent[0].box, recent[-1].box) > TRAVELLED
        if travels and self.strong_frames and self._moving_steps >= MOVING_STEPS:
            return True
        if self._settled_steps >= SETTLED_STEPS and sum(self._strong) > 1:
            return True
        scores = sorted(sighting.score for sighting in recent)
        if has_travelled or scores[len(scores) // 2] >= SURE_SCORE:
            return self._is_strong_in(STRONG_SHARE)
        return self._is_strong_in(DOUBTFUL_SHARE) and has_lasted(self._seen_s, DOUBTFUL_S)

    def is_urgent(self, confirm_s: float) -> bool:
        """Whether it is still new enough to be worth inferring every frame for."""
        return self._age_s < confirm_s + PATIENCE_S

    def _is_strong_in(self, share: float) -> bool:
        return self._strong[-1] and sum(self._strong) >= max(2, share * len(self._strong))

"""A track's kind: a second model's answers on its best frames, voted into one."""

import math
from collections import defaultdict
from collections.abc import Sequence

from edged.core.geometry import WHOLE, Box, area, centre, moved_into
from edged.core.prediction import ClassScore, Detection

MAX_INFERENCES = 8  # For one track, however long it stays.
FIRST_WAIT_S = 0.2  # Between two inferences. It doubles with each, so that they spread over the visit.
BETTER_VIEW = 1.2  # Once the kind has settled, only a view this much better is worth another vote.
CUT_OFF_WEIGHT = 0.25  # Of a view in which the object touches the frame's edge.
LEAST_SCORE, LEAST_LEAD = 0.25, 1.5  # What the winner needs: a mean score, and a ratio to the runner-up.
SURE_SCORE = 0.8  # One whole view with this score needs no second.
MARGIN = 0.1  # Around the box, of its sides.
_NOTHING = ("background", "none", "unknown")  # The class that some models give when they know no better.
_EDGE = 0.005


class KindVote:
    """The votes for one track. Each is weighted by how well its frame showed the object."""

    def __init__(self) -> None:
        self.kind: ClassScore | None = None
        self.asked_s = -math.inf
        self._asked = self._answered = 0
        self._best_view = self._weight = 0.0
        self._scores: dict[tuple[str, int], float] = defaultdict(float)

    def wants(self, found: Detection, position_s: float) -> bool:
        """Whether this view of the object is worth an inference."""
        if self._asked >= MAX_INFERENCES:
            return False
        waited_s, is_better = position_s - self.asked_s, view_quality(found) > BETTER_VIEW * self._best_view
        if is_better:
            return waited_s >= FIRST_WAIT_S * self._asked
        return self.kind is None and waited_s >= FIRST_WAIT_S * 2**self._asked

    def ask(self, found: Detection, position_s: float) -> None:
        """Notes that this view is being classified."""
        self._asked, self.asked_s = self._asked + 1, position_s
        self._best_view = max(self._best_view, view_quality(found))

    def answer(self, found: Detection, classes: Sequence[ClassScore]) -> bool:
        """Adds one view's scores. True if the kind has settled or changed."""
        weight = view_quality(found)
        self._answered, self._weight = self._answered + 1, self._weight + weight
        for each in classes:
            if each.label.strip("_").lower() not in _NOTHING:
                self._scores[each.label, each.class_id] += weight * each.score
        is_sure = bool(classes) and classes[0].score >= SURE_SCORE and not is_cut_off(found.box)
        return (self._answered > 1 or is_sure) and self.conclude()

    def conclude(self) -> bool:
        """Takes the winner of the votes so far, if there is a clear one. True if that is news."""
        leaders = sorted(self._scores.items(), key=lambda entry: -entry[1])
        if not leaders or not self._weight:
            return False
        (winner, total), runner_up = leaders[0], leaders[1][1] if len(leaders) > 1 else 0.0
        if total / self._weight < LEAST_SCORE or total < LEAST_LEAD * runner_up:
            return False
        before, self.kind = self.kind, ClassScore(*winner, total / self._weight)
        return before is None or before.label != self.kind.label


def view_quality(found: Detection) -> float:
    """How well a frame shows an object: sure, large and whole is best."""
    return found.score * math.sqrt(area(found.box)) * (CUT_OFF_WEIGHT if is_cut_off(found.box) else 1)


def crop_around(box: Box, frame_size: tuple[int, int], input_size: tuple[int, int]) -> Box:
    """The box with a margin, widened to the model's proportions as far as the frame allows."""
    aspect = (input_size[0] / frame_size[0]) / (input_size[1] / frame_size[1])
    height = (1 + 2 * MARGIN) * max(box[3] - box[1], (box[2] - box[0]) / aspect)
    (x, y), half_width, half_height = centre(box), height * aspect / 2, height / 2
    return moved_into((x - half_width, y - half_height, x + half_width, y + half_height), WHOLE)


def is_cut_off(box: Box) -> bool:
    """Whether a box touches the edge of the frame."""
    return min(box[0], box[1], 1 - box[2], 1 - box[3]) < _EDGE

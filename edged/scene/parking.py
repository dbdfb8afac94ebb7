"""Whether an object stays in one place, and what that place looks like while it does."""

from collections.abc import Sequence

from edged.core.geometry import Box, iou, share_inside
from edged.scene.appearance import Appearance, Template
from edged.scene.candidates import SURE_SCORE, Candidate
from edged.scene.timing import Sighting

PARK_S = 10.0  # Surely seen in one place for this long, an object is parked.
FOUND_PARK_S = 3.0  # The same for one that the first picture already showed.
# With no picture to check its place against, only a steady box is parked. Someone who stands sways more.
STEADY = 0.03  # In box sizes, from frame to frame.
SWAY_SMOOTHING = 0.1
PARKED_GONE_S = 15.0
AWAY = 0.2  # In box sizes. A box that has shifted further is not in its place,
AWAY_S = 1.0  # and after this long the object has a new one.
TRAVELLED = 0.5  # In box sizes: more than a detector's jitter.
WHOLE_IOU = 0.7
PART_SHARE = 0.8  # Of a box, inside the place.
HIDDEN_SHARE = 0.6  # Of the place, behind another box.
NEIGHBOUR_IOU = 0.5  # A box that overlaps an earlier one this much is of the same thing.


class Parking:
    """One track's place: where it has stayed, and since when."""

    def __init__(self, first: Sighting, has_picture: bool) -> None:
        self._has_picture = has_picture
        self.place = self._origin = self._latest = first.box
        self.has_travelled = False
        self.park_s = PARK_S
        self._since_s, self._sway, self._settled = first.moment.position_s, 3 * STEADY, False
        self._away_s: float | None = None
        self._template: Template | None = None
        self._neighbours: Sequence[Candidate] = ()

    @property
    def is_parked(self) -> bool:
        """Whether it has stayed for long, and was in its place when last seen."""
        return self._settled and self._away_s is None

    def has_moved_since(self, position_s: float) -> bool:
        """Whether it has been on the move at any time since then."""
        return self.has_travelled and (self._away_s is not None or self._since_s >= position_s)

    def holds(self, box: Box, sure: bool) -> bool:
        """Whether a box is the object in its place, or the part of it that is not hidden."""
        return shift(self.place, box) < AWAY or (not sure and share_inside(box, self.place) > PART_SHARE)

    def is_filled_by(self, box: Box) -> bool:
        """Whether a box is the whole object in its place."""
        return iou(box, self.place) >= WHOLE_IOU

    def has_part(self, box: Box) -> bool:
        """Whether a box lies in the place and leaves much of it out."""
        return share_inside(box, self.place) > PART_SHARE and not self.is_filled_by(box)

    def see(self, sighting: Sighting, sure: bool) -> None:
        """Takes a sighting, which is sure if it reaches its threshold."""
        now_s, box = sighting.moment.position_s, sighting.box
        self.has_travelled = self.has_travelled or shift(self._origin, box) > TRAVELLED
        shifted, self._latest = shift(self._latest, box), box
        if self.holds(box, sure):
            self._away_s = None
            if sure:
                self.stay(now_s, shifted)
        elif self._away_s is None:
            self._away_s = now_s
        elif now_s - self._away_s >= AWAY_S:
            self.place, self._since_s, self._settled, self.park_s = box, now_s, False, PARK_S
            self._away_s = self._template = None

    def stay(self, position_s: float, shifted: float = 0.0) -> None:
        """Takes a frame in which the object is surely where it was."""
        self._sway += SWAY_SMOOTHING * (shifted - self._sway)
        steady = self._has_picture or self._sway < STEADY
        self._settled |= steady and position_s - self._since_s >= self.park_s

    def remember(self, appearance: Appearance | None, neighbours: Sequence[Candidate]) -> None:
        """Notes what the place looks like, and the boxes around it, while the object is surely there."""
        self._template = appearance.template(self.place) if appearance else None
        self._neighbours = neighbours

    def forget(self) -> None:
        """Drops what the place looks like, so that only the detector can keep the object there."""
        self._template = None

    def looks_the_same(self, appearance: Appearance | None) -> bool:
        """Whether the picture still shows the object, whatever the detector says."""
        return bool(appearance and self._template and self._template.matches(appearance.thumbnail))

    def is_hidden(self, appearance: Appearance | None, candidates: Sequence[Candidate]) -> bool:
        """Whether the place is too dark or bright to see, or behind something that has come since."""
        if appearance and self._template and appearance.is_blind_to(self._template):
            return True
        sure = [
            each.detection.box for each in candidates if each.strong or each.detection.score >= SURE_SCORE
        ]
        return any(
            all(iou(box, old.detection.box) < NEIGHBOUR_IOU for old in self._neighbours)
            for box in sure
            if share_inside(self.place, box) > HIDDEN_SHARE
        )


def shift(a: Box, b: Box) -> float:
    """How far a box has moved, in its own sizes. One edge alone moves when a part is hidden, so two must."""
    across = min(abs(b[0] - a[0]), abs(b[2] - a[2])) / max(a[2] - a[0], b[2] - b[0])
    down = min(abs(b[1] - a[1]), abs(b[3] - a[3])) / max(a[3] - a[1], b[3] - b[1])
    return max(across, down)

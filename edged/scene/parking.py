"""Objects that stay in one place: those that are parked, and those that were there from the start."""

from collections.abc import Sequence
from math import inf

import cv2
import numpy as np

from edged.core.frame import Pixels, cells_in
from edged.core.geometry import Box, Mask, iou, share_inside
from edged.scene.appearance import Appearance, Template
from edged.scene.candidates import SURE_SCORE, Candidate
from edged.scene.timing import Sighting

PARK_S = 10.0  # Surely seen in one place for this long, an object is parked.
FOUND_PARK_S = 3.0  # The same for one that the first picture already showed.
PARKED_GONE_S = 15.0
AWAY = 0.2  # In box sizes. A box that has shifted further is not in its place,
AWAY_S = 1.0  # and after this long the object has a new one.
TRAVELLED = 0.5  # In box sizes: more than a detector's jitter.
WHOLE_IOU = 0.7
PART_SHARE = 0.8  # Of a box, inside the place.
HIDDEN_SHARE = 0.6  # Of the place, behind another box.
NEIGHBOUR_IOU = 0.5  # A box that overlaps an earlier one this much is of the same thing.
FIRST_FRAMES_S = 0.5  # A detector may miss what is there in a frame or two.
TRUSTED_S = 60.0  # Later, a car in the same place as in the first frame may have gone and come back.


class Parking:
    """One track's place: where it has stayed, and since when."""

    def __init__(self, first: Sighting) -> None:
        self.place = self._origin = first.box
        self.has_travelled = False
        self.park_s = PARK_S
        self._since_s, self._settled = first.moment.position_s, False
        self._away_s: float | None = None
        self._template: Template | None = None
        self._neighbours: Sequence[Candidate] = ()

    @property
    def is_parked(self) -> bool:
        """Whether it has stayed for long, and was in its place when last seen."""
        return self._settled and self._away_s is None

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
        if self.holds(box, sure):
            self._away_s = None
            if sure:
                self.stay(now_s)
        elif self._away_s is None:
            self._away_s = now_s
        elif now_s - self._away_s >= AWAY_S:
            self.place, self._since_s, self._settled, self.park_s = box, now_s, False, PARK_S
            self._away_s = self._template = None

    def stay(self, position_s: float) -> None:
        """Takes a frame in which the object is surely where it was."""
        self._settled |= position_s - self._since_s >= self.park_s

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


class EarlierFrame:
    """A frame's thumbnail, which tells what was already there."""

    def __init__(self, position_s: float, thumbnail: Pixels | None) -> None:
        self._position_s = position_s
        self._thumbnail = None if thumbnail is None else thumbnail.copy()

    def vacate(self, box: Box, thumbnail: Pixels) -> None:
        """Updates the box that an object has left from this thumbnail, so the next there is an arrival."""
        if self._thumbnail is not None and self._thumbnail.shape == thumbnail.shape:
            cells_in(self._thumbnail, box)[:] = cells_in(thumbnail, box)


class FirstFrame(EarlierFrame):
    """The first frame after a start or an interruption."""

    def showed(self, sightings: Sequence[Sighting], appearance: Appearance | None) -> bool:
        """Whether the object of these sightings stands still, and stood there then."""
        first, last = sightings[0], sightings[-1]
        if not _may_have_stood(sightings, self._position_s):
            return False
        if first.moment.position_s - self._position_s <= FIRST_FRAMES_S:
            return True
        then = self._thumbnail
        return bool(appearance and then is not None and appearance.template(last.box).matches(then))


class BeforeEdit(EarlierFrame):
    """The last frame that was inferred before an edit of what is detected. The areas of `mask` are blank.

    The first frame after the edit would not do, since someone may be coming in just then.
    """

    def __init__(self, thumbnail: Pixels, mask: Mask, arriving: Sequence[Sighting]) -> None:
        """`arriving` has the first sighting of each object that had come, but was not yet announced."""
        super().__init__(inf, thumbnail)  # Its time is that of the first frame after the edit.
        self._mask, self._arriving = mask, arriving

    def fill_masked(self, position_s: float, thumbnail: Pixels) -> None:
        """Fills the blank areas from the first frame after the edit. Later frames change nothing."""
        then = self._thumbnail
        if self._position_s == inf and then is not None and then.shape == thumbnail.shape:
            self._position_s = position_s
            blank = np.zeros_like(then)
            for polygon in self._mask:
                cv2.fillPoly(blank, [np.multiply(polygon, then.shape[::-1]).astype(np.int32)], (1,))
            np.copyto(then, thumbnail, where=cv2.dilate(blank, np.ones((3, 3), np.uint8)) > 0)

    def showed(self, sightings: Sequence[Sighting], appearance: Appearance | None) -> bool:
        """Whether the object of these sightings stands still, and stood there then."""
        if sightings[0] in self._arriving or not _may_have_stood(sightings, self._position_s):
            return False
        then = self._thumbnail
        return bool(appearance and then is not None and appearance.is_unchanged(sightings[-1].box, then))


def _may_have_stood(sightings: Sequence[Sighting], since_s: float) -> bool:
    """Whether an object stands still, and was first seen soon enough to have stood there since then."""
    first, last = sightings[0], sightings[-1]
    return shift(first.box, last.box) < AWAY and first.moment.position_s - since_s <= TRUSTED_S


def shift(a: Box, b: Box) -> float:
    """How far a box has moved, in its own sizes. One edge alone moves when a part is hidden, so two must."""
    across = min(abs(b[0] - a[0]), abs(b[2] - a[2])) / max(a[2] - a[0], b[2] - b[0])
    down = min(abs(b[1] - a[1]), abs(b[3] - a[3])) / max(a[3] - a[1], b[3] - b[1])
    return max(across, down)

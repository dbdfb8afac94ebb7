"""Notices that a camera's view has become dark, blurred, covered or frozen, or has moved."""

import zlib
from collections import Counter, deque
from math import inf

import numpy as np

from edged.core.frame import Frame, cells_in
from edged.core.geometry import Box
from edged.core.view import ReferenceView, View, ViewStatus
from edged.imaging.landmarks import BLACK, Landmarks, alignment, hidden_cells, landmarks

SAMPLE_EVERY_S = 2.0
# The view changes when this many of the last samples differ from it, so a passing lorry changes nothing.
WINDOW, QUORUM = 20, 16
MAX_VOTES = 6  # A slow camera's frame stands for the samples since its last one, but never decides alone.
FIRST_SAMPLES = 4  # They make the reference, and are not judged.
MEMORY_SAMPLES = 1800  # The reference follows shadows, weather and furniture within about an hour.
LASTING_S = (
    60.0  # A cover or a repeated frame gets votes only after this long: a lorry may wait at the lights.
)

LEAST_LIT = 0.2  # Of the picture.
DIM = 64  # Of 255. Below this, lost detail is put down to the night.
PLAIN = 0.12  # A picture with less sharpness than this shows nothing to remember.
BLURRED = 0.35  # Of the usual sharpness.
TOLERANCE = 0.03  # Of the picture's side: how far a camera may sway.
LEAST_MATCH = 0.2  # A scene that usually matches itself less than this has too little that stands still.
FIRM_MATCH = 0.5  # Below this, it has so few landmarks that a van can hide them all.
UNRECOGNISED = 0.4  # Of the usual match.
COVERED, UNCOVERED = 0.68, 0.5  # Of the picture: a cover begins at the one and ends at the other.
MOST_DARK_COVER = 0.85  # With more hidden, it is as likely a room with its light off and a small window.
LEAST_HIDDEN_EDGES = 0.3  # Of the usual ones. A flat patch that never had them is a wall or the sky.
SAME_LIGHT = 0.15  # Of the brightness.
LEAST_DETAIL = 0.005  # Of the picture. Less shows nothing, whatever a model finds in it.
DETAIL_KEPT = 0.6  # Of the detail at a sighting, to which the object itself added.

PROBLEMS: dict[View, str] = {
    "blurred": "its view is blurred or covered; clean the lens and check the focus",
    "moved": "its view has moved; turn the camera back, or check its zones and lines and run: "
    "edged accept-view",
    "covered": "most of its view is covered; clean the lens or clear what is before it, or if that is to "
    "stay, run: edged accept-view",
    "frozen": "it keeps sending the same picture; restart the camera, or whatever passes its pictures on",
}


class ViewCheck:
    """Compares a frame every 2 s of stream time with the view that it has learnt.

    Other threads may read `status` and `learnt`, which are replaced and never changed.
    """

    def __init__(self, reference: ReferenceView | None = None, view: View = "ok") -> None:
        self._reference, self.status = reference, ViewStatus(view)
        self._votes: deque[ViewStatus] = deque(maxlen=WINDOW)
        self._slot = -1
        self._run = ViewStatus()  # What the latest samples in a row have shown.
        self._last_right: Landmarks | None = None
        self._checksum: int | None = None
        self._changed_s = 0.0  # The position of the last frame that was no repeat.
        self._sighting_s = -inf
        self._enough_detail = inf  # For the model to see by in the dark.

    @property
    def problem(self) -> str | None:
        """What is wrong and what to do. Darkness is no problem, since nights are dark."""
        return PROBLEMS.get(self.status.view)

    @property
    def learnt(self) -> ReferenceView | None:
        """The reference, once it has enough samples to judge by."""
        reference = self._reference
        return reference if reference and reference.samples >= FIRST_SAMPLES else None

    @property
    def doubted_since_s(self) -> float:
        """The earliest position to which a change of the view may yet be dated."""
        votes = [vote.position_s for vote in (*self._votes, self._run) if vote.view != self.status.view]
        return min([*votes, inf if self._checksum is None else self._changed_s])

    def lets_classify(self, frame: Frame, box: Box) -> bool:
        """Whether a classifier's answer for a box can be believed. It is sure of itself even in the dark.

        This does not wait for the view to change. A display that lights its own box counts as a sighting.
        """
        is_bright = np.mean(frame.picture.planes[0][::16, ::16] > DIM + BLACK) > 0.5
        if self.status.view == "ok" and is_bright and not frame.picture.mask:
            return True  # Most pictures are plainly lit, which is quick to see.
        seen, usual = landmarks(frame.picture), self.learnt
        lost_detail = usual is not None and seen.sharpness < BLURRED * usual.sharpness
        if seen.share(seen.lit) < LEAST_LIT or (seen.brightness < DIM and lost_detail):
            if np.mean(cells_in(seen.gray, box) > DIM) < LEAST_LIT:
                return False
            self.saw_objects(frame.position_s)
        return self.status.view == "ok"

    def observe(self, frame: Frame) -> None:
        """Takes each frame, whether or not it is inferred, and samples those that are due."""
        self._note_repeat(frame)
        slot = int(frame.position_s / SAMPLE_EVERY_S)
        if slot == self._slot:
            return
        votes, self._slot = min(max(1, slot - self._slot), MAX_VOTES), slot
        self._votes.extend([self._vote(landmarks(frame.picture), frame.position_s)] * votes)
        others = [vote for vote in self._votes if vote.view != self.status.view]
        if len(others) >= QUORUM:
            view = Counter(vote.view for vote in others).most_common(1)[0][0]
            began_s = next(vote.position_s for vote in others if vote.view == view)
            self.status = ViewStatus(view, max(began_s, self.status.position_s))

    def saw_objects(self, position_s: float) -> None:
        """Notes that the model was sure of an object in the frame at this position."""
        self._sighting_s = position_s

    def accept(self) -> None:
        """Forgets the reference, so that the present view is learnt as the right one."""
        self._reference = None
        if self.problem and self.status.view != "frozen":
            self.status = ViewStatus("ok", max(0, self._slot) * SAMPLE_EVERY_S)
        self._votes.clear()

    def _note_repeat(self, frame: Frame) -> None:
        """A sensor's noise makes every frame differ. In video, the encoder may have dropped it."""
        checksum = zlib.crc32(frame.picture.planes[0][::4].tobytes()) if frame.stands_alone else None
        if checksum is None or checksum != self._checksum:
            self._checksum, self._changed_s = checksum, frame.position_s

    def _vote(self, seen: Landmarks, now_s: float) -> ViewStatus:
        """The view that a sample speaks for, and since when the samples have shown it."""
        # A black or white picture may well have no noise.
        is_repeat = now_s - self._changed_s >= SAMPLE_EVERY_S and seen.sharpness >= PLAIN
        if is_repeat and (now_s - self._changed_s >= LASTING_S or self.status.view == "frozen"):
            return ViewStatus("frozen", self._changed_s)
        view = self._judge(seen)
        if view != self._run.view:
            self._run = ViewStatus(view, now_s)
        if view == "covered" and now_s - self._run.position_s < LASTING_S:
            return self.status
        if view == "dark" and self._model_sees(seen):
            return ViewStatus("ok", now_s)
        return self._run if view == "covered" else ViewStatus(view, now_s)

    def _model_sees(self, seen: Landmarks) -> bool:
        """Whether a dark sample has about as much detail as one in which the model has found something."""
        sighting_s, self._sighting_s = self._sighting_s, -inf
        if sighting_s >= self._run.position_s and seen.detail >= LEAST_DETAIL:
            self._enough_detail = min(self._enough_detail, DETAIL_KEPT * seen.detail)
            self._votes = deque((vote for vote in self._votes if vote.view != "dark"), WINDOW)
            if self.status.view == "dark":
                self.status = ViewStatus("ok", sighting_s)
        return seen.detail >= self._enough_detail

    def _judge(self, seen: Landmarks) -> View:
        """What one sample shows. One that is right is learnt from."""
        if (learnt := self.learnt) and (cover := self._cover(seen, learnt)):
            return cover
        if seen.share(seen.lit) < LEAST_LIT:
            return "dark"
        if (usual := self._reference) is None:
            if seen.sharpness < PLAIN:
                return "dark" if seen.brightness < DIM else "ok"
            self._reference = ReferenceView(seen.edges, seen.sharpness, 0.0, 1)
            return "ok"
        in_place, elsewhere = alignment(seen, usual.edges, TOLERANCE)
        view = _compare(seen, usual, in_place, elsewhere) if self.learnt else "ok"
        if view == "ok":
            self._reference, self._last_right = _blended(usual, seen, in_place), seen
        return view

    def _cover(self, seen: Landmarks, usual: ReferenceView) -> View | None:
        """`covered` if most of a sample is hidden, or `dark` if it may be the night that hides it."""
        hidden = hidden_cells(seen, usual.edges)
        if self.status.view == "covered":  # It stays so through the night, when the rest is hidden too.
            return "covered" if seen.share(hidden) > UNCOVERED else None
        had_edges = abs(usual.edges[hidden]).sum() > LEAST_HIDDEN_EDGES * abs(usual.edges).sum()
        if not (had_edges and seen.share(hidden) >= COVERED and seen.detail >= LEAST_DETAIL):
            return None  # With no detail left at all, it is blurred or dark.
        if seen.gray[hidden].mean() >= DIM or self._run.view == "covered":
            return "covered"
        # Unlike a night with one lamp, dark paint comes at once and leaves the rest as it was.
        before = self._last_right
        if (
            before is None
            or seen.share(hidden) > MOST_DARK_COVER
            or (before.gray - seen.gray)[hidden].mean() < BLACK
        ):
            return None
        rest = seen.shown & ~hidden
        change = np.median(abs(seen.gray - before.gray)[rest]) / (before.gray[rest].mean() + 1)
        return "covered" if change < SAME_LIGHT else "dark"


def _compare(seen: Landmarks, usual: ReferenceView, in_place: float, elsewhere: float) -> View:
    """Judges a lit sample, given how well its edges match the reference in place and when shifted."""
    recognised = UNRECOGNISED * usual.match
    has_landmarks = usual.match >= LEAST_MATCH
    if seen.sharpness < BLURRED * usual.sharpness:
        return "dark" if seen.brightness < DIM else "blurred"
    if has_landmarks and elsewhere >= recognised and _stands_out(elsewhere, in_place):
        return "moved"
    if has_landmarks and in_place < recognised:
        if seen.brightness < DIM:
            return "dark"
        if usual.match >= FIRM_MATCH and not _stands_out(in_place, elsewhere):
            return "moved"
    return "ok"


def _stands_out(match: float, other: float) -> bool:
    """Whether one correlation is clearly the better. Fences and tiles match at many shifts."""
    return match > 1.2 * other + 0.03


def _blended(usual: ReferenceView, seen: Landmarks, match: float) -> ReferenceView:
    share = 1 / min(usual.samples + 1, MEMORY_SAMPLES)
    match_share = 1 / min(usual.samples, MEMORY_SAMPLES)  # The first sample had nothing to match.
    return ReferenceView(
        usual.edges + share * (seen.edges - usual.edges),
        usual.sharpness + share * (seen.sharpness - usual.sharpness),
        usual.match + match_share * (match - usual.match),
        usual.samples + 1,
    )

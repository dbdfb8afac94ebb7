"""Whether a frame is worth an inference.

There is one rule: the more has changed, and the less that is explained, the sooner the next inference is due.
A change is explained by the track that it lies on, or by what that part of the picture usually does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from edged.config.camera import CameraConfig
from edged.core.events import Track
from edged.core.frame import DecodeMode, Frame, Pixels
from edged.core.geometry import WHOLE, Box, area, widened
from edged.core.prediction import Task
from edged.imaging.motion import Change, Motion, thumbnail
from edged.pipeline.crops import CropPlanner, put_off
from edged.pipeline.track_doubt import MARGIN, TrackDoubt
from edged.pipeline.zoom import SMALL_AREA, Zoom

LOOK_AGAIN_S = 9.0  # At the whole frame, however still it is.
IDLE_AFTER_S = 1.5  # Waking costs a second decode, so a short lull is not worth it.
SPECK_SHARE = 0.001  # Of the frame.
RECHECK_S = 0.55  # A track in doubt is looked for this often, even if the picture stays the same.
RESTLESS_DOUBT = 0.01  # The share of the frame that has changed as usual, times the seconds that it can wait.
LEAST_RESTLESS_WAIT_S = 1.0


@dataclass(frozen=True, eq=False)
class InferencePlan:
    """Which regions of a frame to infer."""

    position_s: float
    regions: tuple[Box, ...]
    thumbnail: Pixels | None = None
    put_off: tuple[Box, ...] = ()  # Small changes that no crop covers. They stay changes until one does.
    has_restless: bool = False  # The usual changes of restless areas had their turn at the crops.


class Gate:
    """Skips the frames that show nothing new, and plans the inference of the others."""

    def __init__(self, config: CameraConfig, task: Task) -> None:
        self._config, self._task = config, task
        self._motion, self._doubt, self._crops = Motion(config.ignore), TrackDoubt(), CropPlanner()
        self._looked_s = self._looked_at_whole_s = self._stirred_s = self._woken_s = -inf
        self._looked_at_restless_s = -inf
        self._considered_s, self._considered_index = 0.0, 0
        self._is_behind = False  # The last inference outlasted the next frame that was due.
        self.decode_mode = DecodeMode.FULL
        self.unchanged_s = -inf  # The position of the latest frame that was skipped as showing nothing new.

    def consider(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        undecided: bool,
        input_size: tuple[int, int] | None,
        due_s: float = inf,
    ) -> InferencePlan | None:
        """The plan for a frame, or None to skip it. From `due_s` on, none is skipped.

        A plan counts only once it is accepted, so it may be dropped for one at a newer frame.
        """
        now_s, config = frame.position_s, self._config
        if now_s <= self._looked_s:
            return None
        zoom = self._zoom_for(frame, input_size)
        if not config.motion and not zoom:
            return InferencePlan(now_s, (WHOLE,))

        next_s, waited_s = self._expect_next(frame), now_s - self._looked_s
        small = thumbnail(frame.picture)
        if (changes := self._changes(small, now_s, tracks)) is None:  # There is nothing to compare with.
            changes, wait_s = [], 0.0
            self.look_again()
        else:
            wait_s = self._wait_s(changes, tracks, undecided, now_s)
        if wait_s <= (LOOK_AGAIN_S if config.eco else RECHECK_S):
            self._stir(now_s, changes)
        self.decode_mode = self._decode_mode(now_s)
        if self.decode_mode is DecodeMode.FULL and frame.decode_mode is DecodeMode.KEYFRAMES:
            return None  # The source is about to hand over the frames that led up to this one.

        overdue = not config.motion or now_s >= due_s or next_s - self._looked_at_whole_s > LOOK_AGAIN_S
        if not overdue and waited_s < wait_s:
            self.unchanged_s = now_s
            return None
        if not zoom:
            return InferencePlan(now_s, (WHOLE,), small)
        has_restless = now_s - self._looked_at_restless_s >= _restless_wait_s(changes)
        changes = [change for change in changes if has_restless or not change.usual]
        if self._is_behind and any(area(change.box) > SMALL_AREA for change in changes):
            return InferencePlan(now_s, (WHOLE,), small)  # A crop as well would halve the rate.
        regions = self._crops.regions(zoom, changes, tracks, now_s, overdue)
        return InferencePlan(now_s, regions, small, put_off(changes, regions), has_restless)

    def accept(self, look: InferencePlan) -> None:
        """Notes that a plan is being inferred. Later frames are compared with its frame."""
        self._looked_s = look.position_s
        if WHOLE in look.regions:
            self._looked_at_whole_s = look.position_s
        if look.has_restless:
            self._looked_at_restless_s = look.position_s
        self._crops.accept(look.regions, look.position_s)
        if look.thumbnail is not None:
            self._motion.accept(look.thumbnail, look.regions, look.put_off)

    def look_again(self) -> None:
        """Has the whole of the next frame inferred, whether it has changed or not."""
        self._looked_at_whole_s = -inf

    def _expect_next(self, frame: Frame) -> float:
        """The position of the next frame, if it takes as long to come as this one did."""
        now_s, fps = frame.position_s, self._config.fps
        if self._considered_s == self._looked_s and fps:
            self._is_behind = frame.index - self._considered_index > 1 and now_s - self._looked_s > 1.5 / fps
        interval_s = now_s - self._considered_s
        self._considered_s, self._considered_index = now_s, frame.index
        return now_s + interval_s

    def _changes(self, small: Pixels, now_s: float, tracks: Sequence[Track]) -> list[Change] | None:
        """Only a model that finds objects can tell that a restless area holds none."""
        if self._task not in ("detect", "pose") or not self._config.motion:
            return self._motion.changes(small)
        occupied = [widened(track.box, MARGIN) for track in _confirmed(tracks)]
        return self._motion.changes(small, now_s, occupied)

    def _wait_s(
        self, changes: Sequence[Change], tracks: Sequence[Track], undecided: bool, now_s: float
    ) -> float:
        """How long after the last inference the next one is due."""
        known = _confirmed(tracks) if self._task == "detect" else []  # A pose changes inside its box.
        track_wait_s = self._doubt.wait_s([change for change in changes if not change.usual], known, now_s)
        new = [track.box for track in tracks if track.number is None and track.undecided]
        if (undecided and not tracks) or not all(map(self._motion.is_restless, new)):
            return 0.0  # A new label or track is settled at once, unless it may well be a branch.
        return min(
            track_wait_s,
            _restless_wait_s(changes),
            RECHECK_S / max(1, len(tracks)) if undecided else inf,  # Several may take turns in the crops.
        )

    def _zoom_for(self, frame: Frame, input_size: tuple[int, int] | None) -> Zoom | None:
        if not (input_size and self._config.zoom and self._task == "detect"):
            return None
        zoom = Zoom(frame.picture.size, input_size)
        return zoom if zoom.helps else None

    def _stir(self, now_s: float, changes: Sequence[Change]) -> None:
        """Wakes the decoder. A lone speck is only inferred, since cheap decoding itself makes such flaws."""
        is_speck = not self._config.eco and 0 < sum(change.share for change in changes) < SPECK_SHARE
        if not is_speck or now_s - self._stirred_s < IDLE_AFTER_S:
            self._woken_s = now_s
        self._stirred_s = now_s

    def _decode_mode(self, now_s: float) -> DecodeMode:
        if not self._config.motion or now_s - self._woken_s < IDLE_AFTER_S:
            return DecodeMode.FULL
        return DecodeMode.KEYFRAMES if self._config.eco else DecodeMode.CHEAP


def _confirmed(tracks: Sequence[Track]) -> list[Track]:
    return [track for track in tracks if track.number is not None]


def _restless_wait_s(changes: Sequence[Change]) -> float:
    """How long the usual changes of restless areas can wait, since something may be hidden among them."""
    share = sum(change.share for change in changes if change.usual)
    return max(LEAST_RESTLESS_WAIT_S, RESTLESS_DOUBT / share) if share else inf

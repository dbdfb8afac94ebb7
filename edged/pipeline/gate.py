"""Whether a frame is worth an inference.

There is one rule: the more has changed, and the less that is explained, the sooner the next inference is due.
A change is explained by the track that it lies on, or by what that part of the picture usually does.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf

from edged.config.camera import CameraConfig
from edged.core.events import Track
from edged.core.frame import DecodeMode, Frame, Pixels
from edged.core.geometry import WHOLE, Box, area, corners, widened
from edged.core.prediction import Task
from edged.imaging.motion import SMALL_CELL, Change, Motion, thumbnail
from edged.pipeline.zoom import SMALL_AREA, CropPlanner, Zoom, is_covered, uncovered_changes
from edged.scene.scene import Scene

MAX_INTERVAL_S = 9.0  # Between two inferences of the whole frame, however still it is.
IDLE_AFTER_S = 1.5  # Waking costs a second decode, so a short lull is not worth it.
SPECK_SHARE = 0.001  # Of the frame.
RECHECK_S = 0.55  # A track in doubt is looked for this often, even if the picture stays the same.
BACKGROUND_MOTION_BUDGET = 0.01  # Area × seconds: leaves over 1% of the frame are inferred once a second.
LEAST_RESTLESS_WAIT_S = 1.0
MARGIN = 0.25  # Of its box's sides: how far around it a track explains a change.
# Doubt is the share of a box that has changed, times the seconds since the last inference.
MAX_DOUBT = 0.2
LIVELY_S = 4.0  # The time constant of a track's liveliness, the share of frames in which it changes.
LEAST_LIVELY = 0.25


@dataclass(frozen=True, eq=False)
class InferencePlan:
    """Which regions of a frame to infer."""

    position_s: float
    regions: tuple[Box, ...]
    thumbnail: Pixels | None = None
    deferred: tuple[Box, ...] = ()  # Small changes that no crop covers. They stay changes until one does.
    has_restless: bool = False  # The usual changes of restless areas were given crops too.

    @property
    def gated(self) -> bool:
        """Whether the gate had anything to decide. If not, the next frame need not wait for this one."""
        return self.thumbnail is not None


class Gate:
    """Skips the frames that show nothing new, and plans the inference of the others."""

    def __init__(self, config: CameraConfig, task: Task) -> None:
        if config.on_command:
            config = config.model_copy(update={"motion": False, "zoom": False, "eco": False})
        self._config, self._task = config, task
        self._motion = Motion((*config.ignore, *config.mask, *map(corners, _outside(config.region or WHOLE))))
        self._on_tracks, self._crops = ChangesOnTracks(), CropPlanner()
        self._inferred_s = self._whole_s = self._restless_s = -inf  # When each was last inferred.
        self._changed_s = self._woken_s = -inf
        self._considered_s, self._considered_index = 0.0, 0
        self._is_behind = False  # The last inference outlasted the next frame that was due.
        self.decode_mode = DecodeMode.FULL

    def consider(
        self, frame: Frame, scene: Scene, input_size: tuple[int, int] | None
    ) -> InferencePlan | None:
        """The plan for a frame, which has no regions if it shows nothing new. None passes it over unseen.

        A plan counts only once it is accepted, so it may be dropped for one at a newer frame.
        """
        now_s, config, tracks = frame.position_s, self._config, scene.tracks
        if now_s <= self._inferred_s:
            return None
        zoom = self._zoom_for(frame, input_size)
        if not config.motion and not zoom:
            return InferencePlan(now_s, (WHOLE,))

        next_s, waited_s = self._expect_next(frame), now_s - self._inferred_s
        small = thumbnail(frame.picture)
        self._motion.has_small_cells = max(frame.picture.size) // max(small.shape) <= SMALL_CELL
        if (changes := self._changes(small, now_s, tracks)) is None:  # There is nothing to compare with.
            changes, wait_s = [], 0.0
            self.look_again()
        else:
            wait_s = self._wait_s(changes, tracks, scene.undecided, now_s)
        if wait_s <= (MAX_INTERVAL_S if config.eco else RECHECK_S):
            self._wake_decoder(now_s, changes)
        self.decode_mode = self._decode_mode(now_s)
        if self.decode_mode is DecodeMode.FULL and frame.decode_mode is DecodeMode.KEYFRAMES:
            return None  # The source is about to hand over the frames that led up to this one.

        overdue = not config.motion or now_s >= scene.due_s or next_s - self._whole_s > MAX_INTERVAL_S
        if not overdue and waited_s < wait_s:
            return InferencePlan(now_s, ())
        if not zoom:
            return InferencePlan(now_s, (WHOLE,), small)
        has_restless = now_s - self._restless_s >= _restless_wait_s(changes)
        changes = [change for change in changes if has_restless or not change.usual]
        if self._is_behind and any(area(change.box) > SMALL_AREA for change in changes):
            return InferencePlan(now_s, (WHOLE,), small)  # A crop as well would halve the rate.
        regions = self._crops.regions(zoom, changes, tracks, now_s, overdue)
        return InferencePlan(now_s, regions, small, uncovered_changes(changes, regions), has_restless)

    def accept(self, plan: InferencePlan) -> None:
        """Notes that a plan is being inferred. Later frames are compared with its frame."""
        self._inferred_s = plan.position_s
        if WHOLE in plan.regions:
            self._whole_s = plan.position_s
        if plan.has_restless:
            self._restless_s = plan.position_s
        self._crops.accept(plan.regions, plan.position_s)
        if plan.thumbnail is not None:
            self._motion.accept(plan.thumbnail, plan.regions, plan.deferred)

    def calm_cells(self) -> Pixels | None:
        """A mask of the thumbnail's cells in which any change is worth a look."""
        return self._motion.calm_cells()

    def look_again(self) -> None:
        """Has the whole of the next frame inferred, whether it has changed or not."""
        self._whole_s = -inf

    def _expect_next(self, frame: Frame) -> float:
        """The position of the next frame, if it takes as long to come as this one did."""
        now_s, fps = frame.position_s, self._config.fps
        if self._considered_s == self._inferred_s and fps:
            self._is_behind = (
                frame.index - self._considered_index > 1 and now_s - self._inferred_s > 1.5 / fps
            )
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
        track_wait_s = self._on_tracks.wait_s(
            [change for change in changes if not change.usual], known, now_s
        )
        new = [track.box for track in tracks if track.number is None and track.undecided]
        if (undecided and not tracks) or not all(map(self._motion.is_restless, new)):
            return 0.0  # A new label or track is decided at once, unless it may well be a branch.
        return min(
            track_wait_s,
            _restless_wait_s(changes),
            RECHECK_S / max(1, len(tracks)) if undecided else inf,  # Several may take turns in the crops.
        )

    def _zoom_for(self, frame: Frame, input_size: tuple[int, int] | None) -> Zoom | None:
        if not (input_size and self._config.zoom and self._task == "detect"):
            return None
        (width, height), (x0, y0, x1, y1) = frame.picture.size, self._config.region or WHOLE
        seen = max(1, round((x1 - x0) * width)), max(1, round((y1 - y0) * height))
        return Zoom((width, height), input_size) if Zoom(seen, input_size).helps else None

    def _wake_decoder(self, now_s: float, changes: Sequence[Change]) -> None:
        """A lone speck is only inferred, since cheap decoding itself makes such flaws."""
        is_speck = not self._config.eco and 0 < sum(change.share for change in changes) < SPECK_SHARE
        if not is_speck or now_s - self._changed_s < IDLE_AFTER_S:
            self._woken_s = now_s
        self._changed_s = now_s

    def _decode_mode(self, now_s: float) -> DecodeMode:
        if not self._config.motion or now_s - self._woken_s < IDLE_AFTER_S:
            return DecodeMode.FULL
        return DecodeMode.KEYFRAMES if self._config.eco else DecodeMode.CHEAP


class ChangesOnTracks:
    """Lays each change on a track. A track explains it only if it is decided, and has lately kept changing.

    So someone who fidgets can wait, and someone who walks in front of a parked bus cannot.
    """

    def __init__(self) -> None:
        self._liveliness: dict[int | None, float] = {}  # By the track's number.
        self._position_s = 0.0

    def wait_s(self, changes: Sequence[Change], tracks: Sequence[Track], position_s: float) -> float:
        """Takes each frame's changes, and says how long after the last inference the next one is due."""
        shares = _shares(changes, tracks)
        before = {track.number: self._liveliness.get(track.number, 1.0) for track in tracks}
        kept, self._position_s = exp(min(0.0, self._position_s - position_s) / LIVELY_S), position_s
        self._liveliness = {t.number: kept * before[t.number] + (1 - kept) * (t in shares) for t in tracks}
        wait_s = inf
        for track, share in shares.items():
            if track is None or track.undecided or before[track.number] < LEAST_LIVELY:
                return 0.0
            # A plain coat changes few cells however fast it goes, so its speed counts as well.
            doubt = max(share / area(track.box), track.speed)
            wait_s = min(wait_s, MAX_DOUBT / doubt)
        return wait_s


def _shares(changes: Sequence[Change], tracks: Sequence[Track]) -> dict[Track | None, float]:
    """The share of the frame that has changed on each track, and on none. The smallest track comes first."""
    shares: defaultdict[Track | None, float] = defaultdict(float)
    by_size = sorted(tracks, key=lambda track: area(track.box))
    for change in changes:
        owners = (track for track in by_size if is_covered(change.box, [widened(track.box, MARGIN)]))
        shares[next(owners, None)] += change.share
    return shares


def _outside(region: Box) -> list[Box]:
    """The rest of the frame."""
    x0, y0, x1, y1 = region
    sides = [(0.0, 0.0, 1.0, y0), (0.0, y1, 1.0, 1.0), (0.0, 0.0, x0, 1.0), (x1, 0.0, 1.0, 1.0)]
    return [side for side in sides if area(side)]


def _confirmed(tracks: Sequence[Track]) -> list[Track]:
    return [track for track in tracks if track.number is not None]


def _restless_wait_s(changes: Sequence[Change]) -> float:
    """How long the usual changes of restless areas can wait, since something may be hidden among them."""
    share = sum(change.share for change in changes if change.usual)
    return max(LEAST_RESTLESS_WAIT_S, BACKGROUND_MOTION_BUDGET / share) if share else inf

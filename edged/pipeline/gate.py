"""Whether a frame is worth an inference, and on which regions."""

from collections.abc import Sequence
from dataclasses import dataclass

from edged.config.camera import CameraConfig
from edged.core.events import Track
from edged.core.frame import Effort, Frame, Pixels
from edged.core.geometry import WHOLE, Box, area, share_inside
from edged.core.prediction import Task
from edged.imaging.motion import Change, Motion, thumbnail
from edged.pipeline.zoom import SMALL_AREA, Zoom, is_covered
from edged.sources.decoder import MAX_GROUP_S

LOOK_AGAIN_S = 9.0  # At the whole frame, however still it is.
IDLE_AFTER_S = 3.0  # Waking costs a second decode, so a short lull is not worth it.
# A confirmed object that changes only in part, and stays where it is, is fidgeting.
FIDGET_INTERVAL_S = 1.0
FIDGET_SHARE = 0.25  # Of its box.
FIDGET_MARGIN = 0.15  # Of its box's sides.
# A small change may be the edge of something large, which only the whole frame shows.
WHOLE_INTERVAL_S = 1.0

_NEVER = float("-inf")


@dataclass(frozen=True, eq=False)
class Look:
    position_s: float
    regions: tuple[Box, ...]
    thumbnail: Pixels | None = None


class Gate:
    def __init__(self, config: CameraConfig, task: Task) -> None:
        self._config, self._task = config, task
        self._motion = Motion(config.ignore)
        self._looked_s = self._looked_at_whole_s = self._stirred_s = _NEVER
        self._turn = 0
        self.effort = Effort.FULL

    def consider(
        self, frame: Frame, tracks: Sequence[Track], undecided: bool, input_size: tuple[int, int] | None
    ) -> Look | None:
        """A look counts only once it is accepted, so it may be dropped for one at a newer frame."""
        now_s, config = frame.position_s, self._config
        if now_s <= self._looked_s:
            return None
        zoom = Zoom(frame.picture.size, input_size) if input_size and self._zooms else None
        if not config.motion and not (zoom and zoom.helps):
            return Look(now_s, (WHOLE,))

        small = thumbnail(frame.picture)
        changes = self._motion.changes(small)
        if changes is None or changes or undecided:
            self._stirred_s = now_s
        self.effort = self._effort(now_s)
        if self.effort is Effort.FULL and frame.effort is not Effort.FULL:
            return None  # The source is about to decode this stretch again, properly.

        overdue = changes is None or not config.motion or self._is_overdue(frame)
        if not (overdue or undecided or self._has_news(changes or [], tracks, now_s)):
            return None
        regions = self._zoomed(zoom, changes or [], tracks, now_s, overdue) if zoom else (WHOLE,)
        return Look(now_s, regions, small)

    def accept(self, look: Look) -> None:
        self._looked_s, self._turn = look.position_s, self._turn + 1
        if WHOLE in look.regions:
            self._looked_at_whole_s = look.position_s
        if look.thumbnail is not None:
            self._motion.accept(look.thumbnail, look.regions)

    def look_again(self) -> None:
        self._looked_at_whole_s = _NEVER

    @property
    def _zooms(self) -> bool:
        return self._config.zoom and self._task == "detect"

    def _effort(self, now_s: float) -> Effort:
        if not self._config.motion or now_s - self._stirred_s < IDLE_AFTER_S:
            return Effort.FULL
        return Effort.KEYFRAMES if self._config.eco else Effort.CHEAP

    def _is_overdue(self, frame: Frame) -> bool:
        until_next_s = MAX_GROUP_S if frame.effort is Effort.KEYFRAMES else 1 / (self._config.fps or 30)
        return frame.position_s + until_next_s - self._looked_at_whole_s > LOOK_AGAIN_S

    def _has_news(self, changes: Sequence[Change], tracks: Sequence[Track], now_s: float) -> bool:
        if self._task != "detect" or now_s - self._looked_s >= FIDGET_INTERVAL_S:
            return bool(changes)
        stirred = dict.fromkeys((track.box for track in tracks if track.number is not None), 0.0)
        for change in changes:
            owner = next((box for box in stirred if is_covered(change.box, [_widened(box)])), None)
            if owner is None:
                return True
            stirred[owner] += change.share
        return any(share > FIDGET_SHARE * area(box) for box, share in stirred.items())

    def _zoomed(
        self, zoom: Zoom, changes: Sequence[Change], tracks: Sequence[Track], now_s: float, whole: bool
    ) -> tuple[Box, ...]:
        large = [_widened(track.box) for track in tracks if area(track.box) > SMALL_AREA]
        moved = [
            change.box for change in changes if not any(share_inside(change.box, box) > 0.5 for box in large)
        ]
        unsettled = [track.box for track in tracks if track.undecided]
        known = [_widened(track.box) for track in tracks]
        unexplained = any(not any(share_inside(box, near) for near in known) for box in moved)
        whole |= len(moved) < len(changes)
        whole |= unexplained and now_s - self._looked_at_whole_s >= WHOLE_INTERVAL_S
        # A crop must hold all of an object that moves, and the whole frame alone would miss a small one.
        touched = [track.box for track in tracks if any(share_inside(box, track.box) for box in moved)]
        wanted = [*self._in_turn(unsettled), *self._in_turn([*touched, *moved])]
        regions = zoom.regions(wanted, whole)
        if WHOLE in regions:
            regions = zoom.regions([*wanted, *self._in_turn([track.box for track in tracks])], whole=True)
        return regions or (WHOLE,)

    def _in_turn(self, boxes: list[Box]) -> list[Box]:
        """Another one comes first each time, since there may be more than the crops can cover."""
        first = self._turn % len(boxes) if boxes else 0
        return boxes[first:] + boxes[:first]


def _widened(box: Box) -> Box:
    x0, y0, x1, y1 = box
    dx, dy = FIDGET_MARGIN * (x1 - x0), FIDGET_MARGIN * (y1 - y0)
    return x0 - dx, y0 - dy, x1 + dx, y1 + dy

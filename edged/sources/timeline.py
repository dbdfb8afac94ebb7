"""A stream's own clock, mended: it starts at 0, keeps real time, and runs on through jumps and outages."""

from collections import deque
from dataclasses import dataclass, replace
from statistics import median

from edged.core.frame import Frame

MAX_DRIFT = 0.03  # A clock that is nearer than this to real time is left as it is.
WINDOW_S = 2.0
_LEAST_WINDOWS, _MOST_WINDOWS = 5, 31
_MAX_SCALE = 10  # Anything further off, either way, is a jump.
_LEAST_IDLE_SHARE = 0.2  # A busier reader may be falling behind, which looks just like a slow clock.

MAX_REORDERED = 16  # H.264 and H.265 show no frame later than this many after it was sent.
MAX_LIVE_JUMP_S = 2.0
MAX_FILE_JUMP_S = 30.0
_LEAST_STEP_S = 0.001


class CameraClock:
    """Turns the timestamps of a camera whose clock runs fast or slow into real seconds.

    Of each window of time it takes the packet that was delayed least, and compares it with that of the
    window before. The median of those ratios is not moved by a stall, a burst or a jump.
    """

    def __init__(self) -> None:
        self.scale = 1.0  # Real seconds for each of the camera's.
        self._offset_s = 0.0
        self._ratios: deque[float] = deque(maxlen=_MOST_WINDOWS)
        self._window_start: float | None = None
        self._idle_s = 0.0
        self._promptest: tuple[float, float] | None = None  # The stamp and the arrival, in this window.
        self._previous: tuple[float, float] | None = None

    def correct(self, stamp_s: float, arrival: float, waited_s: float) -> float:
        """The stamp in real seconds. `waited_s` is how long the reader was idle before this packet came."""
        if self._window_start is None:
            self._window_start = arrival
        elif (span_s := arrival - self._window_start) >= WINDOW_S:
            self._end_window(kept_up=self._idle_s >= _LEAST_IDLE_SHARE * span_s)
            self._rescale(stamp_s)
            self._window_start = arrival
        self._idle_s += waited_s
        if not self._promptest or arrival - stamp_s < self._promptest[1] - self._promptest[0]:
            self._promptest = stamp_s, arrival
        return stamp_s * self.scale + self._offset_s

    def _end_window(self, kept_up: bool) -> None:
        sample = self._promptest if kept_up else None
        if sample and self._previous:
            stamped_s, real_s = sample[0] - self._previous[0], sample[1] - self._previous[1]
            if real_s / _MAX_SCALE < stamped_s < real_s * _MAX_SCALE:
                self._ratios.append(real_s / stamped_s)
        self._previous, self._promptest, self._idle_s = sample, None, 0.0

    def _rescale(self, stamp_s: float) -> None:
        if len(self._ratios) >= _LEAST_WINDOWS:
            ratio = median(self._ratios)
            scale = ratio if abs(ratio - 1) > MAX_DRIFT else 1.0
            self._offset_s += stamp_s * (self.scale - scale)  # So that this stamp stays where it is.
            self.scale = scale


@dataclass
class Timeline:
    """Gives each packet of a camera a position in seconds, across all its connections."""

    count: int = 0  # Of packets.
    newest_s: float = 0.0
    _offset_s: float | None = None
    _last_stamp_s: float | None = None
    _last_arrival: float | None = None
    _behind: int = 0  # Packets in a row that came before the newest.
    _first: tuple[int, float] | None = None  # The index and position of the first frame.

    def restart(self) -> None:
        """Starts a new connection, whose timestamps have nothing to do with those so far."""
        self._offset_s = None

    def place(
        self, stamp_s: float | None, arrival: float | None, interval_s: float, keyframe: bool = False
    ) -> float:
        """The position of a packet. `arrival` is None for a file, which keeps its own time."""
        if arrival is None or self._last_arrival is None:
            elapsed_s, leeway_s = interval_s, MAX_FILE_JUMP_S
        else:
            elapsed_s, leeway_s = max(arrival - self._last_arrival, _LEAST_STEP_S), MAX_LIVE_JUMP_S
        position_s = self.newest_s + elapsed_s if self.count else 0.0
        if stamp_s is not None:
            most_s = elapsed_s + leeway_s
            if self._offset_s is not None and self._follows(stamp_s, self._offset_s, most_s, keyframe):
                position_s = stamp_s + self._offset_s
            else:
                self._offset_s = position_s - stamp_s
        self._behind = self._behind + 1 if position_s < self.newest_s else 0
        self.newest_s = max(self.newest_s, position_s)
        self._last_stamp_s, self._last_arrival = stamp_s, arrival
        self.count += 1
        return position_s

    def from_first(self, frame: Frame) -> Frame:
        """Renumbers a frame from the first one, since a stream may start with packets that give none."""
        index, position_s = self._first = self._first or (frame.index, frame.position_s)
        if not index and not position_s:
            return frame
        return replace(frame, index=frame.index - index, position_s=frame.position_s - position_s)

    def _follows(self, stamp_s: float, offset_s: float, most_s: float, keyframe: bool) -> bool:
        step_s = stamp_s + offset_s - self.newest_s
        if stamp_s == self._last_stamp_s or abs(step_s) > most_s:
            return False
        return step_s > 0 or (step_s < 0 and not keyframe and self._behind < MAX_REORDERED)  # A B-frame.


class Pace:
    """Thins a stream to at most `fps` frames a second of its own time. None keeps them all."""

    _JITTER = 0.1  # Of an interval. A frame that is just early must not halve the rate.

    def __init__(self, fps: float | None) -> None:
        self.fps = fps
        self._slot_s: float | None = None  # When the last frame was due.
        self._keyframe_s = 0.0

    def is_due(self, position_s: float) -> bool:
        """Whether a frame at this position is wanted."""
        if self.fps is None or self._slot_s is None:
            return True
        return (position_s - self._slot_s) * self.fps >= 1 - self._JITTER

    def take(self, position_s: float) -> None:
        """Records that the frame at this position was used."""
        if self.fps is None or self._slot_s is None or (position_s - self._slot_s) * self.fps >= 2:
            self._slot_s = position_s
        else:
            self._slot_s += 1 / self.fps

    def align(self, position_s: float) -> None:
        """Shifts the schedule so that a frame falls on this keyframe, without raising the rate.

        A shift delays the next frame, so keyframes that are close together would delay it for ever.
        """
        group_s, self._keyframe_s = position_s - self._keyframe_s, position_s
        if self.fps and group_s * self.fps >= 2:
            self._slot_s = position_s - self.is_due(position_s) / self.fps

    def restart(self) -> None:
        """Makes the next frame due, wherever it is."""
        self._slot_s = None

"""Coverage: a camera's account of every second, as watched or as not watched for one reason.

Nothing here looks for a fault. Time is watched only between two pieces of evidence that lie close enough
together, so whatever stops the frames on their way shows, even if nobody foresaw it.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf, sqrt
from statistics import median
from typing import Literal, NamedTuple, get_args

from edged.core.frame import DecodeMode, Frame
from edged.core.payloads import Json
from edged.core.view import ViewStatus
from edged.scene.timing import LONG_GAP_S
from edged.sources.decoder import MAX_GROUP_S

Reason = Literal[
    "offline", "paused", "closed", "model", "slow",
    "frozen", "dark", "blurred", "moved", "covered", "unseen", "unknown",
]  # fmt: skip
REASONS: tuple[Reason, ...] = get_args(Reason)

LEEWAY_S = 1.0  # Evidence may come this much later than twice the interval of the frames.
GRACE_S = 3.0  # After that, it may still be on its way for so long.
# Frames × seconds. A track is lost when its speed times the square of the gap between sightings is more.
MAX_DRIFT = 0.065
# Some boxes are always matched wrongly, so such sightings count only as this share of the recent ones.
TOO_FAST_SHARE, RECENT_S = 0.35, 5.0
RECOVERY_S = 10.0  # How long a slow camera must keep up. Longer than between two inferences of a still scene.
LASTING_S, MEMORY_S = 15.0, 600.0  # So much lost time is a problem. Earlier losses fade at the second rate.
# So much in short gaps of the stream, fading likewise, is a problem too. The feed tells of a longer one.
BREAKING_OFF_S, SHORT_GAP_S = 120.0, 10.0
LONGEST_NIGHT_S = 22 * 3600.0  # Short of the polar circles.
MAX_STRETCHES = 1000  # Of a second or so each.
UNSEEN = (
    "things keep crossing its lines that its model does not see; teach it what they look like "
    "in the live page's Teach view, or with `edged teach data.yaml`"
)


@dataclass(frozen=True)
class CoverageStatus:
    """Why a camera is not watching, or None if it is, and the position in its stream at which that began."""

    reason: Reason | None = "offline"
    position_s: float = 0.0

    @property
    def payload(self) -> Json:
        """The message on the camera's `coverage` topic."""
        return {"watching": not self.reason, "reason": self.reason, "position_s": round(self.position_s, 3)}


class _Evidence(NamedTuple):
    """A frame that was inferred, or in which the gate found nothing new."""

    number: int
    position_s: float
    arrived: float
    is_eco: bool
    fps: float | None  # The gate's rate then, which a reload may change before the next frame.


class Coverage:
    """Judges the time between one examined frame and the next. It has no clock.

    Other threads may read `status` and `problem`, and one may call `take_watched`.
    """

    def __init__(self) -> None:
        self.status = CoverageStatus()
        self.is_silent = False  # Evidence is overdue.
        self.watched_s = self.dark_s = 0.0  # In all, and since the view was last lit.
        self._stretches: deque[tuple[float, float]] = deque(maxlen=MAX_STRETCHES)
        self._fps: float | None = None
        self._flow = CoverageStatus()  # What the evidence says, whatever the view.
        self._last = _Evidence(0, 0.0, 0.0, False, None)
        self._is_interrupted, self._is_owed = True, False
        self._expected_since: tuple[float, int] | None = None  # The clock, and the count of packets.
        self._packet_intervals: deque[float] = deque(maxlen=5)
        self._speeds: deque[tuple[float, float, bool]] = deque()  # With their position, and whether too fast.
        self._gap_s = self._lapsed_until_s = self._lost_s = self._counted_s = 0.0
        self._short_gaps_s = 0.0
        self._now = self._lapsed_at = 0.0  # The clock at the last `expect`, and when the reason was found.
        self._counted_at: float | None = None
        self._advice = ""

    @property
    def problem(self) -> str | None:
        """What to do about a lasting reason of which no other part tells."""
        reason = self.status.reason
        if reason == "dark" and self.dark_s > LONGEST_NIGHT_S:
            return "its view has been dark for longer than any night; check the lens and the lighting"
        if reason == "unseen":
            return UNSEEN
        if reason == "slow" and self._lost_s > LASTING_S:
            return f"it is too slow to watch: {self._advice}"
        is_stalled = reason == "unknown" or (reason == "slow" and self.is_silent)
        if is_stalled and self._now - self._lapsed_at > LASTING_S:
            return "its stream arrives, but few or no frames are examined; see the log, and restart edged"
        if self._short_gaps_s > BREAKING_OFF_S and self._last.position_s - self._lapsed_until_s < LASTING_S:
            return "its stream keeps breaking off; check the camera's connection, or use its smaller stream"
        return None

    def take_watched(self) -> list[tuple[float, float]]:
        """The stretches that were watched since the last call, on the clock by which frames arrive."""
        return [self._stretches.popleft() for _ in range(len(self._stretches))]

    def start_afresh(self, fps: float | None) -> None:
        """Takes the rate of a new gate, which has asked for nothing yet."""
        self._fps, self._is_owed = fps, False

    def started(self) -> None:
        """Notes that a frame is being inferred. Until it has been, no likeness to it is evidence."""
        self._is_owed = True

    def inferred(self, frame: Frame, speeds: Sequence[float], excuse: Reason) -> None:
        """Takes an inferred frame, and the speed of each thing that moves in it, in frames a second."""
        self._is_owed = False
        is_idle = frame.decode_mode is DecodeMode.KEYFRAMES  # Had anything moved, `eco` would have woken.
        self._examine(frame, () if is_idle else speeds, excuse, is_brief_enough=False)

    def skipped(self, frame: Frame, excuse: Reason, follows_objects: bool) -> None:
        """Takes a frame that needs no inference. Only an object can have come and gone in a short gap."""
        if not self._is_owed:
            self._examine(frame, (), excuse, is_brief_enough=not (follows_objects or self.is_silent))

    def conclude(self) -> None:
        """Ends a recovery early, since the stream stops. The time in which it has kept up was watched."""
        if (
            self._flow.reason == "slow"
            and not self.is_silent
            and self._last.position_s > self._lapsed_until_s
        ):
            self._flow = CoverageStatus(None, self._lapsed_until_s)

    def interrupt(self, reason: Reason) -> None:
        """Notes that no evidence is to be expected for now."""
        self._lapse(reason, self._last.position_s)
        self._is_interrupted, self.is_silent, self._expected_since = True, False, None

    def expect(self, now: float, packets: int, excuse: Reason) -> None:
        """Notices that evidence is overdue. `packets` counts all that the source has sent."""
        since, packets_then = self._expected_since = self._expected_since or (now, packets)
        self._now, silent_s = now, now - since
        if silent_s > self._allowed_s(self._last) + GRACE_S:
            reason = "offline" if self._is_starved(packets - packets_then, silent_s) else excuse
            is_glimpse = (self._flow.reason, reason) == ("unknown", "slow")  # Of a frame about to be lost.
            self._lapse("unknown" if is_glimpse else reason, self._last.position_s)
            self.is_silent = True

    def account(self, view: ViewStatus, doubted_since_s: float, is_unseen: bool = False) -> None:
        """Brings `status` up to date. Time is not counted while the view check may yet take it back."""
        flow = self._flow
        reason = flow.reason or (None if view.view == "ok" else view.view)
        # What a model glimpses and loses looks like slowness too, but no faster board would mend that.
        if is_unseen and (not reason or (reason == "slow" and view.view == "ok" and not self.is_silent)):
            reason = "unseen"
        if reason != self.status.reason:
            since_s = flow.position_s if flow.reason else max(flow.position_s, view.position_s)
            if {reason, self.status.reason} in ({"unseen", None}, {"unseen", "slow"}):
                since_s = self._last.position_s
            self._count(since_s := max(since_s, self._counted_s))
            self.status, self._counted_s, self._counted_at = CoverageStatus(reason, since_s), since_s, None
        if (sure_s := min(self._last.position_s - 2 * self._gap_s, doubted_since_s)) >= self._counted_s + 1:
            self._count(sure_s)
            self.dark_s *= view.view == "dark"  # Not sooner, since a view is `ok` until it is judged.

    def _examine(self, frame: Frame, speeds: Sequence[float], excuse: Reason, is_brief_enough: bool) -> None:
        last, now_s = self._last, frame.position_s
        is_eco = frame.decode_mode is DecodeMode.KEYFRAMES
        self._last = _Evidence(frame.index, now_s, frame.arrived, is_eco, self._fps)
        was_silent, self.is_silent, self._expected_since = self.is_silent, False, None
        self._fade(max(0.0, now_s - last.position_s))
        if self._is_interrupted:
            self._flow, self._is_interrupted = CoverageStatus(None, now_s), False
            return
        if (gap_s := now_s - last.position_s) <= 0:  # `eco` has woken, and goes over the time again.
            return
        packets, self._gap_s = max(1, frame.index - last.number), gap_s
        self.dark_s += gap_s
        is_starved = self._is_starved(packets, gap_s)
        self._packet_intervals.append(gap_s / packets)
        is_late = gap_s > self._allowed_s(last, self._last) and not is_brief_enough
        has_failed = excuse != "slow" and not is_brief_enough
        if has_failed or (is_late and (was_silent or is_starved) and self._flow.reason != "slow"):
            reason = self._flow.reason if was_silent else "offline" if is_starved else excuse
            self._lapse_between(reason or excuse, last.position_s, now_s)
            self._short_gaps_s += min(gap_s, SHORT_GAP_S) if reason == "offline" else 0.0
        elif self._are_too_fast(speeds, now_s, gap_s) or is_late:
            is_burst = frame.arrived - last.arrived < gap_s / 2
            self._fall_behind(last.position_s if is_late else now_s - 2 * gap_s, now_s, is_burst)
        elif self._flow.reason != "slow" or is_brief_enough or now_s - self._lapsed_until_s >= RECOVERY_S:
            self._flow = CoverageStatus(None, self._lapsed_until_s) if self._flow.reason else self._flow

    def _fade(self, seconds: float) -> None:
        """Lets the time that was lost to gaps and to slowness decay."""
        kept = exp(-seconds / MEMORY_S)
        self._short_gaps_s *= kept
        if self._flow.reason != "slow":  # Or the problem would come and go while it is near its limit.
            self._lost_s = kept * min(self._lost_s, MEMORY_S)

    def _are_too_fast(self, speeds: Sequence[float], now_s: float, gap_s: float) -> bool:
        """Whether the things that move went too far between two frames to be followed.

        A newcomer has no speed yet, and so tells something only if the gap is too long for any.
        """
        sightings = [
            (now_s, speed, gap_s > _needed_s(speed)) for speed in speeds if speed or gap_s > LONG_GAP_S
        ]
        self._speeds += sightings
        while self._speeds and self._speeds[0][0] <= now_s - RECENT_S:
            self._speeds.popleft()
        if not any(too_fast for _, _, too_fast in sightings):
            return False
        return sum(too_fast for _, _, too_fast in self._speeds) > TOO_FAST_SHARE * len(self._speeds)

    def _fall_behind(self, since_s: float, now_s: float, is_burst: bool) -> None:
        """Notes frames that were missed. No faster board would have saved those that came in a burst."""
        if self._flow.reason != "slow" or self._lost_s <= LASTING_S:  # A problem keeps its words.
            self._advice = self._advise()
        lost_s = now_s - (max(self._lapsed_until_s, self._flow.position_s) if self._flow.reason else since_s)
        if is_burst:
            self._short_gaps_s += lost_s
        else:
            self._lost_s += lost_s
        self._lapse_between("slow", since_s, now_s)

    def _advise(self) -> str:
        """What the board manages, and what would fit."""
        gap_s, too_fast = self._gap_s, [speed for _, speed, too_fast in self._speeds if too_fast]
        needed_s = _needed_s(max(too_fast)) if too_fast else min(self._allowed_s(), gap_s / 1.5)
        figures = f"it examines a frame every {gap_s:.2g} s, and this scene needs one every {needed_s:.2g} s"
        if self._interval_s > needed_s:
            key = "fps" if self._fps and 1 / self._fps > needed_s else "the camera's own frame rate"
            return f"{figures}; raise {key} to {1 / needed_s + 0.5:.0f}"
        faster = f"a model that is {max(1.1, gap_s / needed_s):.1f} times as fast"
        return f"{figures}; use {faster}, a Coral, or fewer cameras on this board"

    def _lapse_between(self, reason: Reason, since_s: float, until_s: float) -> None:
        self._lapse(reason, since_s)
        self._lapsed_until_s = until_s

    def _lapse(self, reason: Reason, since_s: float) -> None:
        if reason != self._flow.reason:
            self._flow, self._lapsed_at = CoverageStatus(reason, max(since_s, 0.0)), self._now

    def _count(self, until_s: float) -> None:
        """Adds the time up to a position, if the camera was watching."""
        if self.status.reason or until_s <= self._counted_s:
            return
        zero = self._last.arrived - self._last.position_s
        since = zero + self._counted_s if self._counted_at is None else self._counted_at
        self.watched_s += until_s - self._counted_s
        self._counted_s, self._counted_at = until_s, max(since, zero + until_s)
        self._stretches.append((since, self._counted_at))

    @property
    def _packet_interval_s(self) -> float:
        return median(self._packet_intervals) if self._packet_intervals else 0.0

    @property
    def _interval_s(self) -> float:
        """Between two frames that the gate is given."""
        return max(1 / self._fps if self._fps else 0.0, self._packet_interval_s)

    def _allowed_s(self, *ends: _Evidence) -> float:
        """The longest gap that may lie next to these pieces of evidence, while nothing moves."""
        interval_s = max([self._interval_s, *(1 / end.fps for end in ends if end.fps)])
        return 2 * interval_s + LEEWAY_S + (MAX_GROUP_S if any(end.is_eco for end in ends) else 0.0)

    def _is_starved(self, packets: int, seconds: float) -> bool:
        """Whether under half of the source's usual packets came."""
        return packets * (self._packet_interval_s or (inf if packets > 1 else 0.0)) < seconds / 2


def _needed_s(speed: float) -> float:
    """The longest gap across which the tracker follows a thing of this speed."""
    return min(LONG_GAP_S, sqrt(MAX_DRIFT / speed)) if speed else LONG_GAP_S

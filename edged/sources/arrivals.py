"""Packets with their place in time, and the ways to keep in step with the clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from edged.sources.nal import is_intra
from edged.sources.stream import Packet, Stream
from edged.sources.timeline import CameraClock, Timeline

MAX_LAG_S = 3.0  # More than a backlog may hold up the stream.
MAX_BURST = 5  # Packets. The last of them waits for the decoding of the others.
DOZE_S = 0.5
GATE_S = 0.02  # A pause after an idle keyframe, or the gate and the reading would keep trading the GIL.
SYNC_EVERY_S = 4.0  # While dozing, how often a packet is waited for, to learn when packets really come.
_CATCH_UP_SPEED = 1.02  # Of segments. A little over real time, so that no delay lasts.
_SKIPPING_SHARE = 0.25  # Of the time that a frame took: ample to read past those that came meanwhile.


@dataclass(frozen=True, slots=True)
class Arrival:
    """A packet, with its place in the stream and the time at which it came."""

    packet: Packet
    index: int
    position_s: float
    time: float  # The wall clock.
    arrived: float  # The monotonic clock.
    is_intra: bool = False  # A keyframe that is a whole picture, unlike those of intra refresh.
    waited_s: float = 0.0  # How long the reader was idle before it came.
    is_late: bool = False  # It came while the reader dozed, so it is read in a burst with others.


def place(stream: Stream, timeline: Timeline, live: bool, clock: CameraClock | None) -> Iterator[Arrival]:
    """Gives each packet its position on the timeline. `clock` corrects the camera's timestamps first."""
    asked = time.monotonic()
    for packet in stream.packets:
        now, stamp_s, is_keyframe = time.monotonic(), stream.stamp_s(packet), packet.is_keyframe
        if clock and stamp_s is not None:
            stamp_s = clock.correct(stamp_s, now, now - asked)
        position_s = timeline.place(stamp_s, now if live else None, stream.interval_s, is_keyframe)
        intra = is_keyframe and is_intra(stream.codec, packet, stream.extradata)
        yield Arrival(packet, timeline.count - 1, position_s, time.time(), now, intra, now - asked)
        asked = time.monotonic()


def in_real_time(arrivals: Iterable[Arrival], interval_s: float, stop: threading.Event) -> Iterator[Arrival]:
    """Plays a file as a camera would send it."""
    zero = None  # When position 0 was due.
    for arrival in arrivals:
        due_s = _sent_s(arrival)
        if zero is None:  # A file that starts again first lets its last frame have its time.
            zero = arrival.arrived - due_s + (interval_s if arrival.index else 0)
        stop.wait(zero + due_s - time.monotonic())
        yield replace(arrival, time=time.time(), arrived=time.monotonic())


def evenly(arrivals: Iterable[Arrival], stop: threading.Event) -> Iterator[Arrival]:
    """Spreads out the frames of segments that come all at once, or only the last of each would be seen."""
    zero = None  # When position 0 was due.
    for arrival in arrivals:
        due_s = _sent_s(arrival) / _CATCH_UP_SPEED
        if zero is None:
            zero = arrival.arrived - due_s
        zero += max(0.0, min(arrival.arrived - zero - due_s, arrival.waited_s))  # A segment came late.
        stop.wait(zero + due_s - time.monotonic())
        yield replace(arrival, time=time.time(), arrived=time.monotonic())


def _sent_s(arrival: Arrival) -> float:
    """The position at which a camera would send it. By their own positions, B-frames would come in bursts."""
    packet = arrival.packet
    if packet.pts is None or packet.dts is None:
        return arrival.position_s
    return arrival.position_s - float((packet.pts - packet.dts) * packet.time_base)


def dozing(
    arrivals: Iterable[Arrival], is_idle: Callable[[], bool], is_needed: threading.Event
) -> Iterator[Arrival]:
    """Sleeps between reads while idle, so that the thread wakes twice a second and not for every packet.

    A packet that came meanwhile is dated by its position, counted from the last one that was waited for.
    """
    doze_s, asked = DOZE_S, time.monotonic()
    prompt: Arrival | None = None  # The last packet that was waited for.
    last_s, last_step_s, waits, dozed = 0.0, 0.0, 0, False
    for arrival in arrivals:
        step_s, last_s = arrival.position_s - last_s, arrival.position_s
        if dozed and step_s > 2.5 * last_step_s:
            doze_s /= 2  # Frames are missing, so a buffer on the way may be too small.
        if arrival.arrived - asked > step_s / 2:
            waits += 1  # Since the last doze, and not in a row, because packets may come in bunches.
            if waits > 1:  # One may have been for the CPU.
                prompt, dozed = arrival, False
        late_s = arrival.arrived - prompt.arrived - (arrival.position_s - prompt.position_s) if prompt else 0
        # With no timestamps, positions are the times of reading.
        may_doze = arrival.packet.pts is not None and late_s < step_s < doze_s / 2
        if dozed and late_s > 0:
            yield replace(arrival, time=arrival.time - late_s, arrived=arrival.arrived - late_s, is_late=True)
        else:
            yield arrival
        if may_doze and is_idle() and prompt and arrival.arrived - prompt.arrived < SYNC_EVERY_S:
            is_needed.wait(doze_s)
            dozed, waits = True, 0
        elif dozed and arrival.is_intra and late_s < doze_s and is_idle():
            is_needed.wait(GATE_S)
        last_step_s, asked = step_s, time.monotonic()


def in_bursts(arrivals: Iterable[Arrival], is_wanted: Callable[[float], bool]) -> Iterator[Arrival]:
    """Holds packets back until a frame is wanted. Decoded together, in warm caches, they cost less."""
    held: list[Arrival] = []
    newest_s, reordered = float("-inf"), False
    for arrival in arrivals:
        reordered |= arrival.position_s < newest_s
        newest_s = arrival.position_s
        if arrival.is_intra and not reordered:
            held.clear()  # Nobody wants these frames, and no later one builds on them.
        held.append(arrival)
        if len(held) == MAX_BURST or arrival.packet.is_keyframe or is_wanted(arrival.position_s):
            yield from held
            held.clear()
    yield from held


def keeping_up(arrivals: Iterable[Arrival], on_resume: Callable[[], None]) -> Iterator[Arrival]:
    """Drops packets up to a keyframe when decoding is slower than the camera, so lag cannot build."""
    lag_s, newest_s, dropping = 0.0, 0.0, False
    for arrival in arrivals:
        if arrival.position_s > newest_s:
            lag_s, newest_s = max(0.0, lag_s - (arrival.position_s - newest_s)), arrival.position_s
        if lag_s > MAX_LAG_S:
            dropping = True
        elif dropping and lag_s < MAX_LAG_S / 3 and arrival.packet.is_keyframe:
            dropping = False
            on_resume()
        if not dropping:
            started = time.monotonic()
            yield arrival
            lag_s += time.monotonic() - started


def newest_only(arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    """Skips the packets that queued up while the last one was decoded. For frames that stand alone."""
    stale_until = 0.0
    for arrival in arrivals:
        if arrival.arrived >= stale_until:
            yield arrival
            now = time.monotonic()
            stale_until = now + min(now - arrival.arrived, MAX_LAG_S) * _SKIPPING_SHARE

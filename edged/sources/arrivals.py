"""Packets with their place in time, and the ways to keep in step with the clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from edged.sources.stream import Packet, Stream
from edged.sources.timeline import Timeline

MAX_LAG_S = 3.0  # More than a backlog may hold up the stream.
MAX_BURST = 5  # Packets. The last of them waits for the decoding of the others.
_SKIPPING_SHARE = 0.25  # Of the time that a frame took: ample to read past those that came meanwhile.


@dataclass(frozen=True, slots=True)
class Arrival:
    packet: Packet
    index: int
    position_s: float
    time: float
    arrived: float


def place(stream: Stream, timeline: Timeline, live: bool) -> Iterator[Arrival]:
    for packet in stream.packets:
        now = time.monotonic()
        position_s = timeline.place(
            stream.stamp_s(packet), now if live else None, stream.interval_s, packet.is_keyframe
        )
        yield Arrival(packet, timeline.count - 1, position_s, time.time(), now)


def in_real_time(arrivals: Iterable[Arrival], interval_s: float, stop: threading.Event) -> Iterator[Arrival]:
    """Plays a file as a camera would send it."""
    zero = None  # When position 0 was due.
    for arrival in arrivals:
        packet, due_s = arrival.packet, arrival.position_s
        if packet.pts is not None and packet.dts is not None:  # Else B-frames would come in bursts.
            due_s -= float((packet.pts - packet.dts) * packet.time_base)
        if zero is None:  # A file that starts again first lets its last frame have its time.
            zero = arrival.arrived - due_s + (interval_s if arrival.index else 0)
        stop.wait(zero + due_s - time.monotonic())
        yield replace(arrival, time=time.time(), arrived=time.monotonic())


def in_bursts(arrivals: Iterable[Arrival], is_wanted: Callable[[float], bool]) -> Iterator[Arrival]:
    """Holds packets back until a frame is wanted. Decoded together, in warm caches, they cost less."""
    held: list[Arrival] = []
    newest_s, reordered = float("-inf"), False
    for arrival in arrivals:
        reordered |= arrival.position_s < newest_s
        newest_s = arrival.position_s
        if held and not reordered and _starts_afresh(arrival, held):
            held.clear()  # Nobody wants these frames, and no later one builds on them.
        held.append(arrival)
        if len(held) == MAX_BURST or arrival.packet.is_keyframe or is_wanted(arrival.position_s):
            yield from held
            held.clear()
    yield from held


def _starts_afresh(arrival: Arrival, before: Iterable[Arrival]) -> bool:
    """With intra refresh, what is marked as a keyframe is no larger than the rest, and does need them."""
    return bool(arrival.packet.is_keyframe) and all(
        arrival.packet.size > 3 * each.packet.size for each in before
    )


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
            yield arrival
            lag_s += time.monotonic() - arrival.arrived


def newest_only(arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    """For frames that stand alone: skips those that queued up while the last one was decoded."""
    stale_until = 0.0
    for arrival in arrivals:
        if arrival.arrived >= stale_until:
            yield arrival
            now = time.monotonic()
            stale_until = now + min(now - arrival.arrived, MAX_LAG_S) * _SKIPPING_SHARE

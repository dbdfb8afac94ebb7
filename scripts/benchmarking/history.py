"""The history: how fast a large one answers, and how much it writes to the disk."""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.events.counts import CountQuery, find_counts
from edged.events.periods import parse_period
from edged.events.queries import EventQuery, find_events
from edged.events.reader import Reader
from edged.events.writer import LASTING_INTERVAL_S
from scripts.benchmarking.table import Row
from scripts.benchmarking.usage import anonymous_mib
from tests.support.history import Board, event

EVENTS, DAYS = 1_000_000, 29
MOST_MS, MOST_MIB = 200, 8
DAY_S = 86400
TRIES = 3

_CAMERAS = {"door": CameraConfig(source="0", lines={"step": {"points": [[0.5, 0], [0.5, 1]]}})}
_TYPES = ("appeared", "entered", "crossed", "exited", "left")
_LABELS = ("person", "dog", "bicycle", "car", "cat")


def history(_rig: object, _duration_s: float) -> Iterator[Row]:
    """Yields the rows for reading a million events, and for a day's writes."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:  # /tmp may be in memory, where no write counts.
        yield from _reading(Path(name, "large"))
        yield _writing("event log, idle: written in a day", Path(name, "idle"), 0, DAY_S, 1)
        work = "event log, 3 events a second and 60 parked objects: written in a day"
        yield _writing(work, Path(name, "busy"), 3, 3600, 1000)


def _reading(folder: Path) -> Iterator[Row]:
    now = time.time()
    board = Board(folder, now - DAYS * DAY_S, keep_mb=1000)
    for count in range(5000, EVENTS + 1, 5000):
        times = (now - DAYS * DAY_S * (1 - n / EVENTS) for n in range(count - 5000, count))
        board.add(_event(at, n) for n, at in enumerate(times))
    board.stop()
    reader, day = Reader(folder), parse_period(None, "yesterday", now)
    queries = {
        "a day's counts": lambda: find_counts(reader, CountQuery(day), _CAMERAS, now),
        "a day's zones": lambda: find_counts(reader, CountQuery(day, zones=True), _CAMERAS, now),
        "the history's first page": lambda: find_events(reader, EventQuery(types=("left",), limit=25)),
        "a day's search that finds nothing": lambda: find_events(reader, EventQuery(day, label="emu")),
    }
    for work, query in queries.items():
        took_ms = _cpu_ms(query)
        yield Row(f"a million events: {work}", f"{took_ms:.0f} ms", f"≤ {MOST_MS} ms", took_ms <= MOST_MS)
    growth = _growth_mib(reader)
    yield Row(
        "a million events: memory to list all", f"{growth:.1f} MiB", f"≤ {MOST_MIB} MiB", growth <= MOST_MIB
    )


def _cpu_ms(query: Callable[[], Iterator[object]]) -> float:
    spent = []
    for _ in range(TRIES):
        started = time.process_time()
        list(query())
        spent.append(time.process_time() - started)
    return 1000 * min(spent)


def _growth_mib(reader: Reader) -> float:
    """The most by which this process grows while it lists every event."""
    before = anonymous_mib(os.getpid())
    return max(anonymous_mib(os.getpid()) for _ in find_events(reader, EventQuery())) - before


def _event(at: float, number: int) -> Event:
    """Each visit passes a line and one of four zones that measure speeds."""
    kind, visit = _TYPES[number % 5], number // 5
    zone = {"zone": f"lane{visit % 4}"} if kind in ("entered", "exited") else {}
    stay = {"duration_s": 1 + visit % 7 / 3, "speed_kmh": 20.0 + visit * 7 % 41} if kind == "exited" else {}
    return event(at, kind, label=_LABELS[visit % 5], track=1000 + visit, **zone, **stay)


def _writing(work: str, folder: Path, events_per_s: int, seconds: int, most_mb: int) -> Row:
    """Runs on a made-up clock. The busy log is full by then, so the figure includes its pruning."""
    board = Board(folder, time.time(), outputs=["mqtt", "hook"], keep_mb=20)
    if events_per_s:
        for track in range(60):
            board.cross(type="appeared", track=track), board.cross(type="entered", track=track, zone="bay")
        for _ in range(20):
            board.add(_event(board.now, n) for n in range(6000))
            board.deliver("mqtt"), board.deliver("hook"), board.wait(400, step_s=10)
    before, step_s = (
        psutil.Process().io_counters().write_bytes,
        int(LASTING_INTERVAL_S) if events_per_s else 60,
    )
    numbers = itertools.count()
    for _ in range(seconds // step_s):
        if events_per_s:
            board.add(_event(board.now, next(numbers)) for _ in range(step_s * events_per_s))
        board.wait(step_s, step_s=step_s)
        board.deliver("mqtt"), board.deliver("hook")
    written_mb = (psutil.Process().io_counters().write_bytes - before) * DAY_S / seconds / 1e6
    board.stop()
    assert written_mb, "this file system does not count writes"
    return Row(work, f"{written_mb:.3g} MB", f"≤ {most_mb} MB", written_mb <= most_mb)

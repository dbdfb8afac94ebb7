"""Dates and ages, from a wall clock that can be wrong and an uptime that cannot.

The log's time is divided into epochs. In each, a date is the uptime of one boot plus an offset. A step of the
wall clock changes only that offset, so a step back undoes it, and ages are counted in uptime.
"""

import ctypes
import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edged.config.hours import Hours, Location

MIN_STEP_S = 5.0
SETTLE_S = 15.0  # After a step, nothing follows the clock for this long, in case it steps back.
TRUST_AFTER_S = 7 * 86400.0  # A clock that no time server vouches for is trusted after this long.
MAX_OFF_S = 8 * 86400.0  # A longer time between two boots may be a wrong date, and ages nothing.
CONFIRM_OFF_S = 86400.0  # The time before this boot ages nothing until this has passed, or it boots again.
MAX_EPOCHS = 1000
EARLIEST_TRUE_TIME = 1_700_000_000  # A time before this, in 2023, was read from a clock that was never set.

_LIBC = ctypes.CDLL(None)
_TIME_ERROR = 5  # What adjtimex(2) returns while the clock is not synchronized.


def is_open(hours: Hours | None, location: Location | None, now: float) -> bool:
    """Whether a camera or an alert is within its hours. While the date is unknown, it is."""
    return hours is None or now < EARLIEST_TRUE_TIME or hours.hold(now, location)


class SystemClocks:
    """The board's clocks."""

    def wall(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def uptime(self) -> float:
        """Seconds since the boot. It runs on while suspended, so waking is no step."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def monotonic(self) -> float:
        """The clock by which the rest of edged times things. It stands still while suspended."""
        return time.monotonic()

    def boot(self) -> str:
        """A name that differs at each boot."""
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:13]

    def is_synced(self, root: Path = Path("/")) -> bool | None:
        """Whether the wall clock is synchronized, or None if the machine does not say."""
        state: int = _LIBC.adjtimex(ctypes.create_string_buffer(512))  # All zeros only reads.
        if state >= 0:
            return state != _TIME_ERROR
        timesync = root / "run/systemd/timesync"
        return (timesync / "synchronized").exists() if timesync.is_dir() else None


@dataclass
class Epoch:
    """A stretch of one boot. Until it is trusted, a step of the clock corrects all its dates."""

    number: int
    boot: str
    first_s: float  # Of uptime, like the next.
    last_s: float
    offset_s: float  # The date less the uptime.
    dated_by_s: float  # The offset that its rows have, until they are moved to follow.
    trusted: bool = False


class Clock:
    """Follows the wall clock, and dates the log's rows. Thread-safe."""

    def __init__(self, system: SystemClocks, earlier: list[Epoch]) -> None:
        self._system, self._epochs = system, list(earlier)
        self._lock = threading.RLock()
        self._stepped_at = -math.inf
        uptime, offset_s = self._sample()
        if not (earlier and earlier[-1].boot == system.boot() and earlier[-1].last_s <= uptime):
            number = earlier[-1].number + 1 if earlier else 1
            self._epochs.append(Epoch(number, system.boot(), uptime, uptime, offset_s, offset_s))
        # The offsets that the wall clock has had in this run: each with the uptime from which it held.
        self._offsets: deque[tuple[float, float]] = deque(maxlen=16)
        self.read()
        self._offsets = deque([(uptime, self.epoch.offset_s)], maxlen=16)

    @property
    def epoch(self) -> Epoch:
        """The present epoch. Its `last_s` is the uptime at the last reading."""
        return self._epochs[-1]

    @property
    def now(self) -> float:
        """The wall clock at the last reading."""
        with self._lock:
            return self.epoch.last_s + self.epoch.offset_s

    @property
    def is_settled(self) -> bool:
        """Whether the clock has not stepped lately."""
        return self.epoch.last_s - self._stepped_at >= SETTLE_S

    @property
    def latest_date(self) -> float:
        """The latest that the date may be. What is stamped with it is never taken for older than it is."""
        with self._lock:
            epoch, offsets = self.epoch, [self.epoch.offset_s]
            if not epoch.trusted:
                offsets += [offset_s for _, offset_s in self._offsets]
                offsets += [each.last_s + each.offset_s - epoch.first_s for each in self._epochs[-2:-1]]
            return epoch.last_s + max(offsets)

    def epochs(self) -> list[Epoch]:
        """A copy of the epochs, oldest first."""
        with self._lock:
            return [replace(epoch) for epoch in self._epochs]

    def read(self) -> float:
        """Reads the clocks, follows any step, and returns the uptime."""
        with self._lock:
            epoch = self.epoch
            is_synced = not epoch.trusted and self._system.is_synced()  # First: the step comes with it.
            uptime, offset_s = self._sample()
            if abs(offset_s - epoch.offset_s) >= MIN_STEP_S:
                self._offsets.append((epoch.last_s, offset_s))
                self._stepped_at = uptime
                if epoch.trusted:
                    epoch = Epoch(epoch.number + 1, epoch.boot, epoch.last_s, uptime, offset_s, offset_s)
                    self._epochs = [*self._epochs[1 - MAX_EPOCHS :], epoch]
                epoch.offset_s = offset_s
            epoch.last_s = uptime
            if not epoch.trusted and self.now > EARLIEST_TRUE_TIME:
                # A time server can be wrong too. Once one is trusted, a clock is right by agreeing with it.
                before = [each for each in self._epochs[-2:-1] if each.boot == epoch.boot]
                is_right = abs(before[0].offset_s - offset_s) < MIN_STEP_S if before else bool(is_synced)
                epoch.trusted = is_right or uptime - epoch.first_s > TRUST_AFTER_S
            return uptime

    def place(self, reading: float) -> tuple[int, float]:
        """The epoch of a time that was read from the wall clock in this run, and what to add for its date."""
        with self._lock:
            until = uptime = self.read()
            for since, offset_s in reversed(self._offsets):
                if since - MIN_STEP_S <= reading - offset_s <= until + MIN_STEP_S:
                    uptime = reading - offset_s
                    break
                until = since
            began = (each for each in self._epochs[-2:] if each.boot == self.epoch.boot)
            epoch = next((each for each in began if uptime < each.last_s), self.epoch)
            return epoch.number, uptime + epoch.dated_by_s - reading

    def date(self, number: int, stored: float) -> float:
        """A row's date by the clock as it is now. For this boot, the uptime says how long ago that was."""
        with self._lock:
            epoch = next((each for each in reversed(self._epochs) if each.number == number), None)
            if epoch is None or epoch.boot != self.epoch.boot:
                return stored
            return stored - epoch.dated_by_s + self.epoch.offset_s

    def stamp(self) -> dict[str, Any]:
        """Marks the present moment, as JSON, for `age_s`."""
        with self._lock:
            return {"boot": self.epoch.boot, "uptime_s": self.read()}

    def age_s(self, stamp: Mapping[str, Any]) -> float:
        """How long ago a stamp was surely made. Only a trusted clock can say how long the board was off."""
        with self._lock:
            uptime = self.read()
            if stamp["boot"] == self.epoch.boot and stamp["uptime_s"] <= uptime:
                return float(uptime - stamp["uptime_s"])
            # The clock may have been set after the stamp, and the epoch knows its last offset.
            then = [each for each in self._epochs if each.boot == stamp["boot"] and each.trusted]
            off_s = self.now - stamp["uptime_s"] - then[-1].offset_s if then and self.epoch.trusted else 0.0
            return float(max(uptime, off_s))

    def redated(self, epochs: list[Epoch]) -> None:
        """Notes the offsets that the rows of these epochs now have."""
        with self._lock:
            dated_by = {epoch.number: epoch.dated_by_s for epoch in epochs}
            for epoch in self._epochs:
                epoch.dated_by_s = dated_by.get(epoch.number, epoch.dated_by_s)

    def ago(self, seconds: float) -> tuple[Epoch, float] | None:
        """The epoch and the date of a moment that is surely so long ago. None if the log is younger."""
        epochs = self.epochs()
        present = later = epochs[-1]
        off_s = 0.0  # Between boots. A boot whose date went back undoes one whose date was ahead.
        for epoch in reversed(epochs):
            gap_s = later.first_s + later.offset_s - epoch.last_s - epoch.offset_s
            is_confirmed = later.boot != present.boot or present.last_s - later.first_s > CONFIRM_OFF_S
            if epoch.boot != later.boot and abs(gap_s) <= MAX_OFF_S and (is_confirmed or gap_s < 0):
                off_s += gap_s
            if (left_s := seconds - max(0.0, off_s)) <= epoch.last_s - epoch.first_s:
                return epoch, epoch.last_s + epoch.dated_by_s - left_s
            seconds, later = seconds - (epoch.last_s - epoch.first_s), epoch
        return None

    def forget_before(self, number: int) -> None:
        """Drops the epochs whose rows are past their age. The last two stay."""
        with self._lock:
            earlier = [epoch for epoch in self._epochs[-MAX_EPOCHS:-2] if epoch.number >= number]
            self._epochs = earlier + self._epochs[-2:]

    def _sample(self) -> tuple[float, float]:
        """The uptime and the wall clock's offset from it."""
        while True:
            before, wall, uptime = self._system.uptime(), self._system.wall(), self._system.uptime()
            if uptime - before < 0.1:  # Otherwise the thread was held up, which would look like a step.
                return uptime, wall - uptime

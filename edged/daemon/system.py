"""The figures of the machine, and of edged's processes on it. One that cannot be had is None."""

import math
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil

from edged.core.payloads import Json
from edged.events.clock import SystemClocks

LEAST_INTERVAL_S = 2.0
SURVEY_INTERVAL_S = 300.0  # For finding the processes and their shared pages, which walks every page table.

_THROTTLED_NOW = 0b1111  # Under-voltage, capped, throttled, soft temperature limit. Higher bits are history.
_THROTTLED = "the board is throttled; check its power supply and cooling"


class System:
    """Measures the machine and edged's own processes."""

    def __init__(self, state_dir: Path, root: Path = Path("/")) -> None:
        self._state_dir, self._root = state_dir, root
        self._figures: Json = {}
        self._measured_at = self._surveyed_at = -math.inf
        self._shared_bytes: dict[psutil.Process, int] = {}  # Each process's RSS less its PSS.
        self._children: object = None
        self._cpu_s: float | None = None
        self._thermometers = list(root.glob("sys/class/thermal/thermal_zone*/temp"))
        firmware = "sys/devices/platform/soc*/*firmware"
        self._throttle_flags = list(root.glob(f"{firmware}/get_throttled"))
        # Kernels without that file tell of under-voltage alone, through the rpi_volt sensor.
        self._voltage_alarms = list(root.glob(f"{firmware}/raspberrypi-hwmon/hwmon/*/in0_lcrit_alarm"))

    def problem(self) -> str | None:
        """Says so if the board was being throttled when it was last measured."""
        return _THROTTLED if self._figures.get("throttled") else None

    def measure(self, interval_s: float = 0.0) -> Json:
        """The `system` part of `health`, measured anew if it is older than the interval."""
        elapsed_s = (now := time.monotonic()) - self._measured_at
        if elapsed_s >= max(interval_s, LEAST_INTERVAL_S):
            self._measured_at, before_s = now, self._cpu_s
            self._cpu_s, memory = self._usage()
            percent = None if before_s is None else max(0.0, 100 * (self._cpu_s - before_s) / elapsed_s)
            temperatures = _numbers(self._thermometers)
            self._figures = {
                "cpu_percent": percent and round(percent, 1),
                "memory_mb": round(memory / 2**20),
                "temperature_c": round(max(temperatures) / 1000, 1) if temperatures else None,
                "throttled": self._throttled(),
                "disk_free_mb": _disk_free_mb(self._state_dir),
                "clock_synced": SystemClocks().is_synced(self._root),
            }
        return self._figures

    def _usage(self) -> tuple[float, int]:
        """The CPU seconds and the memory of all processes. Memory is PSS, so a shared page counts once."""
        if time.monotonic() - self._surveyed_at > SURVEY_INTERVAL_S or _children() != self._children:
            self._survey()
        cpu_s, memory = 0.0, 0
        for process, shared_bytes in self._shared_bytes.items():
            with suppress(psutil.Error):
                cpu_s += sum(process.cpu_times()[:4])  # With that of children that have ended.
                memory += process.memory_info().rss - shared_bytes
        return cpu_s, memory

    def _survey(self) -> None:
        shared_bytes, own, self._children = {}, psutil.Process(), _children()
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                shared_bytes[process] = memory.rss - memory.pss
        self._shared_bytes, self._surveyed_at = shared_bytes, time.monotonic()

    def _throttled(self) -> bool | None:
        if flags := _numbers(self._throttle_flags, base=16):
            return bool(flags[0] & _THROTTLED_NOW)
        alarms = _numbers(self._voltage_alarms)
        return any(alarms) if alarms else None


def _children() -> object:
    """A value that changes when a process of edged's comes or goes, or always if the kernel hides that."""
    with suppress(OSError):
        return {children.read_bytes() for children in Path("/proc/self/task").glob("*/children")} or object()
    return object()


def _numbers(paths: list[Path], base: int = 10) -> list[int]:
    numbers = []
    for path in paths:
        with suppress(OSError, ValueError):
            numbers.append(int(path.read_text(), base))
    return numbers


def _disk_free_mb(folder: Path) -> int | None:
    for path in (folder, *folder.parents):
        with suppress(OSError):
            return shutil.disk_usage(path).free // 2**20
    return None

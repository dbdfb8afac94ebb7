"""The pictures and clips that events name, and whether each was really saved."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

KEEP_MB = 20  # A few minutes of clips, so that a long run meets this bound.
MARGIN_S = 20.0  # A file is begun and finished within this long of its events' arrivals.

FULL_DISK, SLOW_DISK, DEATH = "a full disk", "a slow disk", "the end of a life"
READ_ONLY_DISK = "a read-only disk"
_LOSSES = _MISSING, _SPOILT, _VANISHED = "never saved", "not whole", "deleted for no reason"


@dataclass(frozen=True)
class Mishap:
    """A time in which a file may fail to be made, up to edged's recovery. Times are monotonic."""

    cause: str
    began: float
    ended: float


@dataclass
class _File:
    began: float  # When its first track's `appeared` arrived, and when its last `left` did.
    named: float
    opened: bool = False  # Finished or not.
    seen_whole: float | None = None  # The last time.
    deleted_for: str | None = None


class SavedFiles:
    """Opens each file soon after it is finished, since edged may rightly delete it before the run ends."""

    def __init__(self, folder: Path) -> None:
        self.mishaps: list[Mishap] = []
        self.folder = folder
        self._files: dict[str, _File] = {}
        self._appeared: dict[int, float] = {}
        self._arrivals: list[tuple[float, dict]] = []

    def hear(self, event: dict, arrived: float) -> None:
        """For any thread."""
        self._arrivals.append((arrived, event))

    def look(self, now: float) -> None:
        """Opens the new files, and accounts for those that have gone. Call it between episodes."""
        self._read_arrivals()
        for name, file in self._files.items():
            path = self.folder / name
            if file.deleted_for:
                continue
            if file.seen_whole is None:
                is_whole, does_open = is_finished(path), opens(path)
                file.opened |= does_open
                file.seen_whole = now if is_whole and does_open else None
            elif path.exists():
                file.seen_whole = now
            else:
                file.deleted_for = self._why_deleted(file.seen_whole)

    def audit(self, now: float) -> tuple[list[str], Counter[str]]:
        """Once edged has stopped: the failures, and how many files met each fate."""
        self.look(now)
        fates = {name: self._fate(name, file) for name, file in self._files.items()}
        lost = [
            f"{name}, which an event names, was {fate}" for name, fate in fates.items() if fate in _LOSSES
        ]
        return lost, Counter(fates.values())

    def _read_arrivals(self) -> None:
        while self._arrivals:
            arrived, event = self._arrivals.pop(0)
            if event["type"] == "appeared":
                self._appeared[event["track"]] = arrived
            for name in names_in(event):
                began = self._appeared.get(event["track"], arrived)
                file = self._files.setdefault(name, _File(began, arrived))
                file.began, file.named = min(file.began, began), arrived

    def _why_deleted(self, last_seen: float) -> str:
        if FULL_DISK in self._causes(last_seen, math.inf):
            return f"opened, and later deleted for {FULL_DISK}"
        # Files are deleted whole, and so leave the folder somewhat under its bound.
        is_near_bound = self._used_bytes() > KEEP_MB * 1e6 / 2
        return "opened, and later deleted for keep_mb" if is_near_bound else _VANISHED

    def _fate(self, name: str, file: _File) -> str:
        path = self.folder / name
        if file.deleted_for:
            return file.deleted_for
        if file.seen_whole is not None:
            return "opened, and still there" if opens(path) else _SPOILT
        causes = self._causes(file.began - MARGIN_S, file.named + MARGIN_S)
        if not (
            cause := next(
                (each for each in (FULL_DISK, READ_ONLY_DISK, DEATH, SLOW_DISK) if each in causes), None
            )
        ):
            return _SPOILT if path.exists() else _MISSING
        return f"cut short by {cause}, but opened" if file.opened else f"lost to {cause}"

    def _causes(self, start: float, end: float) -> set[str]:
        return {each.cause for each in self.mishaps if each.began <= end and start <= each.ended}

    def _used_bytes(self) -> int:
        total = 0
        for path in self.folder.rglob("*.*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total


def names_in(event: dict) -> list[str]:
    return [event[key] for key in ("picture", "clip") if event.get(key)]


def is_finished(path: Path) -> bool:
    """A clip that is still being written has its `moov` box first, and a finished one has it last."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    if path.suffix == ".jpg":
        return content.endswith(b"\xff\xd9")
    at, kind = 0, b""
    while at < len(content) and (size := int.from_bytes(content[at : at + 4])):
        kind = content[at + 4 : at + 8]
        at += int.from_bytes(content[at + 8 : at + 16]) if size == 1 else size
    return (kind, at) == (b"moov", len(content))


def opens(path: Path) -> bool:
    """Whether it gives a picture. A clip holds the packets as they came, and so may hold damaged ones."""
    if path.suffix == ".jpg":
        return path.exists() and cv2.imread(str(path)) is not None
    with suppress(av.FFmpegError), av.open(path) as clip:
        for packet in clip.demux():
            with suppress(av.FFmpegError):
                if packet.decode():
                    return True
    return False

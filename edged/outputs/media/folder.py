"""The media folder: it keeps pictures and clips within their age and size, and off a disk that is filling."""

import bisect
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edged.config.schema import HistoryConfig
from edged.core.files import PARTIAL_SUFFIX
from edged.events.clock import EARLIEST_TRUE_TIME
from edged.events.queries import MEDIA_FOLDER

RESERVE_BYTES = 64_000_000  # Twice that of the events, so that a full disk costs media first.
DEFAULT_SHARE = 0.5  # Without `keep_mb`, of the room that the disk would have with no saved files.
MAX_LISTED = 10_000  # The oldest files that a scan remembers, so that one scan serves as many deletions.
DAY_S = 86400
BLOCK_BYTES = 4096


class Limits(NamedTuple):
    """What the event log knows of room and time. The wall clock is never asked, since it can be wrong."""

    events_bytes: float
    config: HistoryConfig
    keep_since: float | None  # Older files are past `keep_days`. None while the date is not known.
    now: float  # The date that edged believes.


class MediaFolder:
    """Knows the size of `media/` and its oldest files, and deletes those. Not thread-safe."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / MEDIA_FOLDER
        self.writing: set[Path] = set()  # Files under way, which count but are never deleted.
        self.finished_bytes = 0
        self.kept_days: float | None = None  # The age of a file deleted for lack of room in the last day.
        self._deleted_at = 0.0
        self._oldest: list[tuple[float, int, str]] = []  # Date, size and path.
        self._skipped: set[Path] = set()  # Finished since the scan began, and so counted already.

    @property
    def free_bytes(self) -> float:
        """The disk's free space."""
        with suppress(OSError):
            return shutil.disk_usage(self.path.parent).free
        return math.inf

    def finish(self, file: Path, now: float) -> None:
        """Dates and counts a file that has been written."""
        self.writing.discard(file)
        self._skipped.add(file)
        self.finished_bytes += _size(file)
        with suppress(OSError):
            os.utime(file, (now, now))

    def scan(self, limits: Limits) -> Iterator[None]:
        """Measures the folder, a file at each step. One with an impossible date gets today's."""
        self.finished_bytes, self._oldest, self._skipped = 0, [], set()
        for file in _files(self.path):
            yield
            if {file, file.with_name(file.name.removesuffix(PARTIAL_SUFFIX))} & self.writing:
                continue
            with suppress(OSError):
                if file.suffix == PARTIAL_SUFFIX:  # Left by a crash.
                    file.unlink()
                elif file not in self._skipped:
                    self._count(file, limits)

    def prune(self, limits: Limits) -> Iterator[None]:
        """Deletes the oldest files that are past the limits, one at each step."""
        if self.finished_bytes and not self._oldest:
            yield from self.scan(limits)
        if time.monotonic() - self._deleted_at > DAY_S:
            self.kept_days = None
        keep_mb, free = limits.config.keep_mb, self.free_bytes
        used = self.finished_bytes + sum(map(_size, self.writing))
        allowed = keep_mb * 1e6 - limits.events_bytes if keep_mb else DEFAULT_SHARE * (free + used)
        excess = max(used - allowed, RESERVE_BYTES - free)
        while self._oldest and (excess > 0 or self._oldest[0][0] < (limits.keep_since or -math.inf)):
            date, size, path = self._oldest.pop(0)
            Path(path).unlink(missing_ok=True)
            self.finished_bytes, excess = self.finished_bytes - size, excess - size
            age_days = max(0.0, limits.now - date) / DAY_S
            self.kept_days = age_days if age_days < limits.config.keep_days else None
            self._deleted_at = time.monotonic()
            with suppress(OSError):
                Path(path).parent.rmdir()
            yield

    def _count(self, file: Path, limits: Limits) -> None:
        date, size = file.lstat().st_mtime, _size(file)
        if limits.keep_since is not None and not EARLIEST_TRUE_TIME < date < limits.now + DAY_S:
            date = limits.now
            with suppress(OSError):
                os.utime(file, (date, date))
        self.finished_bytes += size
        bisect.insort(self._oldest, (date, size, str(file)))
        del self._oldest[MAX_LISTED:]


def _files(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(Path(entry))
            elif entry.is_file(follow_symlinks=False):
                yield Path(entry)


def _size(file: Path) -> int:
    """What a file takes on the disk, or 0 if there is none."""
    with suppress(OSError, ValueError):
        return max(1, math.ceil(file.stat().st_size / BLOCK_BYTES)) * BLOCK_BYTES
    return 0

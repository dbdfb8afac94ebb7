"""Keeps the history within its age and size, and out of the outbox's way on a disk that is filling."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from edged.config.history import HistoryConfig
from edged.store.history.database import PAGE_BYTES, Database

COUNTS_DAYS = 800  # Counts outlive events, so that a month can be compared with the same month two years ago.
RESERVE_BYTES = 32_000_000  # The history shrinks to leave this much of the disk free.
MIN_BYTES = 500_000  # It never shrinks below this for the disk's sake, so recent events are still recognized.
BALLAST_BYTES = 256 * 1024
MAX_BATCH = 4000  # Events deleted in one transaction.
_EVENT_BYTES = 250  # About what one takes, with its indexes.


class Pruner:
    """Deletes the oldest events first, and counts only when no event is left."""

    def __init__(self, file: Path) -> None:
        self._folder = file.parent
        # SQLite needs free space even to delete. On a full disk, removing this file provides it.
        self._ballast = file.with_suffix(".ballast")
        self._disk_is_short = False
        self.is_making_room = False  # Whether it has dropped events for the disk's sake, and still would.

    def check_disk(self) -> None:
        """Notes whether less than the reserve is free, and if so gives up the ballast."""
        with suppress(OSError):
            self._disk_is_short = self._free_bytes() < RESERVE_BYTES
            self.is_making_room &= self._disk_is_short
            if self._disk_is_short:
                self._ballast.unlink(missing_ok=True)

    def prune(self, database: Database, config: HistoryConfig, now: float | None) -> bool:
        """Deletes one batch, and says whether more may be due. Without `now`, age is not looked at."""
        keep_bytes, short = int(config.events_mb * 1e6), self._disk_is_short
        slack_bytes = keep_bytes // 16  # For free pages, and three times for the log, which overshoots.
        if short:
            database.empty_log()
        elif database.used_bytes > MIN_BYTES and not self._ballast.exists():
            with self._ballast.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, BALLAST_BYTES)
        # At worst each deleted event changes a few pages of its own, and the log needs room for them all.
        batch = max(
            4, min(self._free_bytes() // (4 * PAGE_BYTES), slack_bytes // 2 // _EVENT_BYTES, MAX_BATCH)
        )
        database.limit_log(slack_bytes)
        with database.transaction():
            if database.used_bytes > keep_bytes - 4 * slack_bytes - BALLAST_BYTES:
                dropped = database.drop_oldest_events(batch) or database.drop_oldest_counts()
            elif short and database.used_bytes > MIN_BYTES and database.drop_oldest_events(batch):
                dropped = self.is_making_room = True
            elif now is not None:
                database.drop_counts_before(now - max(COUNTS_DAYS, config.keep_days) * 86400)
                dropped = database.drop_events_before(now - config.keep_days * 86400, batch)
            else:
                dropped = False
        if shrinks := database.unused_bytes > (0 if short else slack_bytes):
            database.shrink(2 * batch * _EVENT_BYTES)
        return dropped or shrinks

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free

"""Keeps the history within its age and size, and off a disk that is filling."""

import math
import os
import shutil
from contextlib import suppress
from pathlib import Path

from edged.config.schema import HistoryConfig
from edged.events.clock import Clock, Epoch
from edged.events.database import PAGE_BYTES, Database
from edged.events.state import Owed

COUNTS_DAYS = 800  # Counts outlive events, so that a month can be compared with the same month two years ago.
RESERVE_BYTES = 32_000_000  # The history shrinks to leave this much of the disk free.
MIN_BYTES = 500_000  # It never shrinks below this for the disk's sake.
BALLAST_BYTES = 256 * 1024
MAX_WAL_BYTES = 2**20
PRUNE_S, EXPIRE_S = 5.0, 600.0  # How often size is looked at, and age.
MAX_BATCH = 4000  # Events deleted in one transaction.
EVENT_BYTES = 220  # About what one takes, with its indexes.

_BY_DAY = ("counts", "zones", "coverage")
_DAYS = " UNION ".join(f"SELECT CAST(start / 86400 AS INTEGER) AS day FROM {table}" for table in _BY_DAY)


class Retention:
    """Deletes the oldest events that no output is owed, and counts only when no such event is left."""

    def __init__(self, folder: Path) -> None:
        self.used_bytes = 0  # As of the last pruning.
        self._folder = folder
        # SQLite needs free space even to open or delete. On a full disk, removing this file provides it.
        self._ballast = folder / "events.ballast"
        self._disk_is_short = self._is_making_room = False
        self._prune_at = self._expire_at = self._expire_counts_at = -math.inf  # In uptime.

    @property
    def problem(self) -> str | None:
        """Says so while it drops events for the disk's sake."""
        free = f"under {RESERVE_BYTES / 1e6:g} MB are free in {self._folder}"
        return (
            f"{free}, so the history drops its oldest events; free some space"
            if self._is_making_room
            else None
        )

    def check_disk(self) -> None:
        """Notes whether less than the reserve is free, and if so gives up the ballast."""
        with suppress(OSError):
            self._disk_is_short = shutil.disk_usage(self._folder).free < RESERVE_BYTES
            self._is_making_room &= self._disk_is_short
            if self._disk_is_short:
                self._ballast.unlink(missing_ok=True)
            elif self.used_bytes > MIN_BYTES and not self._ballast.exists():
                with self._ballast.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, BALLAST_BYTES)

    def hurry(self) -> None:
        """Makes all pruning due."""
        self._prune_at = self._expire_at = -math.inf

    def run(self, db: Database, config: HistoryConfig, clock: Clock, owed: Owed, waiting: int) -> None:
        """Deletes a batch of what is past the limits, if that is due. Call it often."""
        uptime, keep_s = clock.epoch.last_s, config.keep_days * 86400
        if uptime >= self._prune_at:
            self.check_disk()
            self._prune_at = uptime if self._prune(db, config, owed, waiting) else uptime + PRUNE_S
        if uptime >= self._expire_at:
            oldest = clock.ago(keep_s)
            self._expire_at = (
                uptime if oldest and _expire(db, owed, *oldest) else uptime + min(EXPIRE_S, keep_s / 10)
            )
            clock.forget_before(oldest[0].number if oldest else 0)
        if uptime >= self._expire_counts_at:
            self._expire_counts_at = uptime + 86400
            with db.transaction():  # The latest days that have any counts stay, which needs no clock.
                _drop_days(db, "DESC", max(COUNTS_DAYS, int(config.keep_days) + 1))

    def _prune(self, db: Database, config: HistoryConfig, owed: Owed, waiting: int) -> bool:
        """Deletes a batch of what is past the size limits, and says whether more may be due.

        The `waiting` events that the outputs are `owed` stay, and do not count towards the history's size.
        """
        keep_bytes, short = int(config.events_mb * 1e6), self._disk_is_short
        slack_bytes = keep_bytes // 16  # For free pages, and three times for the WAL, which overshoots.
        db.execute(f"PRAGMA wal_autocheckpoint = {min(slack_bytes, MAX_WAL_BYTES) // PAGE_BYTES}")
        db.execute(f"PRAGMA journal_size_limit = {min(slack_bytes, MAX_WAL_BYTES)}")
        # At worst each deleted event changes a few pages of its own, and the WAL needs room for them all.
        room = shutil.disk_usage(self._folder).free // (4 * PAGE_BYTES)
        batch = max(4, min(room, slack_bytes // 2 // EVENT_BYTES, MAX_BATCH))
        self.used_bytes = (db.pragma("page_count") - db.pragma("freelist_count")) * PAGE_BYTES
        excess = self.used_bytes - (keep_bytes - 4 * slack_bytes - BALLAST_BYTES)
        with db.transaction():
            dropped = _drop_events(db, owed, MAX_BATCH, among="NOT in_history")
            if excess > waiting * EVENT_BYTES:
                # Waiting events may be larger than most, and counts must not pay for them.
                only_counts = excess > waiting * 4 * EVENT_BYTES
                dropped = _drop_events(db, owed, batch) or (only_counts and _drop_days(db, "ASC", 0))
            elif short and self.used_bytes > MIN_BYTES and _drop_events(db, owed, batch):
                dropped = self._is_making_room = True
        if shrinks := db.pragma("freelist_count") * PAGE_BYTES > (0 if short else slack_bytes):
            db.executescript(f"PRAGMA incremental_vacuum({2 * batch * EVENT_BYTES // PAGE_BYTES + 1})")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return dropped or shrinks


def _expire(db: Database, owed: Owed, epoch: Epoch, date: float) -> bool:
    """Deletes a batch of the events from before a date in an epoch, and says whether there were any."""
    # A date that lies before its own epoch is from a clock that was never set, and has no known age.
    earliest = epoch.first_s + epoch.dated_by_s - 86400
    old = f"epoch < {epoch.number} OR (epoch = {epoch.number} AND time BETWEEN {earliest} AND {date})"
    with db.transaction():
        return _drop_events(db, owed, MAX_BATCH, only=old)


def _drop_events(db: Database, owed: Owed, most: int, among: str = "1", only: str = "1") -> bool:
    """Looks at the oldest events `among` some that no output is owed, and deletes `only` those that match."""
    ranges = (
        f"number <= {after}" if last is None else f"number NOT BETWEEN {after + 1} AND {last}"
        for after, last in owed
    )
    oldest = f"SELECT number FROM events WHERE {' AND '.join([among, *ranges])} ORDER BY number LIMIT {most}"
    return db.execute(f"DELETE FROM events WHERE number IN ({oldest}) AND ({only})").rowcount > 0


def _drop_days(db: Database, order: str, offset: int) -> bool:
    """Deletes the counts and spans through one of the days that have any, and says whether it exists."""
    found = db.execute(f"{_DAYS} ORDER BY day {order} LIMIT 1 OFFSET {offset}").fetchone()
    for table in _BY_DAY if found else ():
        db.execute(f"DELETE FROM {table} WHERE start < ?", ((found[0] + 1) * 86400,))
    return found is not None

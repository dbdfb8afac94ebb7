"""The event log's SQLite format, in which every row carries a checksum. SQLite has none of its own."""

import math
import operator
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast

from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat
from edged.events.rows import QUARTER_S, CountRow, EventRow, Row, SpanRow, StateRow, Sum, ZoneRow
from edged.events.sums import Stay, peaks_of, sums_of

FILE_NAME = "events.sqlite3"
FORMAT_VERSION = 2  # Format 1 was two files; see migration.py.
PAGE_BYTES = 1024  # A commit rewrites each page that it touches, and pages of 4 KiB double the wear.
MAX_LOOK_BACK = 20_000  # Events, for the earlier ones of a track that has been classified.

TABLES: dict[type[Any], str] = {
    EventRow: "events",
    CountRow: "counts",
    ZoneRow: "zones",
    SpanRow: "coverage",
    StateRow: "state",
}
# The columns have no types, so that SQLite gives each value back exactly as it was summed.
SCHEMA = (
    f"CREATE TABLE events (number INTEGER PRIMARY KEY, {', '.join(EventRow._fields[1:])}, checksum)",
    "CREATE INDEX events_by_time ON events (time, number, camera, type, label, kind) WHERE in_history",
    "CREATE INDEX events_in_transit ON events (number) WHERE NOT in_history",
    *(
        f"CREATE TABLE {table} ({', '.join(kind._fields)}, checksum, UNIQUE ({', '.join(kind._fields[:-1])}))"
        for kind, table in TABLES.items()
        if kind is not EventRow
    ),
)

AnyRow = TypeVar("AnyRow", bound=Row)


class NewerFormat(Exception):
    """A later edged wrote the file."""


class Corrupt(sqlite3.DatabaseError):
    """The file's structure is damaged."""


DISK_ERRORS = (OSError, sqlite3.Error, UnicodeDecodeError)  # SQLite's message may quote a damaged name.


def is_corruption(error: Exception) -> bool:
    """Whether the file's content is at fault, rather than the disk that it is on."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG)
    return isinstance(error, Corrupt | UnicodeDecodeError) or code in damage


class Database(sqlite3.Connection):
    """A connection to an event log. It raises DISK_ERRORS as they come."""

    @classmethod
    def open(cls, path: Path | None, options: str = "") -> "Database":
        """Connects with these options of SQLite's URIs. Without a path, it is a temporary file."""
        address = f"{path.absolute().as_uri()}?{options}" if path else ""
        db = cls(address, timeout=1, uri=True, isolation_level=None, check_same_thread=False)
        db.text_factory = lambda data: data.decode(errors="replace")
        # A check of a large file takes as long as it takes, and is no stall.
        db.set_progress_handler(lambda: heartbeat(MAX_DISK_STALL_S), 10_000)
        return db

    @classmethod
    def open_to_read(cls, path: Path) -> "Database":
        """Connects to read, also on a full or read-only disk, where no daemon writes either."""
        db = cls.open(path, "mode=ro")
        try:
            db.pragma("user_version")
        except DISK_ERRORS as error:
            db.close()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:  # One does write.
                raise
            return cls.open_unlocked(path)
        return db

    @classmethod
    def open_unlocked(cls, path: Path) -> "Database":
        """Connects to read, with no locks and no index file, which a full or read-only disk refuses."""
        wal = Path(f"{path}-wal")  # SQLite would delete an empty one, even under a daemon that has it open.
        db = cls.open(path, "mode=ro&vfs=unix-none" if wal.exists() and wal.stat().st_size else "immutable=1")
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return db

    def create(self) -> None:
        """Makes the empty tables."""
        self.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        self.executescript(f"{';'.join(SCHEMA)}; PRAGMA user_version = {FORMAT_VERSION}")

    def check_format(self) -> None:
        """Raises NewerFormat or Corrupt, unless the file has this version's tables."""
        if self.pragma("user_version") > FORMAT_VERSION:
            raise NewerFormat
        try:
            found = {sql for (sql,) in self.execute("SELECT sql FROM sqlite_master")}
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:  # That is a header which makes no sense.
                raise
            found = set()
        if not found.issuperset(SCHEMA):
            raise Corrupt("its tables are not as they were made")

    def pragma(self, name: str) -> Any:
        """The first value that a pragma gives."""
        return self.execute(f"PRAGMA {name}").fetchone()[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Makes the changes inside it all or none."""
        self.execute("BEGIN IMMEDIATE")
        with self:
            yield

    def select(self, kind: type[AnyRow], where: str = "1", *values: object) -> Iterator[AnyRow]:
        """Yields the intact rows that match."""
        for stored in self.execute(f"SELECT * FROM {TABLES[kind]} WHERE {where}", values):
            if row := intact(kind, stored):
                yield row

    def damaged(self, kind: type[Row]) -> list[Any]:
        """The rowid and the columns of each row that fails its checksum."""
        stored = self.execute(f"SELECT rowid, * FROM {TABLES[kind]}")
        return [each[:-1] for each in stored if not intact(kind, each[1:])]

    def is_whole(self) -> bool:
        """Whether every page, index and row is sound. It reads the whole file."""
        try:
            return self.pragma("integrity_check(1)") == "ok" and not any(map(self.damaged, TABLES))
        except DISK_ERRORS as error:
            if not is_corruption(error):
                raise
            return False

    def put(self, row: Row) -> None:
        """Stores a row, in place of any with its key. But for events, the key is all but the last field."""
        places, last = ", ".join("?" * (len(row) + 1)), row._fields[-1]
        statement = f"INSERT OR REPLACE INTO {TABLES[type(row)]} VALUES ({places})"
        if not isinstance(row, EventRow):  # An update leaves the index's page unwritten.
            statement += f" ON CONFLICT DO UPDATE SET {last} = excluded.{last}, checksum = excluded.checksum"
        self.execute(statement, (*row, _checksum(row)))

    def add_events(self, rows: Iterable[EventRow]) -> None:
        """Stores and counts events. A commit that was reported as failed may have stored some already."""
        new = [
            row for row in rows if not any(self.select(EventRow, "number = ? AND id = ?", row.number, row.id))
        ]
        for row in new:
            self.put(row)
        earlier = [
            row
            for track in {(row.camera, row.track) for row in new if row.type == "classified"}
            for row in self._events_of(*track, before=new[0].number)
        ]
        self.merge(sums_of(reversed(earlier)), operator.sub)  # They count again, under their new kind.
        self.merge(sums_of(reversed(earlier + new)))

    def _events_of(self, camera: str, track: int | None, before: int) -> Iterator[EventRow]:
        own = "camera = ?1 AND track = ?2 AND number < ?3"
        first = f"SELECT max(number) FROM events WHERE {own} AND number > ?3 - {MAX_LOOK_BACK} AND type = ?4"
        where = f"{own} AND number >= ({first}) ORDER BY number"
        return self.select(EventRow, where, camera, track, before, "appeared")

    def find_event(self, event_id: str) -> EventRow | None:
        """The event with this id. It mostly ends in the event's `seq`, which spares the wear of an index."""
        seq = event_id.rpartition("-")[2]
        likely = "number = (SELECT number - seq FROM events ORDER BY number DESC LIMIT 1) + ? AND id = ?"
        found = chain(self.select(EventRow, likely, seq, event_id), self.select(EventRow, "id = ?", event_id))
        return next(found, None)

    def merge(
        self, rows: Iterable[Sum], how: Callable[[Counter[str], Counter[str]], Counter[str]] = operator.add
    ) -> None:
        """Combines the figures of rows with those that are stored. Raises Corrupt if these are damaged."""
        for row in rows:
            where = " AND ".join(f"{column} = ?" for column in row._fields[:-1])
            source, before = f"FROM {TABLES[type(row)]} WHERE {where}", Counter[str]()
            if stored := self.execute(f"SELECT * {source}", row[:-1]).fetchone():
                if not (known := intact(type(row), stored)):
                    raise Corrupt("a count is damaged")
                before = known.figures
            if not (after := how(before, row.figures)):
                self.execute(f"DELETE {source}", row[:-1])
            elif after != before:
                self.put(row.with_figures(after))

    def stays(self, since: float, epoch: int | None = None) -> Iterator[Stay]:
        """Yields the stays in zones that have ended since a time, the last first."""
        where = (
            "in_history AND type = 'exited' AND time >= ? AND epoch = coalesce(?, epoch) ORDER BY time DESC"
        )
        return (Stay.of(row) for row in self.select(EventRow, where, since, epoch) if not row.is_damaged)

    def restore_counts(self) -> None:
        """Raises each count and peak to what its events give, after damage."""
        self.merge(sums_of(self.select(EventRow, "1 ORDER BY number DESC")), operator.or_)
        self.merge(peaks_of(self.stays(-math.inf), -math.inf), operator.or_)

    def redate(self, epoch: int, shift_s: float) -> None:
        """Moves the events, counts and spans of an epoch in time."""
        newest_first, number = "epoch = ? ORDER BY number DESC", 0
        self.merge(sums_of(self.select(EventRow, newest_first, epoch)), operator.sub)
        # What is left are peaks, and counts whose events have been deleted. They move only by whole quarters.
        left: list[Sum] = [*self._take(CountRow, epoch), *self._take(ZoneRow, epoch)]
        self.merge(row._replace(start=row.start + round(shift_s / QUARTER_S) * QUARTER_S) for row in left)
        while rows := list(self.select(EventRow, "epoch = ? AND number > ? LIMIT 1000", epoch, number)):
            heartbeat(MAX_DISK_STALL_S)
            number = rows[-1].number
            for row in rows:
                self.put(row.shifted(shift_s))
        self.merge(sums_of(self.select(EventRow, newest_first, epoch)))
        for span in self._take(SpanRow, epoch):
            self.put(span._replace(start=round(span.start + shift_s, 3), end=span.end + shift_s))

    def _take(self, kind: type[AnyRow], epoch: int) -> list[AnyRow]:
        rows = list(self.select(kind, "epoch = ?", epoch))
        self.execute(f"DELETE FROM {TABLES[kind]} WHERE epoch = ?", (epoch,))
        return rows


def intact(kind: type[AnyRow], stored: Sequence[Any]) -> AnyRow | None:
    """The row that these columns are, if the last of them is its checksum."""
    if len(stored) != len(kind._fields) + 1 or stored[-1] != _checksum(stored[:-1]):
        return None
    return cast(AnyRow, kind._make(stored[:-1]))


def _checksum(values: Sequence[Any]) -> int:
    return zlib.crc32(ascii(tuple(values)).encode())

"""The event log's file, for the writer: holding its folder, and making, migrating or rebuilding it."""

import errno
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from edged.core.files import sync_folder
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat
from edged.events.database import (
    DISK_ERRORS,
    FILE_NAME,
    PAGE_BYTES,
    TABLES,
    Corrupt,
    Database,
    is_corruption,
)
from edged.events.migration import HISTORY, Migration, old_files
from edged.events.rows import EventRow
from edged.events.salvage import has_broken_log, salvage

MAX_FILES_SET_ASIDE = 2
READY_NAME = f"{FILE_NAME}.ready"  # A finished file that is about to take the place of the old ones.

_HEADER = b"SQLite format 3\0" + PAGE_BYTES.to_bytes(2) + b"\2\2"  # The last two bytes mean WAL mode.

Result = TypeVar("Result")


class FolderHeld(Exception):
    """Another process uses the folder."""


class LogFile:
    """The one connection that writes. Its methods raise DISK_ERRORS as they come. Not thread-safe."""

    def __init__(self, folder: Path, on_damage: Callable[[str], None]) -> None:
        """`on_damage` is told what was damaged, and what has been done about it."""
        self.path = folder / FILE_NAME
        self.db: Database | None = None
        self._folder, self._on_damage = folder, on_damage
        self._lock: int | None = None
        self._file: BinaryIO | None = None

    @property
    def is_open(self) -> bool:
        """Whether it is connected, and to the file that is there. SQLite would write on to a deleted one."""
        return self.db is not None and self._is_in_place()

    def open(self, is_suspect: bool = False) -> Database:
        """Connects anew, and first mends a file that is suspect. Raises FolderHeld and NewerFormat too."""
        self.close()
        self._hold_folder()
        if (self._folder / READY_NAME).exists():
            self._put_in_place()
        elif old_files(self._folder) or not self.path.exists():
            self._migrate()
        try:
            return self._connect(is_suspect)
        except DISK_ERRORS as error:
            self.close()
            if not is_corruption(error):
                raise
        self._rebuild([self.path], lambda db: salvage(self.path, db))
        self._set_aside([self.path])
        self._put_in_place()
        return self._connect(is_suspect=False)

    def close(self) -> None:
        """Disconnects."""
        if self.db:
            with suppress(*DISK_ERRORS):
                self.db.close()
        self.db = None

    def release(self) -> None:
        """Lets go of the folder and the file."""
        self._close_file()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _hold_folder(self) -> None:
        """Locks the folder itself, which needs no write. A folder that was replaced is locked anew."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._lock is not None and os.path.samestat(os.fstat(self._lock), self._folder.stat()):
            return
        self.release()
        self._lock = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise FolderHeld from None

    def _connect(self, is_suspect: bool) -> Database:
        if has_broken_log(self.path):  # First, since SQLite would cut it short.
            raise Corrupt("its write-ahead log is damaged")
        if not os.access(self.path, os.W_OK):  # SQLite would open it to read.
            self.path.open("r+b").close()  # This raises the reason.
        header = self._read_header()
        self.db = db = Database.open(self.path)
        db.check_format()
        if header != _HEADER:
            raise Corrupt("its header is damaged")
        db.execute("PRAGMA secure_delete = FAST")  # Debian's default writes every freed page again.
        db.execute("PRAGMA cache_size = -512")
        db.execute("PRAGMA cell_size_check = ON")
        db.execute("PRAGMA synchronous = FULL")
        if is_suspect:
            heartbeat(MAX_DISK_STALL_S)
            self._mend_rows(db)
        return db

    def _read_header(self) -> bytes:
        """Reads it through a descriptor that stays open.

        Closing one would drop the locks that SQLite holds for any thread of this process. Another program
        could then take itself for the file's last user, and delete the write-ahead log that is in use.
        """
        if not (self._file and self._is_in_place()):
            self._close_file()
            self._file = self.path.open("rb", buffering=0)
        return os.pread(self._file.fileno(), len(_HEADER), 0)

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _is_in_place(self) -> bool:
        with suppress(OSError):
            return self._file is not None and os.path.samestat(
                os.fstat(self._file.fileno()), self.path.stat()
            )
        return False

    def _mend_rows(self, db: Database) -> None:
        """Marks the damaged events as such, and counts again. Raises Corrupt if more than rows is damaged."""
        if db.pragma("quick_check(1)") != "ok":
            raise Corrupt("its pages are damaged")
        if db.is_whole():
            return
        damaged = [(kind, stored) for kind in TABLES for stored in db.damaged(kind)]
        with db.transaction():
            db.execute("REINDEX")
            for kind, (rowid, *columns) in damaged:
                db.execute(f"DELETE FROM {TABLES[kind]} WHERE rowid = ?", (rowid,))
                if kind is EventRow:
                    db.put(EventRow._make(columns).as_damaged())
            db.restore_counts()
        self._on_damage(f"{len(damaged)} of its rows could not be read" if damaged else "it has been mended")

    def _migrate(self) -> None:
        """Makes the file, and takes in the files of format 1 if there are any."""
        old, present = old_files(self._folder), [self.path] if self.path.exists() else []

        def fill(db: Database) -> bool:
            if present:
                with closing(Database.open_unlocked(self.path)) as log, suppress(sqlite3.Error):
                    log.check_format()  # For a newer one.
                salvage(self.path, db)
            return not old or Migration(self._folder, db).run()

        if not self._rebuild(old + present, fill):
            self._set_aside(old)
        self._put_in_place()

    def _rebuild(self, sources: list[Path], fill: Callable[[Database], Result]) -> Result:
        """Writes a new file beside the old ones, so that a power cut leaves one or the other whole."""
        partial = Path(f"{self.path}.partial")
        partial.unlink(missing_ok=True)
        if 1.5 * sum(source.stat().st_size for source in sources) > shutil.disk_usage(self._folder).free:
            raise OSError(errno.ENOSPC, "there is no room for a new copy of it")
        partial.touch(0o600)
        try:
            with closing(Database.open(partial)) as db:
                db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
                db.create()
                with db.transaction():
                    result = fill(db)
                db.execute("PRAGMA journal_mode = WAL")
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(self._folder / READY_NAME)
        finally:
            partial.unlink(missing_ok=True)
        if sources:
            sync_folder(self._folder)
        return result

    def _set_aside(self, files: list[Path]) -> None:
        """Keeps damaged files under the next free number. The last number is used again and again."""
        for file in files:
            names = [Path(f"{file}.corrupt-{n}") for n in range(1, MAX_FILES_SET_ASIDE + 1)]
            aside = next((name for name in names if not name.exists()), names[-1])
            for ending in ("-wal", ""):
                with suppress(FileNotFoundError):
                    Path(f"{file}{ending}").replace(f"{aside}{ending}")
        self._on_damage(f"what could be read is kept, and the damaged file is set aside as {aside}")

    def _put_in_place(self) -> None:
        for file in (self.path, *old_files(self._folder)):
            for ending in ("-wal", "-shm", ""):
                Path(f"{file}{ending}").unlink(missing_ok=True)
        (self._folder / HISTORY).with_suffix(".ballast").unlink(missing_ok=True)
        (self._folder / READY_NAME).replace(self.path)
        sync_folder(self._folder)

"""Reads the event log, in the daemon or outside it, and never changes it."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from edged.core.errors import EdgedError, InputError, suggestion
from edged.events.database import DISK_ERRORS, FILE_NAME, Corrupt, Database, NewerFormat, is_corruption
from edged.events.file import READY_NAME
from edged.events.migration import Migration, old_files
from edged.events.rows import SpanRow, ZoneRow
from edged.events.salvage import has_broken_log, salvage

Result = TypeVar("Result")


class LogUnavailable(EdgedError):
    """The event log's file cannot be read for now."""

    kind = "unavailable"


class Reader:
    """Queries a state folder's log. One that is damaged or of format 1 is read through a temporary copy."""

    def __init__(
        self,
        folder: Path,
        on_damage: Callable[[], None] = lambda: None,
        unwritten_spans: Callable[[], Sequence[SpanRow]] = tuple,
        unwritten_peaks: Callable[[Database], Sequence[ZoneRow]] = lambda _: (),
    ) -> None:
        self.folder, self.on_damage, self.unwritten_spans = folder, on_damage, unwritten_spans
        self.unwritten_peaks = unwritten_peaks
        self._lock = threading.Lock()
        self._copy: Database | None = None
        self._is_checked = False

    def exists(self) -> bool:
        """Whether the log has begun. One that may not be looked at counts, and `read` says why."""
        try:
            return self._file.exists() or bool(old_files(self.folder))
        except OSError:
            return True

    def read(self, query: Callable[[Database], Result]) -> Result:
        """Runs a short query, and returns its result. A log that has not begun is an empty one."""
        try:
            if self._copy is None and self._file.exists():
                try:
                    return self._read_file(query)
                except DISK_ERRORS as error:
                    if not is_corruption(error):
                        raise
                    self.on_damage()
            with self._lock:
                return query(self._copy or self._make_copy())
        except PermissionError:
            raise LogUnavailable(f"{self.folder} belongs to the daemon's user", fix="use sudo") from None
        except UnicodeEncodeError:
            raise InputError("a camera or label is not valid text; check the terminal's encoding") from None
        except NewerFormat:
            raise LogUnavailable(f"a newer edged wrote {self.folder}", fix="upgrade edged") from None
        except DISK_ERRORS as error:
            raise LogUnavailable(f"cannot read the event log in {self.folder}: {error}") from None

    def check_camera(self, camera: str | None, configured: Collection[str]) -> None:
        """Refuses the name of a camera that is neither in the config nor in the history."""
        if camera is None or camera in configured:
            return
        select = "SELECT 1 FROM coverage WHERE camera = ? UNION ALL SELECT 1 FROM events WHERE camera = ?"
        if not self.read(lambda db: db.execute(select, (camera, camera)).fetchone()):
            raise InputError(f"there is no camera {camera[:64]!r}{suggestion(camera[:64], configured)}")

    @property
    def _file(self) -> Path:
        ready = self.folder / READY_NAME
        return ready if ready.exists() else self.folder / FILE_NAME

    def _read_file(self, query: Callable[[Database], Result]) -> Result:
        file = self._file
        if not os.access(file, os.R_OK):
            raise PermissionError
        if not self._is_checked and has_broken_log(file):
            raise Corrupt
        self._is_checked = True
        with closing(Database.open_to_read(file)) as db:
            db.check_format()
            return query(db)

    def _make_copy(self) -> Database:
        copy = Database.open(None)
        copy.create()
        with copy.transaction():
            if self._file.exists():
                salvage(self._file, copy)
            elif old_files(self.folder):
                Migration(self.folder, copy).run()
            else:
                return copy
        self._copy = copy
        return copy

"""The owner's marks of things that the model mistakes for objects, and the file that keeps them."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from edged.core.errors import EdgedError, InputError
from edged.core.events import Event
from edged.core.files import write_atomically
from edged.core.geometry import Box
from edged.core.payloads import Json, timestamp
from edged.core.text import read_bytes
from edged.events.database import Database
from edged.events.reader import Reader
from edged.events.rows import EventRow

FILE_NAME = "marks.json"  # In the state folder.
MAX_MARKS = 100
MAX_FILE_BYTES = 256 * 1024
LOOK_SIDE = 6  # A look is a grid of so many brightnesses a side, each a hexadecimal digit.


class Mark(BaseModel, frozen=True, allow_inf_nan=False):
    """A track that was no such object: where it was when it was announced, and what it looked like."""

    id: str  # Of the event that was marked.
    time: str  # When the track appeared.
    camera: str
    label: str
    track: int
    box: Box
    look: Annotated[str, Field(pattern=f"^[0-9a-f]{{{LOOK_SIDE**2}}}$")]

    def payload(self, suppressed: int | None = None) -> Json:
        """The mark as it is listed. Only a running camera knows how many detections it has suppressed."""
        return self.model_dump(mode="json", exclude={"look"}) | {"suppressed": suppressed}


class _File(BaseModel):
    version: Literal[1]
    marks: list[Mark]


def read_marks(state_dir: Path) -> list[Mark]:
    """The marks of every camera, oldest first."""
    try:
        os.lstat(path := state_dir / FILE_NAME)
        return _File.model_validate_json(read_bytes(path, MAX_FILE_BYTES)).marks
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise EdgedError(f"cannot read {path}: {error.strerror}", fix="use sudo") from None
    except ValidationError:
        problem = f"{path} is damaged, or was written by a later edged"
        raise EdgedError(problem, fix="restore it from a backup, or delete it and mark again") from None


def add_mark(history: Reader, event_id: str) -> None:
    """Marks the track of an event, unless it is marked already."""
    marks, event = read_marks(history.folder), history.read(partial(_appearance, event_id))
    if _others(marks, event) != marks:
        return
    if len(marks) >= MAX_MARKS:
        raise InputError(f"there are {MAX_MARKS} marks already", fix="undo one, or use `ignore` for the area")
    if not event.look:
        raise InputError(f"{event_id} was stored by an edged without marks", fix="mark a newer visit")
    fields = {"id": event_id, "time": timestamp(event.time), "box": event.look_box}
    _write(history.folder, [*marks, Mark.model_validate(vars(event) | fields)])


def remove_mark(history: Reader, event_id: str) -> None:
    """Undoes the mark with this id, or that of this event's track."""
    marks = read_marks(history.folder)
    rest = [mark for mark in marks if mark.id != event_id]
    if rest == marks and history.read(lambda db: db.find_event(event_id)):
        rest = _others(marks, history.read(partial(_appearance, event_id)))
    if rest == marks:
        raise InputError(f"{event_id!a:.70} is not marked", fix="see `edged mark --list`")
    _write(history.folder, rest)


CHANGES = {"mark": add_mark, "unmark": remove_mark}  # By the name of the daemon's command.


def _others(marks: Sequence[Mark], first: Event) -> list[Mark]:
    """The marks of other tracks. Their numbers start again if the log is lost, so the look counts too."""
    return [m for m in marks if (m.camera, m.track, m.look) != (first.camera, first.track, first.look)]


def _appearance(event_id: str, db: Database) -> Event:
    """The `appeared` event of an event's track."""
    if (row := db.find_event(event_id)) is None:
        fix = "take an id from `edged events`; marks need `history`"
        raise InputError(f"the history has no event {event_id!a:.70}", fix=fix)
    if row.track is None:
        raise InputError(f"{event_id} is of no tracked object", fix="to mend a classifier, teach it again")
    where = "number <= ? AND type = 'appeared' AND camera = ? AND track = ? ORDER BY number DESC LIMIT 1"
    if (first := next(db.select(EventRow, where, row.number, row.camera, row.track), None)) is None:
        raise InputError(f"the history no longer has the start of {event_id}", fix="mark a newer visit")
    return first.event()


def _write(state_dir: Path, marks: list[Mark]) -> None:
    content = _File(version=1, marks=marks).model_dump_json().encode()
    try:
        write_atomically(path := state_dir / FILE_NAME, content, 0o600)
        if os.geteuid() == 0:  # The daemon's user must be able to read what `sudo edged mark` wrote.
            os.chown(path, state_dir.stat().st_uid, -1, follow_symlinks=False)
    except OSError as error:
        raise EdgedError(f"cannot write the marks in {state_dir}: {error.strerror}") from None

"""The log's state: what its events add up to, how far each output has got, and a few notes.

It is saved whole as a checkpoint now and then, and the events since are added again at the start. So a commit
costs the same however much is in view. A copy lies beside the log, for when the checkpoint's page is damaged.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from edged.core.files import write_atomically
from edged.core.payloads import Json, dumps
from edged.events.clock import Epoch
from edged.events.database import FORMAT_VERSION, Database
from edged.events.rows import EventRow, StateRow
from edged.events.tally import Tally

COPY_NAME = "state.json"
CHECKPOINT, CURSORS = "checkpoint", "cursors"  # The rows of the table `state`.

# The events that an output is owed: those after one number and through another. None is all still to come.
Owed = list[tuple[int, int | None]]


@dataclass
class State:
    """All that outlives the process, apart from the history."""

    number: int = 0  # Of the last event that it includes.
    seq: int = 0
    tallies: dict[str, Tally] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    cursors: dict[str, Owed] = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)

    def tally(self, camera: str) -> Tally:
        """A camera's tally, which is made if there is none."""
        return self.tallies.setdefault(camera, Tally())

    def checkpoint(self) -> StateRow:
        """The row in which it is stored."""
        tallies = {camera: tally.to_json() for camera, tally in self.tallies.items()}
        epochs = [list(asdict(epoch).values()) for epoch in self.epochs]
        text = dumps(vars(self) | {"tallies": tallies, "epochs": epochs})
        return StateRow(CHECKPOINT, text.encode(errors="replace").decode())

    @classmethod
    def load(cls, folder: Path, db: Database) -> Self:
        """The last checkpoint, with the events since added."""
        rows = dict(db.select(StateRow))
        stored = json.loads(rows.get(CHECKPOINT) or _read_copy(folder) or "{}")
        state = cls(**stored)
        state.tallies = {camera: Tally.from_json(data) for camera, data in stored.get("tallies", {}).items()}
        state.epochs = [Epoch(*fields) for fields in stored.get("epochs", [])]
        cursors: Json = json.loads(rows[CURSORS]) if CURSORS in rows else state.cursors
        state.cursors = {name: [tuple(span) for span in owed] for name, owed in cursors.items()}
        for row in db.select(EventRow, "number > ? ORDER BY number", state.number):
            if not row.is_damaged:
                state.tally(row.camera).apply(row.event())
                state.number, state.seq = row.number, row.seq
                state._extend_epoch(row)
        # An output may have had events that are damaged now. Their numbers must not be used again.
        lost = max([state.number, *(after for owed in cursors.values() for after, _ in owed)]) - state.number
        state.number, state.seq = state.number + lost, state.seq + lost
        return state

    def _extend_epoch(self, row: EventRow) -> None:
        """Makes the epochs reach to an event. One whose epoch is lost gets one of its own dates."""
        if not self.epochs or self.epochs[-1].number < row.epoch:
            self.epochs.append(Epoch(row.epoch, "", row.time, row.time, 0.0, 0.0, trusted=True))
        if (epoch := self.epochs[-1]).number == row.epoch and not epoch.boot:
            epoch.last_s = max(epoch.last_s, row.time)


def save_copy(folder: Path, checkpoint: StateRow) -> None:
    """Writes the copy of a checkpoint. Raises OSError."""
    for leftover in folder.glob(f".{COPY_NAME}.*"):
        leftover.unlink()
    write_atomically(folder / COPY_NAME, _copy_of(checkpoint.json), 0o600)


def _copy_of(text: str) -> bytes:
    return dumps(
        {"version": FORMAT_VERSION, "checksum": zlib.crc32(text.encode()), CHECKPOINT: text}
    ).encode()


def _read_copy(folder: Path) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        content = (folder / COPY_NAME).read_bytes()
        text: str = json.loads(content)[CHECKPOINT]
        return text if _copy_of(text) == content else None
    return None

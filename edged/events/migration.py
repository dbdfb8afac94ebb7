"""Reads format 1, in which an outbox held the state and the waiting events, and the history was apart."""

import json
import operator
import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from edged.core.payloads import Json, timestamp
from edged.events.clock import EARLIEST_TRUE_TIME, Epoch
from edged.events.database import DISK_ERRORS, Database, NewerFormat, is_corruption
from edged.events.rows import CountRow, EventRow, SpanRow
from edged.events.state import State
from edged.events.sums import sums_of
from edged.events.tally import LineCounts, Tally

OUTBOX, HISTORY = "outbox.sqlite3", "history.sqlite3"

# What a damaged value raises. The OSError is that of a time far out of range.
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError, zlib.error)
# The preset dictionary with which the history deflated its events.
_COMMON_TEXT = (
    b'"picture":"","clip":".mp4","kind":null,"kind_score":0.,"previous":"zone":"already_there":false,'
    b'"duration_s":,"reason":"gone"}"way":"in","line":"","direction":"right"}"direction":"left"}'
    b'{"id":null,"device":"","seq":,"type":null,"camera":null,"time":null,"position_s":,"label":null,'
    b'"score":0.,"track":,"box":[0.,0.,0.,0.]'
)


def old_files(folder: Path) -> list[Path]:
    """The databases of format 1 that a state folder has."""
    return [folder / name for name in (OUTBOX, HISTORY) if (folder / name).exists()]


class Migration:
    """Adds a state folder's files of format 1 to a log, and changes nothing in the folder.

    The log is empty, unless the older version has run again since a migration, as after a failed upgrade.
    """

    def __init__(self, folder: Path, into: Database) -> None:
        self._is_whole = True
        self._folder, self._db, self._state = folder, into, State.load(folder, into)
        self._earlier = self._state.number
        self._epoch = self._state.epochs[-1].number + 1 if self._state.epochs else 0

    def run(self) -> bool:
        """Copies all that can be read, and says whether that was all."""
        self._copy_history()
        self._db.execute("CREATE INDEX events_by_id ON events (id)")
        self._copy_outbox(self._copy_state())
        self._db.execute("DROP INDEX events_by_id")
        dates = "SELECT time FROM events UNION ALL SELECT end FROM coverage"
        select = f"SELECT max(time) FROM ({dates}) WHERE time < ?"
        last = self._db.execute(select, (time.time(),)).fetchone()[0] or EARLIEST_TRUE_TIME
        first = self._db.execute(
            "SELECT min(time) FROM events WHERE number > ?", (self._earlier,)
        ).fetchone()[0]
        first = min(max(first or last, EARLIEST_TRUE_TIME), last)
        self._state.epochs.append(Epoch(self._epoch, "", first, last, 0.0, 0.0, trusted=True))
        self._db.execute("DELETE FROM state")
        self._db.put(self._state.checkpoint())
        return self._is_whole

    def _copy_history(self) -> None:
        columns = ("id", "time", "camera", "type", "label", "kind")
        for *values, rest in self._rows(HISTORY, "events", f"{', '.join(columns)}, rest", "number"):
            try:
                fields = dict(zip(columns, values, strict=True), time=timestamp(values[1]))
                payload = json.loads(zlib.decompressobj(-10, _COMMON_TEXT).decompress(rest))
                self._db.put(self._row({key: fields.get(key, value) for key, value in payload.items()}))
            except _NONSENSE:
                self._is_whole = False
                self._state.number += 1
                left: Json = {"number": self._state.number, **dict(zip(columns, values, strict=True))}
                self._db.put(EventRow._make(map(left.get, EventRow._fields)).as_damaged())
        for *series, total in self._rows(HISTORY, "counts", "*", "start"):
            self._put_if_sound(CountRow._make((*series, "", "", self._epoch, total)))
        for start, camera, line, end, _ in self._rows(HISTORY, "spans", "*", "start"):
            self._put_if_sound(SpanRow(start, camera, line, self._epoch, end))
        # Counts had no way. Those whose events are still there get it from them.
        with_way = sums_of(self._db.select(EventRow, "epoch = ? AND way != ''", self._epoch))
        self._db.merge((row._replace(way="") for row in with_way if isinstance(row, CountRow)), operator.sub)
        self._db.restore_counts()

    def _copy_state(self) -> Json:
        """Takes the tallies and notes, and returns the outbox's other values."""
        values: Json = {}
        for name, text in self._rows(OUTBOX, "state", "*", "name"):
            try:
                values[name] = int(text) if name in ("seq", "sent", "keep_after") else json.loads(text)
                if name.startswith("tally/"):
                    camera = name.removeprefix("tally/")
                    self._state.tallies[camera] = _tally(values[name], self._state.tally(camera))
                elif name.startswith(("paused/", "announce")):
                    self._state.notes[name] = values[name]
            except _NONSENSE:
                self._is_whole = False
        for camera, tally in self._state.tallies.items():
            for line, counts in tally.lines.items():
                if reset := values.get(f"reset/{camera}/{line}"):
                    counts.day, counts.reset_at = reset
        return values

    def _copy_outbox(self, values: Json) -> None:
        """Adds the events that the history had yet to write, and puts last those that wait for the broker."""
        # The first release had neither mark, and -1 is a history that was turned off.
        sent, in_history_through = values.get("sent", 0), values.get("keep_after", 0)
        delivered = self._state.number
        for seq, payload in self._rows(OUTBOX, "events", "seq, payload", "seq"):
            try:
                row = self._row(json.loads(payload), in_history=0 <= in_history_through < seq)
            except _NONSENSE:
                self._is_whole = False
                continue
            if known := next(self._db.select(EventRow, "id = ?", row.id), None):
                self._db.execute("DELETE FROM events WHERE number = ?", (known.number,))
                sound = row if known.is_damaged else known
                self._db.put(sound._replace(number=row.number, in_history=known.in_history))
            else:
                self._db.add_events([row])
            delivered = row.number if seq <= sent else delivered
            self._state.seq = max(self._state.seq, seq)
        self._state.seq = max(self._state.seq, values.get("seq", 0))
        for output, after in (("mqtt", delivered), ("hook", self._state.number)):
            earlier = [(first, last or self._earlier) for first, last in self._state.cursors.get(output, [])]
            self._state.cursors[output] = [*earlier, (after, None)]

    def _put_if_sound(self, row: CountRow | SpanRow) -> None:
        """Format 1 had no checksums, so damage shows only as a value of the wrong type."""
        types = [str if kind is str else int | float for kind in type(row).__annotations__.values()]
        if all(map(isinstance, row, types)):
            self._db.put(row)
        else:
            self._is_whole = False

    def _row(self, payload: Json, in_history: bool = True) -> EventRow:
        """Raises _NONSENSE if damage has taken a field that every event has."""
        row = EventRow.of(payload, self._state.number + 1, self._epoch, in_history)
        if None in (row.time, row.id, row.type, row.camera, row.label):
            raise ValueError
        self._state.number += 1
        return row

    def _rows(self, name: str, table: str, columns: str, key: str) -> Iterator[Any]:
        """The rows of a table in order. Past a damaged page, they are those that can be read from the end."""
        if not (path := self._folder / name).exists():
            return
        with closing(Database.open_unlocked(path)) as old:
            with self._up_to_damage():
                if (version := old.pragma("user_version")) > 1:
                    raise NewerFormat
                if version:  # Otherwise it was never finished.
                    yield from old.execute(f"SELECT {columns} FROM {table} ORDER BY {key}")
                return
            lowest = None
            with self._up_to_damage():
                for row in old.execute(f"SELECT {key}, {columns} FROM {table} ORDER BY {key} DESC"):
                    lowest = row[0]
            with self._up_to_damage():
                yield from old.execute(
                    f"SELECT {columns} FROM {table} WHERE {key} >= ? ORDER BY {key}", [lowest]
                )

    @contextmanager
    def _up_to_damage(self) -> Iterator[None]:
        """Ends the reading inside it at a damaged page or a missing table."""
        try:
            yield
        except DISK_ERRORS as error:
            is_missing = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
            if not (is_corruption(error) or is_missing):
                raise
            self._is_whole = False


def _tally(old: Json, earlier: Tally) -> Tally:
    """Its `in` and `out` were not stored, so they stay None until the config says which way is in."""
    lines = {
        name: {
            "directions": old["crossings"].get(name, {}),
            "by_label": old["label_crossings"].get(name, {}),
            "ways": None,
            "inside": old.get("inside", {}).get(name, 0),
        }
        for name in old["crossings"] | old["label_crossings"]
    }
    tally = Tally.from_json({"zone_states": {}, "kinds": {}} | old | {"lines": lines})
    for name, before in earlier.lines.items():
        counts = tally.lines.setdefault(name, LineCounts(ways=None))
        counts.directions = dict(Counter(counts.directions) + Counter(before.directions))
        for label, directions in before.by_label.items():
            counts.by_label[label] = dict(Counter(counts.by_label.get(label)) + Counter(directions))
        counts.inside += before.inside
    return tally

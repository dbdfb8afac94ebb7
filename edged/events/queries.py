"""Finds events in the history, and writes its rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

from edged.core.errors import InputError, suggestion
from edged.core.events import EventType
from edged.core.payloads import Json
from edged.events.database import Database, intact
from edged.events.periods import ALL_TIME, Period, local_timestamp
from edged.events.reader import Reader
from edged.events.rows import EventRow

MAX_LIMIT = 10_000
BATCH = 500
MEDIA_FOLDER = "media"  # In the state folder. Events name their pictures and clips below it.
COLUMNS = (
    *("time", "camera", "type", "label", "score", "track", "zone", "line", "direction", "way"),
    *("duration_s", "reason", "previous", "kind", "kind_score", "picture", "clip", "id"),
    *("speed_kmh", "command_id", "error", "alert", "message"),
)

_Position = tuple[float, int]  # An event's time and number, by which events are ordered.


@dataclass(frozen=True)
class EventQuery:
    """Which events to list."""

    period: Period = ALL_TIME
    camera: str | None = None
    label: str | None = None  # It matches an event's `kind` too.
    types: tuple[str, ...] = ()
    limit: int | None = None  # Only the newest so many.
    before: str | None = None  # Only those before the event with this id.
    local: bool = False  # Times in the device's time zone, not in UTC.

    def __post_init__(self) -> None:
        if self.limit is not None and not 1 <= self.limit <= MAX_LIMIT:
            raise InputError(f"limit: give a number from 1 to {MAX_LIMIT}")


def parse_types(typed: Iterable[str]) -> tuple[str, ...]:
    """Returns the event types in some texts, each of which may hold several with commas between."""
    names, known = {*",".join(typed).lower().replace(",", " ").split()}, (*get_args(EventType), "alert")
    for name in names.difference(known):
        hint = suggestion(name[:40], known) or f"; the types are {', '.join(known)}"
        raise InputError(f"type: there are no {name[:40]!r} events{hint}")
    return tuple(names)


def find_events(history: Reader, query: EventQuery) -> Iterator[list[Json]]:
    """Yields the events in batches, oldest first. Each batch is a short read, so memory stays flat."""
    after, last = history.read(partial(_bounds, query))
    while rows := history.read(partial(_batch, query, after, last)):
        events = [intact(EventRow, row[2:]) or _damaged(history, row[2:]) for row in rows]
        yield [
            _with_missing(each.payload(), history.folder / MEDIA_FOLDER)
            | ({"time": local_timestamp(each.time)} if query.local else {})
            for each in events
        ]
        if len(rows) < BATCH:
            return
        after = rows[-1][:2]


def find_choices(history: Reader) -> Iterator[list[Json]]:
    """Yields one batch: each camera, label and kind that occur together in the events or the counts."""
    select = (
        "SELECT DISTINCT camera, label, kind FROM events WHERE in_history"
        f" UNION SELECT DISTINCT camera, label, NULL FROM counts LIMIT {MAX_LIMIT}"
    )
    yield [
        {
            key: name
            for key, name in zip(("camera", "label", "kind"), row, strict=True)
            if isinstance(name, str)
        }
        for row in history.read(lambda db: db.execute(select).fetchall())
    ]


def _with_missing(event: Json, media: Path) -> Json:
    """The event, with `missing` listing `picture` or `clip` if the file that it names is not on the disk."""
    missing = [
        key for key in ("picture", "clip") if key in event and not os.access(media / event[key], os.F_OK)
    ]
    return event | {"missing": missing} if missing else event


def _damaged(history: Reader, stored: Any) -> EventRow:
    history.on_damage()
    return EventRow._make(stored[:-1]).as_damaged()


def _bounds(query: EventQuery, db: Database) -> tuple[_Position, _Position]:
    """The position just before the first event to list, and that of the last."""
    after, last = (query.period.start, 0), (query.period.end, 0)
    if query.before is not None:
        found = db.find_event(query.before)  # If that event was dropped, so were those before it.
        last = min(last, (found.time, found.number - 1) if found else after)
    newest = _select(db, query, after, last, "time, number", "DESC", query.limit or 1)
    if not newest:
        return after, after
    return (newest[-1][0], newest[-1][1] - 1) if query.limit else after, newest[0]


def _batch(query: EventQuery, after: _Position, last: _Position, db: Database) -> list[Any]:
    return _select(db, query, after, last, "time, number, *", "ASC", BATCH)


def _select(
    db: Database,
    query: EventQuery,
    after: _Position,
    last: _Position,
    columns: str,
    order: str,
    limit: int,
) -> list[Any]:
    filters = {
        "camera = ?": [query.camera] if query.camera else [],
        "(label = ? COLLATE NOCASE OR kind = ? COLLATE NOCASE)": [query.label] * 2 if query.label else [],
        f"type IN ({', '.join('?' * len(query.types))})": query.types,
        "(time, number) > (?, ?)": after,
        "(time, number) <= (?, ?)": last,
    }
    where = " AND ".join(condition for condition, values in filters.items() if values)
    order = f"ORDER BY time {order}, number {order} LIMIT {limit}"
    select = f"SELECT {columns} FROM events WHERE in_history AND {where} {order}"
    return db.execute(select, [value for values in filters.values() for value in values]).fetchall()


def to_csv(columns: Sequence[str], batches: Iterable[list[Json]]) -> Iterator[str]:
    """Yields a piece of CSV for each batch. The header waits for the first, so a refusal comes before it."""
    header = ",".join(columns) + "\n"
    for batch in batches:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [_cell(row.get(key)) for key in columns] for row in batch
        )
        yield header + text.getvalue()
        header = ""
    yield header


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = "".join(" " if letter < " " else letter for letter in value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

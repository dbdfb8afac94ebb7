"""Compares the line crossings of a replay with true ones, from a CSV as people type or save it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edged.config.camera import LineConfig
from edged.core.errors import InputError, suggestion
from edged.core.events import Event
from edged.core.payloads import Json, rounded
from edged.offline.readers.table import Table

TOLERANCE_S = 1.5

MAX_TRUTH_BYTES = 4 * 1024 * 1024
MAX_TRUTH_COLUMNS = 16_384  # A whole spreadsheet.
COLUMNS = ("position_s", "line", "direction")

_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?) ?s?", re.ASCII
)


class LineCrossing(NamedTuple):
    """One crossing, true or counted."""

    position_s: float
    line: str
    direction: str


@dataclass(frozen=True)
class DirectionScore:
    """The crossings of one line in one direction. `missed` and `extra` are times without a match."""

    line: str
    direction: str
    true: int
    counted: int
    missed: list[float]
    extra: list[float]


def crossings_of(events: Iterable[Event]) -> list[LineCrossing]:
    """The crossings among events."""
    return [LineCrossing(e.position_s, e.line, e.direction) for e in events if e.line and e.direction]


def compare(true: Sequence[LineCrossing], counted: Sequence[LineCrossing]) -> list[DirectionScore]:
    """Matches crossings one to one, on the same line and in the same direction, within the tolerance."""
    scores = []
    for way in sorted({crossing[1:] for crossing in (*true, *counted)}):
        a, b = (sorted(each.position_s for each in side if each[1:] == way) for side in (true, counted))
        scores.append(DirectionScore(*way, len(a), len(b), *_unmatched(a, b)))
    return scores


def totals(scores: Sequence[DirectionScore]) -> Json:
    """The figures over all lines and directions. A share of nothing is null."""
    true, counted = sum(each.true for each in scores), sum(each.counted for each in scores)
    matched = true - sum(len(each.missed) for each in scores)
    return {
        "true": true,
        "counted": counted,
        "count_error": sum(abs(each.counted - each.true) for each in scores),
        "precision": rounded(matched / counted) if counted else None,
        "recall": rounded(matched / true) if true else None,
    }


def _unmatched(true: list[float], counted: list[float]) -> tuple[list[float], list[float]]:
    """The true and the counted times that find no partner. On sorted times, greedy pairing is optimal."""
    missed, extra, i, j = [], [], 0, 0
    while i < len(true) and j < len(counted):
        if abs(true[i] - counted[j]) <= TOLERANCE_S + 1e-9:
            i, j = i + 1, j + 1
        elif true[i] < counted[j]:
            missed.append(true[i])
            i += 1
        else:
            extra.append(round(counted[j], 3))
            j += 1
    return missed + true[i:], extra + [round(time, 3) for time in counted[j:]]


def read_crossings(path: Path, lines: Mapping[str, LineConfig]) -> list[LineCrossing]:
    """Reads rows of `position_s,line,direction`. A header may give the columns in another order."""
    rows = list(Table(path, MAX_TRUTH_BYTES, MAX_TRUTH_COLUMNS).records())
    headings = [[cell.casefold().replace(" ", "_") for cell in cells] for _, cells in rows]
    header = next((index for index, cells in enumerate(headings) if set(COLUMNS) <= set(cells)), -1)
    if not rows:
        raise InputError(f"{path} is empty", fix=f"give it the header {','.join(COLUMNS)}", file=path)
    columns = [headings[header].index(name) for name in COLUMNS] if header >= 0 else [0, 1, 2]
    crossings = []
    for (number, cells), as_headings in zip(rows[header + 1 :], headings[header + 1 :], strict=True):
        if header >= 0 and as_headings == headings[header]:
            continue  # Two files were joined.
        try:
            crossings.append(_crossing(cells, columns, lines))
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}", file=path) from None
    return crossings


def _crossing(cells: Sequence[str], columns: Sequence[int], lines: Mapping[str, LineConfig]) -> LineCrossing:
    if len(cells) <= max(columns) or not all(cells[column] for column in columns):
        raise ValueError(f"expected {','.join(COLUMNS)}, as in 12.5,door,left")
    time, name, direction = (cells[column] for column in columns)
    if not (parts := _TIME.fullmatch(time)):
        raise ValueError(f"{time[:40]!r} is no time; write 75.5 or 1:15.5. A header is {','.join(COLUMNS)}")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
    name = name if name in lines else next((own for own in lines if own.casefold() == name.casefold()), name)
    if name not in lines:
        hint = suggestion(name, lines) or f"; it has {', '.join(lines)}"
        raise ValueError(f"the camera has no line named {name[:64]!r}{hint}")
    if direction.casefold() not in lines[name].directions:
        raise ValueError(f"{name} is crossed {' or '.join(lines[name].directions)}, not {direction[:40]!r}")
    return LineCrossing(3600 * hours + 60 * minutes + seconds, name, direction.casefold())

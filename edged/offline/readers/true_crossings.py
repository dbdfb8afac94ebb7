"""A CSV of true line crossings, as people type it or a spreadsheet saves it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from edged.config.camera import LineConfig
from edged.core.errors import InputError, suggestion
from edged.offline.crossings import LineCrossing
from edged.offline.readers.table import Table

MAX_TRUTH_BYTES = 4 * 1024 * 1024
MAX_TRUTH_COLUMNS = 16_384  # A whole spreadsheet.
COLUMNS = ("position_s", "line", "direction")

_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?) ?s?", re.ASCII
)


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

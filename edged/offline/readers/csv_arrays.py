"""A table with one sample in each row, as spreadsheets and scripts save it."""

import array
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from edged.core.errors import InputError
from edged.core.model import Tensor, Tensors
from edged.offline.readers.numbers import decimal_mark, is_number, is_text, parse_number
from edged.offline.readers.table import Row, Table

log = logging.getLogger(__name__)

MAX_CSV_BYTES = 32 * 1024 * 1024
MAX_TITLE_ROWS = 50
MAX_OTHER_COLUMNS = 16_384  # Beside those that the model takes. A whole spreadsheet fits.

# Headings of columns that describe a sample and are no part of it. pandas gives its index none.
_NOT_FEATURES = re.compile(r"|unnamed: 0|id|index|label|class|target|date|time|timestamp")
_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean|gesamt|summe|somme|totale|totaal|итого|合计|合計)[ :]*",
    re.IGNORECASE,
)


def read_csv(path: Path, widths: Mapping[str, int]) -> Tensors:
    """Reads an array for each input, which takes `widths[name]` numbers, with a row for each sample."""
    table = Table(path, MAX_CSV_BYTES, sum(widths.values()) + MAX_OTHER_COLUMNS)
    top = list(islice(table.rows(), MAX_TITLE_ROWS + 1))
    header, columns = _columns_by_name(top, widths, path) or _columns_in_order(table, top, widths)
    wanted = [column for group in columns.values() for column in group]
    values = _numbers(table, header, wanted)
    ends = np.cumsum(list(widths.values()))
    return dict(zip(widths, np.split(values, ends[:-1], axis=1), strict=True))


_Layout = tuple[Row | None, dict[str, list[int]]]  # The row above the samples, and each input's columns.


def _columns_by_name(top: Sequence[Row], widths: Mapping[str, int], path: Path) -> _Layout | None:
    for number, row in enumerate(top, 1):
        columns = {name: _columns_of(name, row) for name in widths}
        if all(len(columns[name]) == width for name, width in widths.items()):
            return [row, *takewhile(_is_words, top[number:])][-1], columns  # Units may follow the names.
    if len(widths) > 1:  # A model file lists its inputs in no useful order.
        names = (
            name if width == 1 else f"{name}_0 to {name}_{width - 1}"
            for name, width in sorted(widths.items())
        )
        raise InputError(
            f"{path}: the model has several inputs, so a header must name each once: {', '.join(names)}"
        )
    return None


def _columns_of(name: str, header: Row) -> list[int]:
    """The columns headed NAME, or else NAME_0, NAME1 or NAME[2], in the order of their numbers."""
    headings = [cell.lstrip("#").casefold() for cell in header.cells]
    if exact := [column for column, heading in enumerate(headings) if heading == name.casefold()]:
        return exact
    numbered = re.compile(rf"{re.escape(name.casefold())}[_ .\[]?(\d{{1,9}})\]?")
    matches = ((numbered.fullmatch(heading), column) for column, heading in enumerate(headings))
    return [column for _, column in sorted((int(match[1]), column) for match, column in matches if match)]


def _columns_in_order(table: Table, top: Sequence[Row], widths: Mapping[str, int]) -> _Layout:
    ((name, width),) = widths.items()
    header = _header(top, width)
    rows = list(islice(_samples(table, header), MAX_TITLE_ROWS))
    if not rows:
        raise InputError(f"{table.path} has no rows of numbers")
    first = rows[0]
    headings = dict(enumerate(header.cells if header else ()))
    every = range(max(len(first.cells), len(headings)))
    columns = [column for column in every if not (column in headings and _describes(headings[column]))]
    if len(columns) > width:
        columns = [column for column in columns if any(is_number(row.cell(column)) for row in rows)]
    left_out = ", ".join(headings.get(column) or str(column + 1) for column in every if column not in columns)
    if len(columns) != width:
        beside = f" (no input is in column {left_out[:200]})" if left_out else ""
        raise InputError(
            f"{table.path}:{first.line}: the model takes {width} numbers, and this row has "
            f"{len(columns)} values{beside}; keep one column for each, and with decimal commas separate by ;"
        )
    if left_out:
        log.info("%s: left out column %.200s, which holds no input", table.path, left_out)
    return header, {name: columns}


def _describes(heading: str) -> bool:
    return bool(_NOT_FEATURES.fullmatch(heading.lower()))


def _header(top: Sequence[Row], width: int) -> Row | None:
    """The last row of words above the first whole sample."""
    header = None
    for row in top:
        if row.cells == ["", *map(str, range(width))]:  # pandas numbers the columns that have no name.
            return row
        if sum(map(is_number, row.cells)) >= width:
            break
        if _is_words(row):
            header = row
    return header


def _samples(table: Table, header: Row | None) -> Iterator[Row]:
    return (row for row in table.records(header) if not _is_summary(row))


def _is_summary(row: Row) -> bool:
    """Whether it starts with a word such as Total."""
    return bool(_SUMMARY.fullmatch(next(filter(None, row.cells))))


def _is_words(row: Row) -> bool:
    return any(map(is_text, row.cells)) and not any(map(is_number, row.cells))


def _numbers(table: Table, header: Row | None, columns: Sequence[int]) -> Tensor:
    """The values of these columns, as integers if every one is written as an integer."""
    mark = decimal_mark(row.cell(column) for row in _samples(table, header) for column in columns)
    most = max(len(header.cells) if header else 0, max(columns) + 1)
    values, whole = array.array("d"), True
    summaries, last_line = [], 0
    for row in table.records(header):
        if _is_summary(row):
            summaries.append(str(row.line))
            continue
        last_line = row.line
        try:
            if any(map(is_number, row.cells[most:])):
                raise ValueError(
                    f"this row has {len(row.cells)} values for {most} columns; is a decimal comma unquoted?"
                )
            if empty := [column for column in columns if not row.cell(column)]:
                heading = header.cell(empty[0])[:80] if header else ""
                raise ValueError(f"a value is missing in column {heading or empty[0] + 1}")
            numbers = [parse_number(row.cell(column), mark) for column in columns]
        except ValueError as error:
            raise InputError(f"{table.path}:{row.line}: {error}") from None
        whole = whole and all(isinstance(number, int) for number in numbers)
        values.extend(numbers)
    if not values:
        raise InputError(f"{table.path} has no rows of numbers")
    rows = np.frombuffer(values).reshape(-1, len(columns))
    if summaries:
        log.warning("%s: left out line %.200s, which is a total or a mean", table.path, ", ".join(summaries))
    elif _ends_in_sums(rows):
        log.warning(
            "%s:%d: this row is the sum of the rest; if it is no sample, remove it", table.path, last_line
        )
    return rows.astype(np.int64 if whole else np.float64, copy=False)


def _ends_in_sums(rows: Tensor) -> bool:
    """Finds a row of totals under any other name, or under none."""
    return len(rows) > 2 and bool(rows[-1].any()) and np.allclose(rows[:-1].sum(axis=0), rows[-1], rtol=1e-3)

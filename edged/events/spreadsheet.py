"""Rows of the history as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from edged.core.payloads import Json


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

"""The rows of a CSV file, as spreadsheets, scripts and people save it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edged.core.errors import InputError, TooLarge
from edged.core.text import read_text
from edged.offline.readers.numbers import tidy

_REMARK = re.compile(r"```|#(?![A-Z/0]+[!?]?$)")  # #N/A and its kin are values gone wrong.


class Row(NamedTuple):
    """A row's line number, and its cells without the empty ones that end it."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """The text in a column, which is empty beyond the row's end."""
        return self.cells[column] if column < len(self.cells) else ""


class Table:
    """A CSV file, with the separator that it declares or seems to have."""

    def __init__(self, path: Path, max_bytes: int, max_columns: int) -> None:
        self.path, self._max_columns = path, max_columns
        self._text = read_text(path, max_bytes)
        if declared := re.match(r'"?sep=(.)"?[^\w\n]*$', self._text, re.IGNORECASE | re.MULTILINE):
            self._text = self._text[declared.end() :]
        self._separator = declared[1] if declared else _likely_separator(self._text)

    def rows(self) -> Iterator[Row]:
        """The rows that are not empty."""
        # numpy.savetxt's mark before a header is no column.
        lines = (line[0].replace("# ", "#", 1) for line in re.finditer(r"[^\n]*\n|[^\n]+", self._text))
        try:
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
            for record in reader:
                if len(record) > self._max_columns:
                    problem = f"this row is past the limit of {self._max_columns:,} columns"
                    raise TooLarge(f"{self.path}:{reader.line_num}: {problem}; give each sample its own row")
                cells = [tidy(cell) for cell in record]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Row(reader.line_num, cells)
        except (csv.Error, ValueError, TypeError) as error:
            raise InputError(f"{self.path} is not CSV ({error}); is a quote left open?") from None

    def records(self, header: Row | None = None) -> Iterator[Row]:
        """The rows below the header, without remarks."""
        after = header.line if header else 0
        return (row for row in self.rows() if row.line > after and not _REMARK.match(row.cells[0]))


def _likely_separator(text: str) -> str:
    """Guesses from the last lines, which hold no title. A comma comes last, as it may be a decimal mark.

    csv.Sniffer fails on a short table that has a title or rows of unequal length.
    """
    ending = re.sub(r'"[^"\n]*"', "", text[-65536:]).split("\n")
    lines = [line.strip() for line in ending if line.strip() and not line.startswith("#")][-20:]
    counts = {mark: sum(mark in line for line in lines) for mark in ";\t|,"}
    return next((mark for mark, count in counts.items() if count * 2 > max(counts.values())), " ")

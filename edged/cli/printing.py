"""Lines, tables and progress bars. Labels and file names come from outside, so they are escaped."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from edged.core.errors import EdgedError
from edged.core.payloads import Json, dumps
from edged.core.text import printable


def print_line(text: str = "") -> None:
    """Prints one line that is safe for a terminal."""
    encoding = sys.stdout.encoding
    click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), sys.stdout)


def print_json(payload: Json) -> None:
    """Prints one object as a line of JSON."""
    # UTF-8 in any locale. A file name in another encoding gets a ? for each byte that is not UTF-8.
    click.echo(dumps(payload).encode(errors="replace"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints aligned columns. Lines are never wrapped or cut, so that they can be copied and searched."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), sys.stdout, bold=number == 0 or None)


class Failures:
    """Reports each bad input as it is met, so that the rest can go on."""

    def __init__(self, quiet: bool = False) -> None:
        self.count, self._quiet = 0, quiet

    def report(self, error: EdgedError) -> None:
        """Prints and counts one failure."""
        self.count += 1
        if not self._quiet:
            click.echo(printable(str(error)), sys.stderr)

    def exit_if_any(self) -> None:
        """Exits with status 1 if anything has failed."""
        if self.count:
            sys.exit(1)


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function that takes how many are done and the total. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)

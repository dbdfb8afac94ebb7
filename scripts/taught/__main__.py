"""The command line of scripts/doors."""

import tempfile
from collections import Counter
from pathlib import Path

import click
import pytest

from edged.offline.crossings import totals
from scripts.taught.clips import EMPTY, THREE_LINES, Door, lessons
from tests.support import needs

HEADER = "| clip | frames | found | CPU s | MiB | true | count error | at dusk | invented elsewhere |"


@click.command()
@click.argument("names", nargs=-1)
@click.option("--keep", type=click.Path(path_type=Path), metavar="FOLDER", help="Keep what is made there.")
def main(names: tuple[str, ...], keep: Path | None) -> None:
    """Teaches a detector from the start of each door clip, and counts on the rest with `edged replay`.

    It counts again in gray, dim and noisy light, and on wind, snow and a light that comes on, where nothing
    crosses. It prints a Markdown table, and then the time of each mistake.
    """
    try:
        if unknown := set(names) - set(lessons()):
            raise click.UsageError(f"no clip is named {unknown.pop()}; there are {', '.join(lessons())}")
        with tempfile.TemporaryDirectory() as folder:
            _measure({name: Door(name, Path(keep or folder, name).absolute()) for name in names or lessons()})
    except pytest.skip.Exception as error:
        raise click.ClickException(str(error)) from None


def _measure(doors: dict[str, Door]) -> None:
    click.echo(f"{HEADER}\n{'| --- ' * (HEADER.count('|') - 1)}|")
    sums, mistakes = Counter(), []
    for name, door in doors.items():
        report = door.teach()
        scores = {"day": door.score(door.video), "dusk": door.score(door.at_dusk())}
        invented = [
            (clip, each)
            for clip in EMPTY
            for each in door.crossings(needs.shared(f"data/{clip}"), THREE_LINES)
        ]
        counts = {light: totals(ways)["count_error"] for light, ways in scores.items()}
        counts = {"true": totals(scores["day"])["true"], **counts, "invented": len(invented)}
        sums.update(counts)
        found = f"{report['found']} of {report['objects']}"
        _print_row(name, report["samples"], found, f"{report['cpu_s']:.0f}", report["mib"], *counts.values())
        mistakes += [f"{name}, on {clip}: {each}" for clip, each in invented]
        mistakes += [
            f"{name}, {light}, {way.direction}: missed {way.missed}, extra {way.extra}"
            for light, ways in scores.items()
            for way in ways
            if way.missed or way.extra
        ]
    _print_row("all", *[""] * 4, *sums.values())
    click.echo("\n".join(["", *mistakes]))


def _print_row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


main(prog_name="scripts/doors")

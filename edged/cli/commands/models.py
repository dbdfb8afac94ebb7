"""`edged models`: the catalog of public models."""

from pathlib import Path

import click

from edged.cli.options import json_option, size_option
from edged.cli.printing import print_json, print_line, print_table, progress
from edged.core.geometry import Size
from edged.model import catalog


@click.group("models")
def command() -> None:
    """List and download public models."""


@command.command("list")
@json_option
def list_models(as_json: bool) -> None:
    """Show the catalog. Nothing is downloaded."""
    if not as_json:
        rows = [_row(name, entry) for name, entry in catalog.CATALOG.items()]
        print_table(("name", "task", "licence", "speed", "accuracy", "what it sees"), rows)
        print_line()
        print_line("Speed is the CPU time of one inference on an x86-64 PC; `edged bench` times this device.")
        print_line("Accuracy is measured on small sets of pictures, on x86-64. - is unmeasured.")
        print_line("Any command takes a name as its MODEL. To save the files: edged models pull NAME")
        return
    for name, entry in catalog.CATALOG.items():
        print_json(
            {
                "name": name,
                "task": entry.task,
                "description": entry.description,
                "licence": entry.licence,
                "url": f"{catalog.ORIGIN}/{entry.model.path}",
                "sha256": entry.model.sha256,
                "made": entry.is_made,
                "cpu_ms": entry.cpu_ms,
                "accuracy": entry.accuracy and entry.accuracy._asdict(),
            }
        )


def _row(name: str, entry: catalog.Entry) -> tuple[str, ...]:
    speed = f"{entry.cpu_ms:g} ms" if entry.cpu_ms else "-"
    accuracy = f"{entry.accuracy.value:g} {entry.accuracy.metric}" if entry.accuracy else "-"
    return name, entry.task, entry.licence, speed, accuracy, entry.description


@command.command()
@click.argument("name")
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=".",
    help="Where to make the folder NAME.  [default: here]",
)
@click.option(
    "--mirror",
    metavar="URL",
    envvar=catalog.MIRROR_VARIABLE,
    show_envvar=True,
    help=f"A server that has the same paths as {catalog.ORIGIN}.",
)
@size_option
@json_option
def pull(name: str, folder: Path, mirror: str | None, size: Size | None, as_json: bool) -> None:
    """Download a model, and print its path. Its labels come too, and each file's SHA-256 is checked."""
    with progress("bytes") as show:
        model, labels = catalog.pull(name, folder, mirror, show, size)
    if as_json:
        print_json({"name": name, "path": str(model), "labels": labels and str(labels)})
    else:
        print_line(str(model))

"""What `edged events` and `edged counts` share: their options, and the way to the history."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from edged.cli.options import config_option, json_option
from edged.cli.printing import print_json
from edged.config.loader import load_config
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.payloads import Json
from edged.daemon.control import ask
from edged.events.queries import to_csv
from edged.events.reader import Reader


def history_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that both commands take."""
    options: list[Callable[[Any], Any]] = [
        config_option,
        click.option("--since", metavar="TIME", help="From then on: 2h, 7d, 14:00 or 2026-03-29T14:00."),
        click.option("--day", metavar="DAY", help="today, yesterday, 2026-03-29, or FIRST..LAST."),
        click.option("--camera", metavar="NAME", help="Only this camera."),
        click.option("--label", metavar="LABEL", help="Only this label or kind."),
        click.option("--local", is_flag=True, help="Give times in CSV and JSON in local time, not in UTC."),
        json_option,
        click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def open_history(config_path: Path, camera: str | None) -> tuple[Config, Reader]:
    """Returns a config and its history, once a running daemon has written all that it knows."""
    file = load_config(config_path)
    config = file.config
    try:
        answer = ask(config_path, "history") or {}
    except EdgedError as error:
        answer = {"problem": str(error)}
    history = Reader(Path(answer.get("state_dir", file.state_dir)))
    history.check_camera(camera, config.cameras)
    if problem := answer.get("problem"):
        click.echo(f"The latest events may be missing: {problem}", err=True)
    if config.history is None:
        click.echo(f"{config_path} has history: false, so nothing new is kept.", err=True)
    elif not history.exists():
        click.echo(f"There is no history in {history.folder} yet.", err=True)
    return config, history


def print_rows(columns: Sequence[str], batches: Iterable[list[Json]], as_json: bool, as_csv: bool) -> None:
    """Prints a JSON object a line, or else CSV. Both are UTF-8 in any locale."""
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    if as_json:
        for batch in batches:
            for row in batch:
                print_json(row)
    else:
        for piece in to_csv(columns, batches):
            click.echo(piece.encode(errors="replace"), nl=False)

"""`edged events`: past events from the history."""

import time
from itertools import chain
from pathlib import Path

import click

from edged.cli.history import history_options, open_history, print_rows
from edged.cli.printing import print_line
from edged.cli.watch_text import event_words
from edged.events.periods import parse_period
from edged.events.queries import COLUMNS, EventQuery, find_events, parse_types


@click.command("events")
@history_options
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Only these types, as in left,crossed.")
@click.option("--limit", type=int, metavar="N", help="Only the newest N.")
def command(
    config_path: Path,
    since: str | None,
    day: str | None,
    camera: str | None,
    label: str | None,
    local: bool,
    as_json: bool,
    as_csv: bool,
    types: tuple[str, ...],
    limit: int | None,
) -> None:
    """List past events, oldest first. The daemon need not run."""
    for_people = not (as_json or as_csv)
    period = parse_period(since, day, time.time())
    query = EventQuery(period, camera, label, parse_types(types), limit, local=local or for_people)
    _, history = open_history(config_path, camera)
    batches = find_events(history, query)
    if not for_people:
        print_rows(COLUMNS, batches, as_json, as_csv)
        return
    event = None
    for event in chain.from_iterable(batches):
        saved = (f"media/{event[key]}" for key in ("picture", "clip") if event.get(key))
        when = event["time"][:19].replace("T", " ")
        print_line("  ".join((when, event["id"], event["camera"], event_words(event), *saved)))
    if event is None:
        click.echo("No events were found.", err=True)

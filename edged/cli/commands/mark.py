"""`edged mark`: tells a camera that something it announced was no such object."""

from pathlib import Path

import click

from edged.cli.history import open_history
from edged.cli.options import config_option, json_option
from edged.cli.printing import print_json, print_line
from edged.core.payloads import Json
from edged.daemon.control import ask
from edged.events.marks import CHANGES, read_marks

MAX_ID_LENGTH = 70


@click.command("mark")
@config_option
@json_option
@click.option("--list", "is_listing", is_flag=True, help="List the marks, and what each has suppressed.")
@click.option("--undo", metavar="EVENT_ID", help="Take a mark back.")
@click.argument("event_id", required=False)
@click.argument("verdict", type=click.Choice(["wrong"]), required=False, metavar="[wrong]")
def command(
    config_path: Path,
    as_json: bool,
    is_listing: bool,
    undo: str | None,
    event_id: str | None,
    verdict: str | None,
) -> None:
    """Say that a visit was no such object.

    Its camera then stops announcing that thing in that place.
    EVENT_ID is that of any event of the visit, from `edged events`. The daemon need not run.
    """
    if [is_listing, bool(undo), bool(event_id)].count(True) != 1 or bool(event_id) != bool(verdict):
        raise click.UsageError("give one of: EVENT_ID wrong, --undo EVENT_ID, or --list")
    given = ascii((undo or event_id or "").strip())[1:-1][:MAX_ID_LENGTH]
    marks = _carry_out(config_path, "unmark" if undo else "mark" if event_id else "marks", given)
    if as_json:
        for mark in marks:
            print_json(mark)
    elif undo:
        print_line(f"undid the mark of {given}")
    elif event_id:
        print_line(f"marked {given}: it is hidden while it stays there, but whatever comes there is not")
    elif not marks:
        click.echo("Nothing is marked.", err=True)
    else:
        for mark in marks:
            count = "" if mark["suppressed"] is None else f"  {mark['suppressed']} detections suppressed"
            print_line("{id}  {time}  {camera}  {label} #{track} at {box}".format_map(mark) + count)


def _carry_out(config_path: Path, name: str, event_id: str) -> list[Json]:
    """Has the daemon do it, or does it here if none runs."""
    if answer := ask(config_path, f"{name} {event_id}"):
        return list(answer["marks"])
    _, history = open_history(config_path, None)
    if change := CHANGES.get(name):
        change(history, event_id)
    return [mark.payload() for mark in read_marks(history.folder)]

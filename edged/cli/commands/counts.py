"""`edged counts`: the history's counts for each hour or other interval."""

import time
from pathlib import Path

import click

from edged.cli.history import history_options, open_history, print_rows
from edged.events.counts import CountQuery, count_columns, find_counts
from edged.events.periods import INTERVALS, parse_period


@click.command("counts")
@history_options
@click.option(
    "--by",
    type=click.Choice(INTERVALS, case_sensitive=False),
    default="hour",
    show_default=True,
    help="The time that each row covers.",
)
@click.option("--zones", is_flag=True, help="Give the zones' entries, stays, peaks and speeds.")
@click.option("--kinds", is_flag=True, help="Split the rows by kind.")
def command(
    config_path: Path,
    since: str | None,
    day: str | None,
    camera: str | None,
    label: str | None,
    local: bool,
    as_json: bool,
    as_csv: bool,
    by: str,
    zones: bool,
    kinds: bool,
) -> None:
    """Print a day's counts by the hour, as CSV. The day is today unless told."""
    now = time.time()
    period = parse_period(since, day, now, default_day="today")
    query = CountQuery(period, by, camera, label, local, zones, kinds)
    config, history = open_history(config_path, camera)
    columns = count_columns(history, query, config.cameras)
    print_rows(columns, find_counts(history, query, config.cameras, now), as_json, as_csv)

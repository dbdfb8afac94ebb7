"""The printing of findings, and the --user flag, for `edged doctor` and `edged init`."""

from typing import TextIO

import click

from edged.config.installed import SERVICE_CONFIG, SERVICE_USER
from edged.core.text import printable
from edged.doctor.finding import Finding

_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "in_use": "cyan"}

user_option = click.option(
    "--user",
    metavar="NAME",
    help="Try everything as the service would, running as this user.  "
    f"[default: {SERVICE_USER} for a config in {SERVICE_CONFIG.parent}]",
)


def print_finding(finding: Finding, stream: TextIO) -> None:
    """Prints a check's status and message, and its fix below."""
    word = "FAIL" if finding.status == "fail" else finding.status.replace("_", " ")
    subject = " ".join(dict.fromkeys((finding.check, finding.name or finding.check)))
    status = click.style(f"{word:6}", fg=_COLOURS.get(finding.status))
    click.echo(f"{status}  {printable(f'{subject}: {finding.message}')}", stream)
    if finding.fix:
        click.echo(f"{'':6}  fix: {printable(finding.fix)}", stream)

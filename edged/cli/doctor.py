"""`edged doctor`: tries each real part."""

import click

from edged.cli.options import config_option


@click.command("doctor")
@config_option
def command(config_path: object) -> None:
    """Try each part, and say how to fix what fails."""
    raise click.ClickException("not available yet")

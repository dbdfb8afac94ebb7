"""`edged init`: writes a first config."""

import click

from edged.cli.options import config_option


@click.command("init")
@config_option
def command(config_path: object) -> None:
    """Write a first config, trying each answer."""
    raise click.ClickException("not available yet")

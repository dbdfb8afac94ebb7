"""`edged reload`: has the running daemon read its config again."""

from pathlib import Path

import click

from edged.cli.options import config_option
from edged.core.errors import ConfigError, EdgedError
from edged.daemon.control import ask


@click.command("reload")
@config_option
def command(config_path: Path) -> None:
    """Tell the running daemon to reload, and wait for its answer."""
    try:
        answer = ask(config_path, "reload")
    except ConfigError as error:
        raise ConfigError(f"{error}\nNothing has changed: the daemon goes on as before.") from None
    if answer is None:
        raise EdgedError(f"no edged runs {config_path}", fix="start it, or name its config with -c")
    click.echo(f"applied {config_path}")

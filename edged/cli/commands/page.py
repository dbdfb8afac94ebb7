"""`edged page`: prints a link that signs a browser in to the live page."""

import socket
from pathlib import Path

import click

from edged.cli.options import config_option
from edged.config.network import HttpConfig
from edged.core.errors import EdgedError
from edged.daemon.control import ask
from edged.outputs.web.credentials import sign_in_link

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


@click.command("page")
@config_option
@click.option("--token", "only_token", is_flag=True, help="Print only the token, for a program to send.")
def command(config_path: Path, only_token: bool) -> None:
    """Print a link that signs a browser in to the live page."""
    if (answer := ask(config_path, "page")) is None:
        raise EdgedError(f"no edged runs {config_path}", fix="start it, or name its config with -c")
    http, token = HttpConfig(listen=answer["listen"]), answer["token"]
    if only_token:
        click.echo(token)
    elif loopback := _LOOPBACK_OF_WILDCARD.get(http.host):
        for host in (loopback, f"{socket.gethostname().partition('.')[0]}.local"):
            click.echo(sign_in_link(f"{host}:{http.port}", token))
    else:
        click.echo(sign_in_link(http.listen, token))

"""`edged cameras`: finds cameras, and lists their streams."""

import sys
from pathlib import Path

import click

from edged.cli.found_cameras import parse_host, print_cameras, search_host
from edged.cli.options import config_option, json_option
from edged.cli.printing import print_json, print_line
from edged.config.values import read_secret
from edged.core.errors import EdgedError
from edged.core.payloads import Json
from edged.sources.discovery.found import FoundCamera


@click.command("cameras")
@click.argument("host", required=False)
@click.option("--username", metavar="NAME", help="The login at HOST. Its password is asked for.")
@click.option(
    "--password-file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="A file that holds the password, in place of the question.",
)
@config_option
@json_option
def command(
    host: str | None, username: str | None, password_file: Path | None, config_path: Path, as_json: bool
) -> None:
    """Find cameras, and list their streams.

    It lists USB and Pi cameras, and the ONVIF cameras on the local network. Given a HOST or HOST:PORT, it
    asks that camera by ONVIF, and then tries the common makers' RTSP paths. With a login, it accepts only
    the certificates that the config's daemon knows for that host, if there are any.
    """
    from edged.sources.discovery.search import find_cameras

    if password_file and not username:
        raise click.UsageError("--password-file needs --username")
    if host is None:
        if username:  # Any device could answer the search, and so learn the login or lock the account.
            raise click.UsageError("a login is sent to one camera only; name its HOST")
        cameras = list(find_cameras())
    elif server := parse_host(host):
        cameras = [search_host(*server, username, _password(password_file) if username else "")]
    else:
        raise click.UsageError("give the camera as HOST or HOST:PORT, and its login with --username")
    if not cameras:
        raise EdgedError(
            "no camera was found; a network camera answers only with ONVIF switched on, "
            "so try its address: edged cameras HOST"
        )
    if as_json:
        for camera in cameras:
            print_json(_payload(camera))
        return
    print_cameras(cameras)
    print_line()
    print_line("Use one as a camera's source:, or run: edged init. The smallest stream costs the least CPU.")


def _password(file: Path | None) -> str:
    if file:
        return read_secret(file)
    if not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError("there is no terminal to ask for the password in; give --password-file")
    password: str = click.prompt("Password", default="", show_default=False, hide_input=True, err=True)
    return password


def _payload(camera: FoundCamera) -> Json:
    streams = [
        {"source": each.shown, "codec": each.codec, "size": each.size, "fps": each.fps}
        for each in camera.streams
    ]
    about = {"kind": camera.kind, "address": camera.address, "name": camera.name or None}
    return about | {"streams": streams, "problem": camera.problem}

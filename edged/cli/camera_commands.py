"""What the commands share that tell the running daemon to do something with a camera."""

from pathlib import Path

import click

from edged.cli.options import config_option
from edged.cli.printing import print_line
from edged.core.errors import EdgedError
from edged.daemon.control import ask


def camera_command(name: str, done: str, summary: str) -> click.Command:
    """A command that passes the daemon's command of that name on, and then prints `done` and the camera."""

    @click.command(name, help=f"{summary}\n\nWithout CAMERA, every camera is meant.")
    @config_option
    @click.argument("camera", required=False)
    def command(config_path: Path, camera: str | None) -> None:
        if camera == "":
            raise click.UsageError("CAMERA is empty; name one, or leave it out for all")
        if ask(config_path, f"{name.replace('-', '_')} {camera or ''}") is None:
            raise EdgedError(f"no edged runs {config_path}", fix="start it, or name its config with -c")
        print_line(f"{done} {camera or 'every camera'}")

    return command

"""The `edged` command: finds a subcommand, and turns expected failures into exit statuses."""

import importlib
import os
import sys
import warnings
from typing import Any

import click

from edged import __version__
from edged.cli.logs import fill_closed_streams
from edged.cli.options import INVALID_CONFIG
from edged.core.errors import ConfigError, EdgedError

# Each is a module here with a `command`. Only the one in use is imported, which keeps the daemon small.
COMMANDS = (
    *("run", "check", "set", "reload", "init", "cameras", "doctor", "watch", "replay", "score"),
    *("page", "pause", "resume", "accept-view", "alerts", "events", "counts", "mark", "backup", "restore"),
    *("infer", "inspect", "eval", "compare", "bench", "optimize", "models", "teach", "collect"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = cmd_name.replace("-", "_")
        command: click.Command = importlib.import_module(f"edged.cli.commands.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EdgedError as error:
            click.echo(error, err=True)
            sys.exit(INVALID_CONFIG if isinstance(error, ConfigError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="edged")
def edged() -> None:
    """Run a TensorFlow Lite model on cameras and publish what it sees over MQTT."""


def main() -> None:
    """Runs the `edged` command."""
    fill_closed_streams()
    # Set before numpy and OpenCV load: their thread pools spin while idle, and the work here is small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package.
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Of odd metadata, and of sizes that edged refuses.
    edged(prog_name="edged")

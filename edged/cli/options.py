"""The flags and the exit status that several commands share."""

import math
import os
import re
from pathlib import Path
from typing import Any

import click

from edged.config.installed import SERVICE_CONFIG
from edged.doctor.account import environment_beside

INVALID_CONFIG = 78  # EX_CONFIG, the exit status on which systemd does not restart the service.
SIDES = range(64, 1281, 32)  # Of a detector's input.


class NumberRange(click.FloatRange):
    """A number within a range. Click's own type lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Reads a flag's value."""
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail("give a number", param, ctx)
        return number


def _with_service_environment(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
    """Loads the service's variables for a config in its folder, so that ${NAME} means the same here."""
    if path.absolute().parent == SERVICE_CONFIG.parent:
        for name, value in environment_beside(path).items():
            os.environ.setdefault(name, value)
    return path


config_option = click.option(
    "-c",
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),
    default=SERVICE_CONFIG,
    callback=_with_service_environment,
    envvar="EDGED_CONFIG",
    show_default=True,
    show_envvar=True,
    metavar="FILE",
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def _size(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,5})\s*(?:[x×*,]\s*(\d{1,5})\s*)?", text, re.IGNORECASE)
    width, height = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if width not in SIDES or height not in SIDES:
        raise click.BadParameter(
            f"give two multiples of {SIDES.step} from {SIDES[0]} to {SIDES[-1]}, as in 416x256"
        )
    return width, height


size_option = click.option(
    "--size",
    metavar="WxH",
    callback=_size,
    help="Another input size, in the camera's shape: 416x256 for 16:9.",
)

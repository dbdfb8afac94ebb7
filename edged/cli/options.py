"""What several commands share."""

from pathlib import Path

import click

INVALID_CONFIG = 78  # EX_CONFIG, the exit status on which systemd does not restart the service.

config_option = click.option(
    "-c",
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),
    default="/etc/edged/edged.yaml",
    envvar="EDGED_CONFIG",
    show_default=True,
    show_envvar=True,
    metavar="FILE",
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")

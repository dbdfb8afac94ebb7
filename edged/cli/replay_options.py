"""What `edged replay` and `edged score` share: their options, and opening the camera that those name."""

import click

from edged.api.replaying import MAX_INFERENCE_MS, Replayer, UnknownCamera
from edged.cli.options import NumberRange
from edged.config.loader import ConfigFile

camera_option = click.option(
    "--camera", "name", metavar="NAME", help="Whose settings to use, if there are several."
)
inference_ms_option = click.option(
    "--inference-ms",
    type=NumberRange(0, MAX_INFERENCE_MS),
    default=0,
    metavar="N",
    help="Replay as on a board where an inference takes this long.",
)


def open_replayer(file: ConfigFile, name: str | None) -> Replayer:
    """Loads the models of the camera that --camera names. A wrong name is a usage error."""
    try:
        return Replayer(file, name)
    except UnknownCamera as error:
        raise click.UsageError(str(error)) from None

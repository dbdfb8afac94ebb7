"""The command behind scripts/demo."""

import math
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from edged.cli.model_options import model_file
from edged.config.camera import CameraConfig
from edged.config.source import parse_source
from edged.core.errors import EdgedError
from edged.model.catalog import CATALOG, DEFAULT_DETECTOR, Size
from edged.outputs.web.credentials import own_token, sign_in_link
from edged.sources.probe import probe
from edged.tflite.model_file import read_model
from scripts.conveyor.broker import HOST, free_port, start_broker, subscribe
from scripts.conveyor.daemon import FPS, TOPICS, Setup, counts_as_it_began, running_daemon
from scripts.conveyor.follower import FIRST_RESULT_S, Follower
from scripts.conveyor.scene import MODEL, Conveyor
from scripts.conveyor.verdict import verdict

SHORTEST_LAP_S, LONGEST_LAP_S = 8, 20
NOT_JUDGED = "The true counts are known only for the line gate as it was, with the whole belt in view."


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--seconds", type=click.IntRange(1, 10**6), metavar="N", help="End after this long.")
@click.option("--source", help="A camera or video, as in the config: 0, picamera, rtsp://..., clip.mp4.")
@click.option("--model", help=f"A .tflite file, or one to download: {', '.join(CATALOG)}.")
@click.option("--labels", type=click.Path(path_type=Path), help="A label file for that model.")
@click.option("--port", type=click.IntRange(1, 65535), help="Of the live page. By default a free one.")
def demo(
    seconds: int | None, source: str | None, model: str | None, labels: Path | None, port: int | None
) -> None:
    """Run edged with a broker of its own, and print what a subscriber receives.

    By default it counts the nuts, bolts and washers on a generated conveyor.
    """
    if source and not model:
        click.echo(f"The demo's model knows only its conveyor; try --model {DEFAULT_DETECTOR}.", err=True)
    model_path = _find_model(model, source) if model else MODEL
    conveyor = Conveyor(seconds=_lap_s(seconds), fps=FPS)
    follower = Follower(seconds)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, follower.interrupt)
    with tempfile.TemporaryDirectory(prefix="edged-demo-") as name:
        folder = Path(name)
        setup = Setup(
            source=_find_source(source) if source else str(conveyor.write(folder / "conveyor.mp4")),
            model=model_path,
            labels=labels and labels.absolute(),
            counts_parts=not (source or model or labels),
            mqtt_port=start_broker(),
            http_port=port or free_port(),
        )
        subscribe(setup.mqtt_port, f"{TOPICS}#", follower.inbox.put)
        link = sign_in_link(f"{HOST}:{setup.http_port}", own_token(folder / "state"))
        click.echo(f"Live page:  {link}")
        click.echo(f"Broker:     {HOST}:{setup.mqtt_port}, topics under {TOPICS}")
        click.echo("One result a second is shown. Ctrl-C ends the demo.\n")
        with running_daemon(setup, folder) as daemon:
            ended_s = follower.follow(daemon)
        follower.drain()
        if ended_s is not None and setup.counts_parts:
            judged = verdict(conveyor, follower.transcript.counted, ended_s)
            click.echo("\n" + (judged if counts_as_it_began(folder) else NOT_JUDGED))
    if ended_s is None and not follower.interrupted:
        raise EdgedError(f"edged gave no result in {FIRST_RESULT_S} s; the lines above say why")


def _lap_s(seconds: int | None) -> float:
    """A whole number of laps fits the run, so that it ends on an empty belt."""
    lap_s = seconds / math.ceil(seconds / LONGEST_LAP_S) if seconds else LONGEST_LAP_S
    return max(SHORTEST_LAP_S, round(lap_s * FPS) / FPS)


def _find_source(text: str) -> str:
    try:
        source = parse_source(text, Path.cwd())
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--source") from None
    if source.kind != "file":
        return text
    if not Path(source.address).is_file():
        raise click.BadParameter(f"there is no video file {source.address}", param_hint="--source")
    return source.address


def _camera_size(source: str) -> Size | None:
    with suppress(EdgedError):  # The daemon will say what is wrong with the camera, and keep trying.
        return probe(CameraConfig(source=parse_source(_find_source(source), Path.cwd()))).size
    return None


def _find_model(text: str, source: str | None) -> Path:
    is_made = text in CATALOG and CATALOG[text].is_made
    path = model_file(Path(text).expanduser(), _camera_size(source) if source and is_made else None)
    read_model(path)  # Refuses a wrong file before anything has started.
    return path.absolute()


if __name__ == "__main__":
    try:
        demo(prog_name="scripts/demo")
    except EdgedError as error:
        sys.exit(str(error))

"""`edged collect`: pictures of a camera or a zone, to teach from."""

import base64
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from math import inf
from pathlib import Path
from typing import NamedTuple

import click

from edged.cli.logs import setup_logging
from edged.cli.model_options import ANY_PATH
from edged.cli.options import NumberRange, config_option, json_option
from edged.cli.printing import print_json, print_line
from edged.config.loader import load_config
from edged.core.errors import EdgedError, SourceError
from edged.core.text import printable
from edged.daemon import undrawn
from edged.daemon.control import ask
from edged.imaging.frame_picker import INTERVAL_S, FramePicker
from edged.offline.teaching.collector import Collector
from edged.offline.teaching.examples import MAX_PICTURES

FIRST_PICTURE_S = 40.0  # A slow camera may take this long to answer.
RETRY_S = 0.25


class Schedule(NamedTuple):
    """How often a picture is taken, and for how long."""

    interval_s: float
    end_s: float


@click.command("collect")
@config_option
@click.argument("name", metavar="CAMERA[.ZONE]")
@click.argument("folder", type=ANY_PATH)
@click.option(
    "--count",
    "wanted",
    type=click.IntRange(1, MAX_PICTURES),
    default=50,
    show_default=True,
    metavar="N",
    help="End after saving this many.",
)
@click.option("--seconds", type=click.IntRange(1, 10**7), metavar="N", help="End after this long.")
@click.option(
    "--interval",
    type=NumberRange(0.05, 3600),
    metavar="X",
    help="Seconds between pictures: 1, or 0.2 with --moving.",
)
@click.option("--moving", is_flag=True, help="Frames for a detector: where something moves, and a few empty.")
@click.option("--objects", is_flag=True, help="Crops of the objects that the running daemon tracks.")
@json_option
def command(
    config_path: Path,
    name: str,
    folder: Path,
    wanted: int,
    seconds: int | None,
    interval: float | None,
    moving: bool,
    objects: bool,
    as_json: bool,
) -> None:
    """Save pictures of a camera or a zone to teach from.

    They come from the running daemon, or else from the camera. A picture that is nearly the same as one in
    FOLDER is skipped. Ctrl-C ends it.
    """
    setup_logging()
    if (objects and moving) or ((objects or moving) and "." in name):
        raise click.UsageError("give only one of a zone, --moving and --objects")
    schedule = Schedule(interval or (INTERVAL_S if moving else 1), seconds or inf)
    if ask(config_path, "health"):
        source = _from_daemon(config_path, "objects" if objects else "picture", name, schedule)
    elif objects:
        raise EdgedError("--objects needs a daemon that runs this config", fix="start it first")
    else:
        source = _from_camera(config_path, name, schedule)
    collector = Collector(folder, name, FramePicker(schedule.interval_s) if moving else None)
    with source as jpegs, suppress(KeyboardInterrupt):
        _say(f"saving a picture whenever {name} looks new, up to {wanted}; Ctrl-C ends it")
        for path in islice(filter(None, map(collector.add, jpegs)), wanted):
            if as_json:
                print_json({"path": str(path)})
            else:
                print_line(str(path))
    _say(f"saved {collector.saved} in {folder}, and skipped {collector.skipped} that were nearly the same")


@contextmanager
def _from_daemon(config_path: Path, request: str, name: str, schedule: Schedule) -> Iterator[Iterator[bytes]]:
    """JPEGs from the running daemon, which may hold a camera that only one process can open."""

    def latest() -> list[bytes] | str:
        if (answer := ask(config_path, f"{request} {name[:200]}")) is None:
            raise EdgedError("the daemon has stopped", fix="what was saved is kept; run this again to go on")
        jpegs = answer["jpegs"]
        return f"{name} is offline or paused" if jpegs is None else list(map(base64.b64decode, jpegs))

    latest()  # So that a wrong name is refused first.
    yield _polled(latest, schedule)


@contextmanager
def _from_camera(config_path: Path, name: str, schedule: Schedule) -> Iterator[Iterator[bytes]]:
    """JPEGs from the camera itself."""
    from edged.sources.feed import Feed
    from edged.sources.reader import Reader, read_to_end

    config = load_config(config_path).config
    subject = undrawn.find_subject(config, name)
    camera = config.cameras[subject.camera].model_copy(update={"fps": 1 / schedule.interval_s})
    if camera.source.kind == "file":  # Once, as fast as it decodes, and by its own clock.
        frames = read_to_end(Reader(camera), Path(camera.source.address))
        yield map(subject.jpeg, takewhile(lambda frame: frame.position_s < schedule.end_s, frames))
        return

    feed = Feed(camera)
    feed.start(f"cameras.{subject.camera}")
    try:
        yield _polled(
            lambda: [subject.jpeg(feed.latest)] if feed.latest and feed.online else feed.problem or "",
            schedule,
        )
    finally:
        feed.stop()
        feed.join(5)


def _polled(latest: Callable[[], list[bytes] | str], schedule: Schedule) -> Iterator[bytes]:
    """A live camera's pictures. `latest` gives JPEGs, or else the reason why there are none, if known."""
    started, has_begun, told = time.monotonic(), False, ""
    end = started + schedule.end_s
    while time.monotonic() < (end if has_begun else min(end, started + FIRST_PICTURE_S)):
        if isinstance(answer := latest(), list):
            has_begun, told = True, ""
            yield from answer
            time.sleep(max(0, min(schedule.interval_s, end - time.monotonic())))
            continue
        if answer and answer != told:
            _say(f"{answer}. Waiting for a picture.")
            told = answer
        time.sleep(RETRY_S)
    if not has_begun:
        raise SourceError("the camera gave no picture", fix="see `edged doctor`")


def _say(text: str) -> None:
    click.echo(printable(text), err=True)

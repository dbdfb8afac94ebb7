"""`edged replay`: runs a camera's pipeline on a recording."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from math import inf
from pathlib import Path

import click

from edged.cli.logs import setup_logging
from edged.cli.options import config_option, json_option
from edged.cli.printing import print_json, print_line
from edged.cli.replay_options import camera_option, inference_ms_option, open_replayer
from edged.config.camera import CameraConfig
from edged.config.loader import load_config
from edged.config.source import Source
from edged.core.events import Event, published
from edged.core.prediction import Task
from edged.core.view import ViewStatus
from edged.events.tally import Tally
from edged.imaging.draw import draw
from edged.imaging.video import video_writer
from edged.pipeline.coverage import UNSEEN, CoverageStatus
from edged.pipeline.privacy import public_frame
from edged.pipeline.replay import Step
from edged.sources.reader import Reader, read_to_end

DROPPED_SHOWN = 5


@click.command("replay")
@config_option
@camera_option
@json_option
@click.option(
    "--save",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="OUT.mp4",
    help="Save the video with its boxes, zones and counts drawn.",
)
@inference_ms_option
@click.argument("video", type=click.Path(path_type=Path))
def command(
    config_path: Path, name: str | None, as_json: bool, save: Path | None, inference_ms: float, video: Path
) -> None:
    """Run a camera's whole pipeline on a recording. It needs no broker and keeps no state."""
    if save and save.exists() and video.exists() and save.samefile(video):
        raise click.UsageError("--save would overwrite the recording; choose another name")
    setup_logging()
    with closing(open_replayer(load_config(config_path), name)) as replayer:
        steps = replayer.steps(video, inference_ms)
        if save:
            steps = _drawn(steps, replayer.camera, replayer.model.task, video, save)
        if as_json:
            for message in replayer.messages(steps):
                print_json(vars(message))
        else:
            _tell(steps)


def _tell(steps: Iterable[Step]) -> None:
    totals: Counter[str] = Counter()
    inferred: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    view, reason = ViewStatus(), None
    for step in steps:
        if step.report:
            inferred["frames" if step.report.subject is None else "crops"] += 1
            dropped.update(step.report.dropped)
        if view != (view := step.view):
            print_line(f"{view.position_s:8.1f} s  the view is {view.view}")
        if step.coverage != CoverageStatus() and reason != (reason := step.coverage.reason):
            words = f"not watching: {reason}" if reason else "watching again"
            words += f" ({UNSEEN})" if reason == "unseen" else ""
            print_line(f"{step.coverage.position_s:8.1f} s  {words}")
        for event in published(step.events):
            totals[_what(event)] += 1
            if event.alert:
                print_line(f"{event.position_s:8.1f} s  alert {event.alert} (not sent): {event.message}")
                continue
            track = f" #{event.track}" if event.track else ""
            lasted = "" if event.duration_s is None else f" after {event.duration_s:.1f} s"
            lasted += "" if event.speed_kmh is None else f" at {event.speed_kmh:.1f} km/h"
            cut = " (the recording ends)" if event.reason == "interrupted" else ""
            print_line(f"{event.position_s:8.1f} s  {event.label}{track} {_what(event)}{lasted}{cut}")
    counts = ", ".join(f"{count} {what}" for what, count in totals.items()) or "no events"
    crops = f", {inferred['crops']} crops classified" if inferred["crops"] else ""
    print_line(f"watched {step.watched_share:.0%} of the time")
    if step.suppressed:
        print_line(f"marks suppressed {step.suppressed} detections")
    if dropped:
        most = ", ".join(f"{label} ({count})" for label, count in dropped.most_common(DROPPED_SHOWN))
        print_line(f"detections that `objects` dropped most: {most}")
    print_line(f"{inferred['frames']} frames inferred{crops}: {counts}")


def _what(event: Event) -> str:
    if event.type == "classified":
        return f"classified as {event.kind}"
    return " ".join(filter(None, (event.type, event.alert or event.zone, event.line, event.direction)))


def _drawn(steps: Iterable[Step], camera: CameraConfig, task: Task, video: Path, out: Path) -> Iterator[Step]:
    """Draws on a second reading, since the pipeline's own leaves frames out, or decodes them roughly."""
    every_frame = camera.model_copy(update={"source": Source("file", str(video)), "fps": None})
    frames, tally, shown = read_to_end(Reader(every_frame), video), Tally(), None
    frame = next(frames, None)
    with video_writer(out) as write:
        for step in chain(steps, [None]):
            state = tally.state(camera, task)
            while frame and frame.position_s < (step.position_s if step else inf):
                prediction, tracks = (shown.prediction, shown.tracks) if shown else (None, ())
                picture = public_frame(frame, camera).picture
                write(draw(picture, prediction, tracks=tracks, camera=camera, state=state), frame.position_s)
                frame = next(frames, None)
            if step is None:
                break
            if step.report and not step.report.subject:
                shown = step.report
            for event in step.events:
                tally.apply(event)
            yield step

"""`edged score`: compares the crossings of a replay with true ones."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from edged.cli.logs import setup_logging
from edged.cli.options import config_option, json_option
from edged.cli.printing import print_json, print_line
from edged.cli.replay_options import camera_option, inference_ms_option, open_replayer
from edged.config.loader import load_config
from edged.core.errors import InputError
from edged.offline.crossings import TOLERANCE_S, DirectionScore, compare, crossings_of, read_crossings, totals


@click.command("score")
@config_option
@camera_option
@json_option
@inference_ms_option
@click.argument("video", type=click.Path(path_type=Path))
@click.argument("truth", type=click.Path(path_type=Path))
def command(
    config_path: Path, name: str | None, as_json: bool, inference_ms: float, video: Path, truth: Path
) -> None:
    """Compare a recording's counted crossings with true ones.

    TRUTH is a CSV with a row of position_s,line,direction for each crossing.
    """
    setup_logging()
    file = load_config(config_path)
    with closing(open_replayer(file, name)) as replayer:
        if not replayer.camera.lines:
            raise file.error(
                [(("cameras", replayer.name), "score counts crossings; give this camera a line")]
            )
        true, counted = read_crossings(truth, replayer.camera.lines), []
        for step in replayer.steps(video, inference_ms):
            counted += crossings_of(step.events)
    end_s, watched = step.position_s, round(step.watched_share, 3)
    if true and (last_s := max(true).position_s) > end_s + TOLERANCE_S:
        raise InputError(
            f"{truth} has a crossing at {last_s:g} s, and {video} ends at {end_s:.1f} s",
            fix="give times in seconds from the start of this recording",
        )
    scores = compare(true, counted)
    if as_json:
        print_json({**totals(scores), "watched": watched, "lines": [asdict(score) for score in scores]})
    else:
        _tell(scores, watched)


def _tell(scores: Sequence[DirectionScore], watched: float) -> None:
    for score in scores:
        mistakes = "".join(
            f"; {kind} at {', '.join(f'{time:.1f}' for time in times)} s"
            for kind, times in (("missed", score.missed), ("extra", score.extra))
            if times
        )
        print_line(f"{score.line} {score.direction}: {score.counted} counted, {score.true} true{mistakes}")
    print_line(f"watched {watched:.0%} of the time")
    figures = totals(scores)
    shares = [f", {key} {figures[key]:.0%}" for key in ("precision", "recall") if figures[key] is not None]
    print_line(f"count error {figures['count_error']} of {figures['true']}{''.join(shares)}")

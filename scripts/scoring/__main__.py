"""The command line of scripts/scenes."""

from contextlib import closing

import click
import pytest
import yaml

from edged.offline.crossings import totals
from edged.runtime.workers import Workers
from scripts.scoring.cached_model import CachedModel
from scripts.scoring.clips import MODELS, Clip, ClipScore, clip_names, model_config

HEADER = "| scene | true | count error | precision | recall | visits | true visits | crossed twice | IDF1 |"
COVERAGE_MS = (0, 400, 1000, 2500)


@click.command()
@click.argument("runs", nargs=-1, type=click.Choice([*MODELS, "true-boxes"]))
@click.option("--scene", "names", multiple=True, metavar="NAME", help="Only this scene. May be repeated.")
@click.option("--inference-ms", default=0.0, metavar="N", help="Replay as on a board this slow.")
@click.option("--coverage", is_flag=True, help="Give the count error and the time watched at four speeds.")
@click.option("--settings", default="{}", metavar="YAML", help="More camera keys, such as '{fps: 10}'.")
@click.option("--mistakes", is_flag=True, help="Also give the time of each missed and extra crossing.")
def main(
    runs: tuple[str, ...],
    names: tuple[str, ...],
    inference_ms: float,
    coverage: bool,
    settings: str,
    mistakes: bool,
) -> None:
    """Replays the real scenes of the shared test data with each model, and prints Markdown tables.

    true-boxes scores the tracker alone, on published boxes. Detections are cached in ~/.cache/edged-scenes,
    so only the first run, of about a minute for each model, waits for inference.
    """
    try:
        if unknown := set(names) - set(clip_names()):
            raise click.UsageError(f"no scene is named {unknown.pop()}; there are {', '.join(clip_names())}")
        clips, keys = {name: Clip(name) for name in names or clip_names()}, yaml.safe_load(settings)
        for run in runs or (MODELS if coverage else (*MODELS, "true-boxes")):
            click.echo(f"\n## {run}\n")
            if run in MODELS:
                with Workers() as workers, closing(CachedModel(model_config(run), workers)) as model:
                    model.wait_ready()
                    if coverage:
                        _print_coverage(clips, model, keys)
                        continue
                    scores = {name: clip.score(model, inference_ms, **keys) for name, clip in clips.items()}
                _print_scores(clips, scores, mistakes)
            else:
                _print_true_boxes(clips, keys)
    except pytest.skip.Exception as error:
        raise click.ClickException(str(error)) from None


def _print_scores(clips: dict[str, Clip], scores: dict[str, ClipScore], mistakes: bool) -> None:
    click.echo(f"{HEADER}\n{'| --- ' * (HEADER.count('|') - 1)}|")
    for name, score in scores.items():
        _print_row(
            name,
            *_counts(score.crossings),
            score.visits,
            clips[name].truth["visits"],
            score.recrossed,
            score.idf1,
        )
    _print_row("all", *_counts([way for score in scores.values() for way in score.crossings]), *[None] * 4)
    for name, score in scores.items() if mistakes else ():
        for way in score.crossings:
            if way.missed or way.extra:
                click.echo(f"{name}, {way.line} {way.direction}: missed {way.missed}, extra {way.extra}")


def _print_coverage(clips: dict[str, Clip], model: CachedModel, keys: dict) -> None:
    _print_row("scene", "true", *(f"{ms} ms" for ms in COVERAGE_MS))
    _print_row(*["---"] * (2 + len(COVERAGE_MS)))
    for name, clip in clips.items():
        scores = [clip.score(model, ms, **keys) for ms in COVERAGE_MS]
        cells = [f"{totals(score.crossings)['count_error']}, {score.watched:.0%}" for score in scores]
        _print_row(name, totals(scores[0].crossings)["true"], *cells)


def _print_true_boxes(clips: dict[str, Clip], keys: dict) -> None:
    click.echo("| scene | IDF1 | with `confirm_s: 0` |\n| --- | --- | --- |")
    at_once = keys | {"tracking": {"confirm_s": 0}}
    for name, clip in clips.items():
        if clip.tracks:
            _print_row(name, clip.idf1_on_true_boxes(**keys), clip.idf1_on_true_boxes(**at_once))


def _counts(crossings: list) -> list:
    figures = totals(crossings)
    return [figures[key] for key in ("true", "count_error", "precision", "recall")]


def _print_row(*cells: object) -> None:
    shown = (
        "" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    click.echo(f"| {' | '.join(shown)} |")


main(prog_name="scripts/scenes")

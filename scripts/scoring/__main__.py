"""The command line of scripts/scenes."""

from contextlib import closing
from itertools import groupby

import click
import pytest
import yaml

from edged.offline.crossings import totals
from edged.runtime.workers import Workers
from scripts.scoring.cached_model import CachedModel
from scripts.scoring.clips import MODELS, SETS, Clip, ClipScore, clip_names, model_config

HEADER = "| scene | true | count error | precision | recall | visits | true visits | crossed twice | IDF1 |"
COVERAGE_MS = (0, 400, 1000, 2500)


@click.command()
@click.argument("runs", nargs=-1, type=click.Choice([*MODELS, "true-boxes"]))
@click.option("--set", "sets", multiple=True, type=click.Choice(SETS), help="Only this set. May be repeated.")
@click.option("--scene", "names", multiple=True, metavar="NAME", help="Only this scene. May be repeated.")
@click.option("--inference-ms", default=0.0, metavar="N", help="Replay as on a board this slow.")
@click.option("--coverage", is_flag=True, help="Give the count error and the time watched at four speeds.")
@click.option("--settings", default="{}", metavar="YAML", help="More camera keys, such as '{fps: 10}'.")
@click.option("--mistakes", is_flag=True, help="Also give the times of wrong crossings and of visits.")
def main(
    runs: tuple[str, ...],
    sets: tuple[str, ...],
    names: tuple[str, ...],
    inference_ms: float,
    coverage: bool,
    settings: str,
    mistakes: bool,
) -> None:
    """Replays the real clips of the shared test data with each model, and prints Markdown tables.

    true-boxes scores the tracker alone, on published boxes. Detections are cached in ~/.cache/edged-scenes,
    so only the first run, of a few minutes for each model, waits for inference.
    """
    try:
        if unknown := set(names) - set(clip_names()):
            raise click.UsageError(f"no scene is named {unknown.pop()}; there are {', '.join(clip_names())}")
        clips = {name: Clip(name) for name in names or clip_names(sets or SETS)}
        keys = yaml.safe_load(settings)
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
    for each, names in groupby(clips, lambda name: clips[name].set):
        crossings = []
        for name in names:
            score, true = scores[name], clips[name].truth["visits"]
            _print_row(name, *_counts(score.crossings), len(score.visits), true, score.recrossed, score.idf1)
            crossings += score.crossings
        _print_row(f"**all {each}**", *_counts(crossings), *[None] * 4)
    for name, score in scores.items() if mistakes else ():
        if clips[name].truth["visits"] not in (None, len(score.visits)):
            click.echo(f"{name}, visits: {score.visits}")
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

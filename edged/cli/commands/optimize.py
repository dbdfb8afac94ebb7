"""`edged optimize`: writes a faster form of a model, and shows that its answers are the same."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from edged.cli.model_options import ANY_PATH, model_config, model_flag, opened
from edged.cli.options import json_option, size_option
from edged.cli.printing import Failures, print_json, print_line, progress
from edged.config.model import ModelConfig
from edged.core.errors import EdgedError, InputError
from edged.core.files import write_atomically
from edged.core.frame import Picture
from edged.core.geometry import Size
from edged.core.payloads import Json, rounded
from edged.offline.inputs import count_samples, read_inputs
from edged.offline.optimizing.bench import Bench
from edged.offline.optimizing.optimizer import Optimizer, Step, original_graph
from edged.offline.optimizing.pictures import sampled
from edged.optimize.graph import Declined, write_graph
from edged.runtime.workers import Workers

_ROW = "{:<20}{:>9}{:>10}{:>11}  {}"


@click.command("optimize")
@click.argument("model_path", metavar="MODEL", type=ANY_PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="OUT.tflite",
    help="The file to write.",
)
@click.option(
    "--pictures",
    "paths",
    multiple=True,
    type=ANY_PATH,
    metavar="FOLDER|VIDEO",
    help="What the model will see. A float model is quantized from these. May be repeated.",
)
@size_option
@json_option
@model_flag("labels")
@model_flag("decoder")
@model_flag("fit")
@model_flag("normalize")
@model_flag("channels")
def command(
    model_path: Path,
    output: Path,
    paths: tuple[Path, ...],
    size: Size | None,
    as_json: bool,
    **flags: str | None,
) -> None:
    """Write a faster model that gives the same answers.

    Each change is kept only if it is faster on this machine, and the answers agree.
    """
    config = model_config(model_path, flags)
    _check_output(output, config.path)
    try:
        graph = original_graph(config)
        pictures = _read_pictures(paths, config, size)
        with Workers() as workers, progress("pictures of this trial") as show:
            optimizer = Optimizer(Bench(config, workers, show), graph, pictures, size)
            steps = []
            for step in optimizer.steps():
                steps.append(step)
                if not as_json:
                    _print_step(step, is_first=len(steps) == 1)
            if optimizer.best is None:
                reasons = "; ".join(f"{step.name}: {step.note}" for step in steps)
                raise Declined(
                    f"no change helps ({reasons})" if steps else "it has nothing that edged can speed up"
                )
            overall = optimizer.overall()
    except Declined as reason:
        raise Declined(f"{config.path.name} was not optimized: {reason}") from None
    try:
        write_atomically(output, write_graph(optimizer.best), 0o644)
    except OSError as error:
        raise EdgedError(f"cannot write {output}: {error.strerror}") from None
    if as_json:
        figures = {key: _as_json(overall)[key] for key in ("before_ms", "after_ms", "agreement")}
        proof = {"proof": "pictures" if pictures else "patterns", "samples": len(optimizer.for_proof)}
        print_json({"path": str(output), **figures, **proof, "steps": list(map(_as_json, steps))})
    else:
        _print_step(overall)
        print_line(f"The answers were compared on {_proof(optimizer)}.")
        print_line(f"Wrote {output}.")


def _check_output(output: Path, model: Path) -> None:
    """Fails early, since the work takes minutes on a small board."""
    if output.suffix.lower() != ".tflite":  # A slip would replace a video, the labels or /dev/null.
        raise click.UsageError("-o must name a file that ends in .tflite")
    if not os.access(output.parent, os.W_OK) or not os.path.isdir(output.parent):  # noqa: PTH112 (never raises)
        raise EdgedError(f"cannot write {output}", fix="name a file in a folder that exists and is yours")
    if os.path.realpath(output) == os.path.realpath(model):
        raise click.UsageError("-o names the model itself; choose another name, so that the original is kept")


def _read_pictures(paths: tuple[Path, ...], config: ModelConfig, size: Size | None) -> list[Picture]:
    """Also loads the model once, so that its faults and edged's guesses about it are told."""
    with opened(config) as (model,), progress("pictures") as show:
        total = count_samples(paths, model)

        def read() -> Iterator[Picture]:
            for number, (_, sample) in enumerate(read_inputs(paths, model, Failures().report), 1):
                show(number, total)
                if isinstance(sample, Picture):
                    yield sample

        assert model.input_size
        pictures = sampled(read(), size or model.input_size)
    if paths and not pictures:
        raise InputError("--pictures gave no picture", fix="name a folder of pictures, or a video")
    return pictures


def _as_json(step: Step) -> Json:
    return {key: rounded(value) if isinstance(value, float) else value for key, value in asdict(step).items()}


def _print_step(step: Step, is_first: bool = False) -> None:
    if is_first:
        print_line(_ROW.format("change", "before", "after", "agreement", "").rstrip())
    times = (f"{ms:.3g} ms" if ms else "-" for ms in (step.before_ms, step.after_ms))
    share = "-" if step.agreement is None else f"{step.agreement:.1%}"
    outcome = ": ".join(filter(None, ("kept" if step.kept else "left out", step.note)))
    print_line(_ROW.format(step.name, *times, share, outcome))


def _proof(optimizer: Optimizer) -> str:
    if optimizer.for_ranges:
        return f"{len(optimizer.for_proof)} of your pictures, which gave no ranges"
    return f"{len(optimizer.for_proof)} made-up patterns. Give --pictures to compare them on real ones"

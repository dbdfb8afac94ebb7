"""`edged compare`: what quantizing, compiling or converting did to a model's answers."""

from pathlib import Path

import click

from edged.cli.model_options import (
    ANY_PATH,
    model_config,
    model_options,
    number_option,
    opened,
    threshold_option,
)
from edged.cli.options import json_option
from edged.cli.printing import Failures, print_json, print_line, progress
from edged.core.errors import EdgedError
from edged.core.payloads import Json
from edged.offline.comparison import Comparison, against_file, against_model
from edged.offline.inputs import count_samples, read_inputs

MAX_DIFFERING_NAMED = 10


@click.command("compare")
@click.argument("model_path", metavar="MODEL_A", type=ANY_PATH)
@click.argument("paths", metavar="[MODEL_B] INPUT...", nargs=-1, required=True, type=ANY_PATH)
@click.option("--expect", metavar="FILE.npy", type=ANY_PATH, help="Saved outputs, in place of MODEL_B.")
@json_option
@threshold_option
@number_option("--tolerance", 0.01, 0, 1e9, "The largest difference at which plain numbers agree.")
@model_options
@click.option("--delegate-b", metavar="NAME", help="MODEL_B's delegate, where it differs.")
def command(
    model_path: Path,
    paths: tuple[Path, ...],
    expect: Path | None,
    as_json: bool,
    threshold: float,
    tolerance: float,
    delegate_b: str | None,
    **flags: str | None,
) -> None:
    """Measure how far two models' outputs differ.

    The inputs are those of `edged infer`, and the model flags apply to both models.
    """
    configs, inputs = [model_config(model_path, flags)], paths if expect else paths[1:]
    if not inputs or (expect and paths[0].suffix.lower() == ".tflite"):
        raise click.UsageError("give MODEL_A MODEL_B INPUT..., or MODEL_A --expect FILE.npy INPUT...")
    if not expect:
        configs.append(model_config(paths[0], flags | {"delegate": delegate_b or flags["delegate"]}))
    failures, comparison = Failures(), Comparison()
    differing: list[str] = []
    with opened(*configs) as models, progress("samples") as show:
        total = count_samples(inputs, models[0])
        if expect:
            agreements = against_file(models[0], expect, read_inputs(inputs, models[0], _stop), tolerance)
        else:
            samples = read_inputs(inputs, models[0], failures.report)
            agreements = against_model(models[0], models[1], samples, threshold, tolerance)
        for source, agreement, pairs in agreements:
            comparison.add(agreement, pairs)
            if agreement < 1 and len(differing) < MAX_DIFFERING_NAMED:
                differing.append(source)
            show(comparison.samples + failures.count, total)
    summary = {
        "task": models[0].task,
        **comparison.summary(),
        "differing": differing,
        "failed": failures.count,
    }
    if as_json:
        print_json(summary)
    elif comparison.samples:
        _print_summary(summary)
    failures.exit_if_any()


def _stop(error: EdgedError) -> None:
    """Ends at an unreadable sample, since the rest would be compared with the wrong saved rows."""
    raise error


def _print_summary(summary: Json) -> None:
    print_line(f"samples    {summary['samples']}")
    print_line(f"agreement  {summary['agreement']:.1%}")
    if summary["max_abs_error"] is None:
        print_line("error      unknown: the outputs differ in shape, or in where they are NaN")
    else:
        print_line(
            f"error      {summary['max_abs_error']:.3g} at most, {summary['mean_abs_error']:.3g} on average"
        )
    for number, source in enumerate(summary["differing"]):
        print_line(f"{'' if number else 'differing':<11}{source}")

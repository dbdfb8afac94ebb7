"""`edged teach`: a detector from a data set in YOLO format, or a classifier from a folder for each class."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from edged.cli.commands.eval import score_classifier
from edged.cli.model_options import ANY_PATH, missing_is_empty_option, model_config, model_flag, opened
from edged.cli.options import json_option
from edged.cli.printing import Failures, print_json, print_line, print_table, progress
from edged.config.model import ModelConfig
from edged.core.errors import EdgedError
from edged.core.files import write_atomically
from edged.core.payloads import Json
from edged.core.text import printable
from edged.model.catalog import DEFAULT_EMBEDDER
from edged.offline.datasets import find_splits
from edged.offline.readers.folders import is_folder
from edged.offline.readers.yolo_dataset import find_dataset
from edged.offline.teaching.examples import embed, find_classes
from edged.offline.teaching.frames import SHEET_SUFFIX, read_frames, sheet_of_mistakes, summary
from edged.offline.teaching.training import train

MAX_WRONG_SHOWN = 30


def _output_file(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
    if path.suffix.lower() != ".tflite":
        raise click.BadParameter("end the name with .tflite")
    if not is_folder(path.parent):
        raise click.BadParameter(f"there is no folder {click.format_filename(path.parent)}")
    return path


@click.command("teach")
@click.argument("dataset", type=ANY_PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    type=ANY_PATH,
    callback=_output_file,
    metavar="FILE",
    help="The .tflite to write.",
)
@click.option(
    "--base",
    "base_path",
    type=ANY_PATH,
    default=DEFAULT_EMBEDDER,
    show_default=True,
    metavar="MODEL",
    help="The embedding model to build on.",
)
@json_option
@missing_is_empty_option
@model_flag("normalize")
@model_flag("threads")
def command(
    dataset: Path, output: Path, base_path: Path, as_json: bool, missing_is_empty: bool, **flags: str | None
) -> None:
    """Make a detector or a classifier from a few pictures.

    For a detector, DATASET is the data.yaml of a data set in YOLO format, as the page's Teach view makes.
    For a classifier, it holds a folder for each class, named for it, which `edged collect` can fill.
    """
    failures, base = Failures(), model_config(base_path, flags)
    if os.path.realpath(output) == os.path.realpath(base.path):
        raise click.BadParameter("that is the base model; choose another name", param_hint="--output")
    if file := find_dataset(dataset):
        report = _teach_detector(file, output, base, missing_is_empty, failures)
    else:
        report = _teach_classifier(dataset, output, base, failures)
    if as_json:
        print_json({"path": str(output), **report, "failed": failures.count})
    else:
        (_print_detector if file else _print_classifier)(report)
        print_line(f"wrote {output}")
    for warning in report["warnings"]:
        click.echo(printable(f"warning: {warning}"), err=True)
    failures.exit_if_any()


def _teach_detector(
    file: Path, output: Path, base: ModelConfig, missing_is_empty: bool, failures: Failures
) -> Json:
    # It loads LiteRT's schema, which `edged --help` can do without.
    from edged.offline.teaching.detector import input_size, teach_detector, warnings

    labels, frames, held_out = read_frames(file, missing_is_empty, failures.report)
    with progress("frames") as show:
        model, trials = teach_detector(frames, held_out, labels, base, show)
    _write(output, model, 0o644)
    drawing = output.with_suffix(SHEET_SUFFIX)
    if sheet := sheet_of_mistakes(trials, labels):
        _write(drawing, sheet, 0o600)
    else:
        drawing.unlink(missing_ok=True)  # An earlier model's.
    return {
        "samples": len(frames),
        "labels": labels,
        "size": input_size(frames),
        "cross_validated": not held_out,
        **summary(trials, labels),
        "drawing": sheet and str(drawing),
        "warnings": list(warnings(frames, labels)),
    }


def _teach_classifier(folder: Path, output: Path, config: ModelConfig, failures: Failures) -> Json:
    from edged.offline.teaching.base import Base

    splits = find_splits(folder)
    classes, examples = find_classes(splits.get("train", folder), failures.report), []
    base = Base(config, list(classes))
    with opened(base.config) as (model,), progress("pictures") as show:
        total = sum(map(len, classes.values()))
        for example in embed(classes, model, failures.report):
            examples.append(example)
            show(len(examples) + failures.count, total)
    head, novelty, report = train(examples, list(classes))
    report["warnings"] += base.guesses
    _write(output, base.with_head(head, novelty), 0o644)
    if held_out := splits.get("val") or splits.get("test"):
        with opened(ModelConfig(path=output)) as (model,):
            report["validation"] = {"input": str(held_out), **score_classifier(model, held_out, 1, failures)}
    return report


def _write(path: Path, data: bytes, mode: int) -> None:
    try:
        write_atomically(path, data, mode)
    except OSError as error:
        raise EdgedError(f"cannot write {path}: {error.strerror}; choose another place with -o") from None


def _print_wrong(headings: Sequence[str], wrong: Sequence[Json], *keys: str) -> None:
    if shown := [[each[key] for key in ("input", *keys)] for each in wrong[:MAX_WRONG_SHOWN]]:
        more = ["… (--json has all)", *[""] * len(keys)]
        print_table(("wrong", *headings), shown + [more] * (len(wrong) > len(shown)))
        print_line()


def _print_detector(report: Json) -> None:
    rows = [(label, *figures.values()) for label, figures in report["per_class"].items()]
    print_table(("class", "objects", "found", "invented"), rows)
    print_line()
    _print_wrong(("missed", "invented"), report["wrong"], "missed", "invented")
    where = "frames, each left out of the teaching" if report["cross_validated"] else "frames of `val`"
    found = f"found {report['found']} of {report['objects']} objects and invented {report['invented']}"
    print_line(f"{found}, in {report['tested']} {where}")
    if report["drawing"]:
        print_line(f"the wrong frames are drawn in {report['drawing']}")


def _print_classifier(report: Json) -> None:
    rows = [
        (
            label,
            each["samples"],
            each["distinct"],
            "-" if each["accuracy"] is None else f"{each['accuracy']:.1%}",
        )
        for label, each in report["per_class"].items()
    ]
    print_table(("class", "pictures", "distinct", "accuracy"), rows)
    print_line()
    _print_wrong(["taken for"], report["wrong"], "predicted")
    if report["tested"]:
        correct = f"{report['correct']} of {report['tested']} distinct pictures"
        print_line(f"cross-validated accuracy {report['accuracy']:.1%}: {correct}")
        print_line(f"answered unknown for {report['unknown']} of them")
    if (scores := report.get("validation")) and scores["samples"]:
        correct = f"{scores['correct']} of {scores['samples']}"
        print_line(f"accuracy on {scores['input']} {scores['accuracy']:.1%}: {correct}")

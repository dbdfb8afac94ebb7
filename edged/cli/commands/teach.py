"""`edged teach`: a classifier from a folder of pictures for each class."""

import os
from pathlib import Path

import click

from edged.cli.model_options import ANY_PATH, model_config, model_flag, opened
from edged.cli.options import json_option
from edged.cli.printing import Failures, print_json, print_line, print_table, progress
from edged.core.errors import EdgedError
from edged.core.files import write_atomically
from edged.core.payloads import Json
from edged.model.catalog import DEFAULT_EMBEDDER
from edged.offline.readers.folders import is_folder
from edged.offline.teaching.examples import embed, find_classes
from edged.offline.teaching.training import train

MAX_WRONG_SHOWN = 30


def _output_file(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
    if path.suffix.lower() != ".tflite":
        raise click.BadParameter("end the name with .tflite")
    if not is_folder(path.parent):
        raise click.BadParameter(f"there is no folder {click.format_filename(path.parent)}")
    return path


@click.command("teach")
@click.argument("folder", type=ANY_PATH)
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
@model_flag("normalize")
@model_flag("threads")
def command(folder: Path, output: Path, base_path: Path, as_json: bool, **flags: str | None) -> None:
    """Make a classifier from a few pictures of each class.

    FOLDER holds a folder for each class, named for it. `edged collect` gathers pictures from a camera.
    """
    # It loads LiteRT's schema, which `edged --help` can do without.
    from edged.offline.teaching.base import Base

    failures, examples = Failures(), []
    classes = find_classes(folder, failures.report)
    config = model_config(base_path, flags)
    if os.path.realpath(output) == os.path.realpath(config.path):
        raise click.BadParameter("that is the base model; choose another name", param_hint="--output")
    base = Base(config, list(classes))
    with opened(base.config) as (model,), progress("pictures") as show:
        total = sum(map(len, classes.values()))
        for example in embed(classes, model, failures.report):
            examples.append(example)
            show(len(examples) + failures.count, total)
    head, novelty, report = train(examples, list(classes))
    report["warnings"] += base.guesses
    try:
        write_atomically(output, base.with_head(head, novelty), 0o644)
    except OSError as error:
        raise EdgedError(f"cannot write {output}: {error.strerror}; choose another place with -o") from None
    if as_json:
        print_json({"path": str(output), **report, "failed": failures.count})
    else:
        _print_report(report, output)
    for warning in report["warnings"]:
        click.echo(f"warning: {warning}", err=True)
    failures.exit_if_any()


def _print_report(report: Json, output: Path) -> None:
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
    if wrong := report["wrong"]:
        shown = [(each["input"], each["predicted"]) for each in wrong[:MAX_WRONG_SHOWN]]
        print_table(("wrong", "taken for"), shown + [("… (--json has all)", "")] * (len(wrong) > len(shown)))
        print_line()
    if report["tested"]:
        correct = f"{report['correct']} of {report['tested']} distinct pictures"
        print_line(f"cross-validated accuracy {report['accuracy']:.1%}: {correct}")
        print_line(f"answered unknown for {report['unknown']} of them")
    print_line(f"wrote {output}")

"""`edged eval`: a classifier's accuracy, or a detector's mAP."""

from pathlib import Path

import click

from edged.cli.model_options import (
    ANY_PATH,
    batch_option,
    missing_is_empty_option,
    model_config,
    model_options,
    number_option,
    opened,
)
from edged.cli.options import json_option
from edged.cli.printing import Failures, print_json, print_line, print_table, progress
from edged.core.errors import InputError, ModelError
from edged.core.payloads import Json
from edged.model.model import Model
from edged.offline.datasets import find_splits, read_dataset
from edged.offline.evaluation import Confusion, DetectorScore, labelled_pictures, rank_ranges
from edged.offline.readers.yolo_dataset import choose_split, find_dataset, read_yolo_dataset
from edged.offline.samples import predict_all

MAX_MISTAKES_SHOWN = 3
MAX_UNSCORED_SHOWN = 10


@click.command("eval")
@click.argument("model_path", metavar="MODEL", type=ANY_PATH)
@click.argument("dataset_path", metavar="DATASET", type=ANY_PATH)
@json_option
@batch_option
@number_option("--threshold", 0.001, 0, 1, "For a detector: the least score of a box that is counted.")
@click.option(
    "--split", metavar="KEY", help="val, test or train. By default, the first of them that there is."
)
@missing_is_empty_option
@model_options
def command(
    model_path: Path,
    dataset_path: Path,
    as_json: bool,
    batch: int,
    threshold: float = 0.001,
    split: str | None = None,
    missing_is_empty: bool = False,
    **flags: str | None,
) -> None:
    """Measure a classifier's accuracy or a detector's mAP.

    For a classifier, DATASET is a folder that holds a folder for each class, or an .npz of x and y.
    For a detector, it is a data set in YOLO format: its folder, or its data.yaml.
    """
    config, failures = model_config(model_path, flags), Failures()

    def score(model: Model, failures: Failures) -> Json:
        if model.task == "classify" and (splits := find_splits(dataset_path)):
            chosen = choose_split(dataset_path, splits, split)
            return score_classifier(model, splits[chosen], batch, failures) | {"split": chosen}
        if model.task == "classify":
            return score_classifier(model, dataset_path, batch, failures)
        if model.task in ("detect", "pose"):
            return _score_detector(model, dataset_path, batch, failures, threshold, split, missing_is_empty)
        raise ModelError(
            f"eval scores classifiers and detectors, and the task of {model_path} is {model.task}; "
            "if its output is a score for each class, add --decoder classify"
        )

    with opened(config) as (model,):
        figures = score(model, failures)
    if model.recipe.is_scaling_guessed and figures["samples"]:
        figures["ranges"] = rank_ranges(model, figures, lambda other: score(other, Failures(quiet=True)))
    summary = {"model": model.name, **figures, "failed": failures.count}
    if as_json:
        print_json(summary)
    elif summary["samples"]:
        (_print_accuracy if model.task == "classify" else _print_map)(summary)
        if summary.get("split") == "train":
            print_line("these are the pictures of `train`, which flatter a model that was trained on them")
        _print_ranges(summary.get("ranges", []))
    failures.exit_if_any()


def score_classifier(model: Model, path: Path, batch: int, failures: Failures) -> Json:
    """Runs a classifier on a data set, and gives its accuracy and its confusions."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{model.name} is a classifier, and {path} is for a detector; give class folders")
    dataset, confusion = read_dataset(path, model, failures.report), Confusion()
    with progress("samples") as show:
        for done, (truth, prediction) in enumerate(predict_all(model, dataset.samples, batch, 0.0), 1):
            predicted = prediction.classes[0].label if prediction.classes else ""
            confusion.add(dataset.names.get(truth, truth), dataset.names.get(predicted, predicted))
            show(done + failures.count, dataset.count)
    return confusion.summary()


def _score_detector(
    model: Model,
    path: Path,
    batch: int,
    failures: Failures,
    threshold: float,
    split: str | None,
    missing_is_empty: bool,
) -> Json:
    if not (file := find_dataset(path)):
        raise InputError(f"{path}: a detector needs a YOLO data set; name its data.yaml or classes.txt")
    dataset = read_yolo_dataset(file, split)
    score, split = DetectorScore(model, dataset.names, file), dataset.split
    if not (total := sum(1 for _ in dataset.pictures(lambda _: None))):
        raise InputError(f"{file}: `{split}` has no pictures; export them with their labels")
    samples = labelled_pictures(dataset, model, failures.report, missing_is_empty)
    with progress("pictures") as show:
        for done, (truths, prediction) in enumerate(predict_all(model, samples, batch, threshold), 1):
            score.add(truths, prediction)
            show(done + failures.count, total)
    return score.summary() | {"split": split}


def _print_accuracy(summary: Json) -> None:
    rows = []
    for label, figures in summary["per_class"].items():
        mistakes = [f"{other} ({n})" for other, n in summary["confusion"][label].items() if other != label]
        precision = "-" if figures["precision"] is None else f"{figures['precision']:.1%}"
        mistaken_for = ", ".join(mistakes[:MAX_MISTAKES_SHOWN])
        rows.append((label, figures["samples"], f"{figures['accuracy']:.1%}", precision, mistaken_for))
    print_table(("class", "samples", "accuracy", "precision", "mistaken for"), rows)
    print_line()
    correct = f"{summary['correct']} of {summary['samples']}"
    print_line(f"accuracy {summary['accuracy']:.1%}: {correct}{_left_out(summary)}")
    if unknown := summary["unknown"]:
        print_line(f"answered unknown for {unknown} of them, or {unknown / summary['samples']:.1%}")


def _print_map(summary: Json) -> None:
    if summary["per_class"]:
        rows = [
            (name, figures["objects"], f"{figures['ap50']:.3f}", f"{figures['ap50_95']:.3f}")
            for name, figures in summary["per_class"].items()
        ]
        print_table(("class", "objects", "AP50", "AP50-95"), rows)
        print_line()
        means = f"mAP50 {summary['map50']:.3f}, mAP50-95 {summary['map50_95']:.3f}"
    else:
        means = "no mAP, since no object of the model's classes is labelled"
    if unscored := summary["unscored"]:
        shown = ", ".join(unscored[:MAX_UNSCORED_SHOWN]) + ", …" * (len(unscored) > MAX_UNSCORED_SHOWN)
        print_line(f"not scored, since the model has no such label: {shown}")
    print_line(f"{means}: {summary['samples']} pictures{_left_out(summary)}")


def _print_ranges(ranges: list[Json]) -> None:
    if ranges:
        print_line("\nThe model does not say how its pixels are scaled, so the usual ranges were tried:")
        print_table(("score", "keys"), [(f"{each['score']:.3f}", each["keys"]) for each in ranges])
        print_line(f"The best is the first. Give the model these keys: {ranges[0]['keys']}")


def _left_out(summary: Json) -> str:
    return f"; {summary['failed']} unreadable left out" if summary["failed"] else ""

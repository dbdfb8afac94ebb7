"""`edged infer`: a model's results for pictures, videos and arrays."""

from collections.abc import Iterator
from pathlib import Path

import click

from edged.cli.drawings import background, save_drawing
from edged.cli.model_options import (
    ANY_PATH,
    batch_option,
    model_config,
    model_options,
    opened,
    threshold_option,
)
from edged.cli.options import json_option
from edged.cli.printing import Failures, print_json, print_line, progress
from edged.core.payloads import result_json
from edged.core.prediction import Prediction
from edged.offline.inputs import InputFile, count_samples, read_inputs
from edged.offline.samples import predict_all

MAX_VALUES_SHOWN = 12


@click.command("infer")
@click.argument("model_path", metavar="MODEL", type=ANY_PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=ANY_PATH)
@json_option
@click.option("--save", metavar="DIR", type=ANY_PATH, help="Draw the results on copies of the pictures.")
@threshold_option
@batch_option
@model_options
def command(
    model_path: Path,
    inputs: tuple[Path, ...],
    as_json: bool,
    save: Path | None,
    threshold: float,
    batch: int,
    **flags: str | None,
) -> None:
    """Run a model on pictures, folders, videos or arrays.

    Arrays are .npy, .npz, .json or .csv files. A file that cannot be read is reported, the others go on,
    and the exit status is 1.
    """
    config, failures = model_config(model_path, flags), Failures()
    with opened(config) as (model,), progress("samples") as show:
        if save and model.input_size is None and model.task != "image":
            raise click.BadParameter(f"{model.name} takes no picture to draw on", param_hint="--save")
        total, samples = count_samples(inputs, model, save), read_inputs(inputs, model, failures.report, save)
        tagged = (((source, background(sample) if save else None), sample) for source, sample in samples)
        predictions = predict_all(model, tagged, batch, threshold)
        for done, ((source, picture), prediction) in enumerate(predictions, 1):
            result = {"input": str(source.path), **source.place}
            result |= result_json(prediction, model.name, source.size)
            if save and (saved := save_drawing(save, source, picture, prediction)):
                result["saved"] = str(saved)
            if as_json:
                print_json(result)
            else:
                _print_result(source, prediction, threshold, result.get("saved"))
            show(done + failures.count, total)
    failures.exit_if_any()


def _print_result(source: InputFile, prediction: Prediction, threshold: float, saved: str | None) -> None:
    print_line(f"{source}  ({prediction.inference_ms:.1f} ms)")
    for line in list(_findings(prediction)) or [f"nothing scores {threshold:g} or more"]:
        print_line(f"  {line}")
    if saved:
        print_line(f"  saved {saved}")


def _findings(prediction: Prediction) -> Iterator[str]:
    for found in prediction.detections:
        yield f"{found.score:.2f}  {found.label}  [{', '.join(f'{edge:.2f}' for edge in found.box)}]"
        for name, (x, y, score) in (found.keypoints or {}).items():
            yield f"  {score:.2f}  {name}  [{x:.2f}, {y:.2f}]"
        if found.outline:
            first = " ".join(f"[{x:.2f}, {y:.2f}]" for x, y in found.outline[:4])
            yield f"        outline  {first}{' … (--json has all)' * (len(found.outline) > 4)}"
    for entry in prediction.classes:
        yield f"{entry.score:.2f}  {entry.label}"
    for segment in prediction.segments:
        yield f"{segment.share:6.1%}  {segment.label}"
    if prediction.image is not None:
        yield f"a picture of {prediction.image.shape[1]}×{prediction.image.shape[0]}"
    for name, tensor in prediction.tensors.items():
        shown = tensor.flat[:MAX_VALUES_SHOWN].tolist()
        values = " ".join(f"{value:.5g}" if isinstance(value, float) else str(value) for value in shown)
        yield f"{name} {list(tensor.shape)}: {values}{' … (--json has all)' * (tensor.size > len(shown))}"

"""What a model is compared with: another model, or outputs saved before it was converted."""

from collections.abc import Iterator
from pathlib import Path

from edged.core.errors import InputError, ModelError
from edged.core.frame import Picture
from edged.core.model import Tensors
from edged.core.prediction import Prediction
from edged.decoders.raw import real_outputs
from edged.model.model import Model
from edged.offline.comparison import Pairs, agreement, paired, same_top_class, within
from edged.offline.inputs import Inputs
from edged.offline.readers.arrays import Sample
from edged.offline.readers.numpy_arrays import read_numpy
from edged.offline.samples import prepare

# For each sample: where it is from, its agreement, and its outputs.
Agreements = Iterator[tuple[str, float, Pairs]]


def against_model(a: Model, b: Model, inputs: Inputs, threshold: float, tolerance: float) -> Agreements:
    """Compares two models on each sample."""
    if a.task != b.task:
        raise ModelError(
            f"the task of {a.name} is {a.task}, and of {b.name} {b.task}; compare two forms of one model, "
            "or set --decoder"
        )
    for source, sample in inputs:
        prediction_a, outputs_a = _run(a, sample, threshold)
        prediction_b, outputs_b = _run(b, _renamed(sample, b), threshold)
        if not (pairs := paired(outputs_a, outputs_b)) and a.task in ("raw", "image"):
            raise ModelError(
                f"{a.name} gives {_shapes(outputs_a)} and {b.name} {_shapes(outputs_b)}; they must match"
            )
        by_label = bool(a.labels and b.labels)
        yield str(source), agreement(prediction_a, prediction_b, pairs, tolerance, by_label), pairs


def against_file(model: Model, path: Path, inputs: Inputs, tolerance: float) -> Agreements:
    """Compares a model with saved outputs: a row for each sample, or one sample's output alone."""
    saved, count, rows = read_numpy(path), 0, 0
    for count, (source, sample) in enumerate(inputs, 1):
        outputs = model.invoke(prepare(model, sample))
        if len(outputs) > 1 and saved.keys() != outputs.keys():
            raise InputError(
                f"{path}: the model has several outputs, so give an .npz of {', '.join(outputs)}"
            )
        if pairs := paired(outputs, saved):
            rows = 1
        else:
            rows = min((len(array) if array.ndim else 0 for array in saved.values()), default=0)
            pairs = paired(
                outputs, {name: array[count - 1, ...] for name, array in saved.items() if count <= rows}
            )
        if count > rows > 0:
            raise InputError(
                f"{path} has the outputs of {rows} samples, and there are more; give one row for each"
            )
        if not pairs:
            raise InputError(
                f"{path} holds {_shapes(saved)}, and the model gives {_shapes(outputs)} for each sample"
            )
        yield (
            str(source),
            same_top_class(pairs) if model.task == "classify" else within(pairs, tolerance),
            pairs,
        )
    if count < rows:
        raise InputError(
            f"{path} has the outputs of {rows} samples, and there are {count}; give one row for each"
        )


def _run(model: Model, sample: Sample, threshold: float) -> tuple[Prediction, Tensors]:
    prepared = prepare(model, sample)
    outputs = model.submit(prepared).result()
    real = real_outputs(prepared.engine.info, prepared.engine.batcher.unpadded(outputs.tensors))
    return model.finish(prepared, outputs, threshold), real


def _renamed(sample: Sample, model: Model) -> Sample:
    """The sample under this model's name for its one input, which each conversion may change."""
    if isinstance(sample, Picture) or len(sample) > 1:
        return sample
    return {model.info.inputs[0].name: next(iter(sample.values()))}


def _shapes(tensors: Tensors) -> str:
    return ", ".join(f"{tensor.dtype.name} {list(tensor.shape)}" for tensor in tensors.values())

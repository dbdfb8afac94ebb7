"""How far a model's outputs lie from another model's, or from those saved before it was converted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import dist
from pathlib import Path

import numpy as np

from edged.core.errors import InputError, ModelError
from edged.core.frame import Picture
from edged.core.geometry import iou
from edged.core.model import Tensor, Tensors
from edged.core.payloads import Json, rounded
from edged.core.prediction import Detection, Prediction
from edged.decoders.raw import real_outputs
from edged.model.model import Model
from edged.offline.inputs import Inputs
from edged.offline.readers.arrays import Sample
from edged.offline.readers.numpy_arrays import read_numpy
from edged.offline.samples import prepare

SAME_BOX_IOU = 0.5
SAME_KEYPOINT_DISTANCE = 0.05
GRID = 128  # Masks of any size are compared at this many points each way.

Pairs = list[tuple[Tensor, Tensor]]

# For each sample: where it is from, its agreement, and its outputs.
Agreements = Iterator[tuple[str, float, Pairs]]


@dataclass
class Comparison:
    """Running totals of the agreement and the errors over many samples."""

    samples: int = 0
    _agreed: float = 0.0
    _values: int = 0
    _error_sum: float = 0.0
    _max_error: float = 0.0

    def add(self, agreement: float, pairs: Pairs) -> None:
        """Counts one sample."""
        self.samples += 1
        self._agreed += agreement
        for errors in (_errors(*pair) for pair in pairs):
            self._values += errors.size
            self._error_sum += float(errors.sum())
            self._max_error = max(self._max_error, float(errors.max(initial=0)))

    def summary(self) -> Json:
        """The mean agreement, and the largest and the mean error."""
        return {
            "samples": self.samples,
            "agreement": rounded(self._agreed / self.samples) if self.samples else None,
            "max_abs_error": rounded(self._max_error, 9) if self._values else None,
            "mean_abs_error": rounded(self._error_sum / self._values, 9) if self._values else None,
        }


def paired(a: Tensors, b: Tensors) -> Pairs:
    """Pairs up the outputs of two models, by name or else in order.

    The list is empty when they are not numbers of the same shapes.
    """
    others = [b[name] for name in a] if a.keys() == b.keys() else list(b.values())
    numeric = all(tensor.dtype.kind in "biuf" for tensor in (*a.values(), *others))
    pairs = [(one.squeeze(), other.squeeze()) for one, other in zip(a.values(), others, strict=False)]
    return pairs if numeric and len(a) == len(b) and all(x.shape == y.shape for x, y in pairs) else []


def agreement(a: Prediction, b: Prediction, pairs: Pairs, tolerance: float, by_label: bool) -> float:
    """How far two predictions agree, from 0 to 1, in the terms of their task."""
    match a.task:
        case "classify":
            tops = ([top.label if by_label else top.class_id for top in each.classes[:1]] for each in (a, b))
            return float(next(tops) == next(tops))
        case "detect":
            return _boxes_matched(a.detections, b.detections, by_label)
        case "pose":
            return _keypoints_matched(a.detections, b.detections)
        case "segment" if a.mask is not None and b.mask is not None:
            return float(np.mean(_on_grid(a.mask) == _on_grid(b.mask)))
        case _:
            return within(pairs, tolerance)


def within(pairs: Pairs, tolerance: float) -> float:
    """1 if every pair of values lies within the tolerance, and else 0."""
    return float(bool(pairs) and all((_errors(*pair) <= tolerance).all() for pair in pairs))


def same_top_class(pairs: Pairs) -> float:
    """1 if both outputs choose the same class, and else 0. A single score is taken for a sigmoid."""
    return float(all((a > 0.5) == (b > 0.5) if a.size == 1 else a.argmax() == b.argmax() for a, b in pairs))


def _errors(a: Tensor, b: Tensor) -> Tensor:
    """The absolute differences. A NaN on one side only is infinitely wrong."""
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(a.astype(np.float64) - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | ((a != a) & (b != b)), 0.0, errors)


def _boxes_matched(a: Sequence[Detection], b: Sequence[Detection], by_label: bool) -> float:
    unmatched = list(b)
    for one in a:
        alike = [
            other
            for other in unmatched
            if (other.label == one.label if by_label else other.class_id == one.class_id)
        ]
        overlaps = [iou(one.box, other.box) for other in alike]
        if overlaps and max(overlaps) >= SAME_BOX_IOU:
            unmatched.remove(alike[int(np.argmax(overlaps))])
    return 2 * (len(b) - len(unmatched)) / (len(a) + len(b)) if a or b else 1.0


def _keypoints_matched(a: Sequence[Detection], b: Sequence[Detection]) -> float:
    matched = 0.0
    for one, other in zip(a, b, strict=False):
        ours, theirs = one.keypoints or {}, other.keypoints or {}
        near = sum(
            dist(ours[name][:2], theirs[name][:2]) <= SAME_KEYPOINT_DISTANCE for name in ours.keys() & theirs
        )
        matched += near / max(len(ours), 1)
    return matched / max(len(a), len(b)) if a or b else 1.0


def _on_grid(mask: Tensor) -> Tensor:
    rows, columns = (((np.arange(GRID) + 0.5) * length / GRID).astype(int) for length in mask.shape)
    return np.asarray(mask[np.ix_(rows, columns)])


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

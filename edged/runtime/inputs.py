"""A model's input tensors: checking a caller's arrays, and making up some for the trial inference."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from edged.core.errors import InputError, ModelError
from edged.core.model import ModelInfo, Tensor, TensorInfo, Tensors
from edged.core.quantization import is_quantized, quantize
from edged.runtime.worker import MAX_TENSOR_BYTES
from edged.tflite.schema import NUMPY_TYPES

_TRIAL_SIDE = 128  # Networks halve a picture several times, so the stored side of 1 seldom runs.


def check_supported(info: ModelInfo) -> None:
    """Raises ModelError for a model whose tensors cannot be passed to a worker."""
    for tensor in info.inputs + info.outputs:
        if tensor.dtype not in NUMPY_TYPES:
            raise ModelError(
                f"{info.path.name}: the tensor {tensor.name!r} is of {tensor.dtype}, which cannot be passed "
                "from Python",
                fix="export the model with float or integer inputs and outputs",
            )
    _check_size(info, _size(info, [tensor.shape for tensor in info.inputs]))


def ordered_inputs(info: ModelInfo, inputs: Tensors) -> list[Tensor]:
    """Lists stored tensors in the model's order. Raises ModelError if no worker may be given them."""
    ordered = [inputs[tensor.name] for tensor in info.inputs]
    if info.for_edgetpu and is_reshaped(info, ordered):
        shapes = ", ".join(str(list(tensor.shape)) for tensor in info.inputs)
        raise ModelError(f"{info.path.name} is compiled for the Edge TPU, and takes only the shape {shapes}")
    _check_size(info, sum(tensor.nbytes for tensor in ordered))
    return ordered


def is_reshaped(info: ModelInfo, inputs: Sequence[Tensor]) -> bool:
    """Whether these inputs have other shapes than the file states."""
    return any(given.shape != own.shape for given, own in zip(inputs, info.inputs, strict=True))


def trial_inputs(info: ModelInfo) -> Iterator[list[Tensor]]:
    """Makes inputs to try a model on, the likeliest to run first.

    Ones follow zeros, since a model may divide by an input or take it as a size.
    """
    stored = [tensor.shape for tensor in info.inputs]
    grown = [_grown(tensor) for tensor in info.inputs]
    can_grow = grown != stored and not info.for_edgetpu and _size(info, grown) <= MAX_TENSOR_BYTES
    for shapes in [grown, stored] if can_grow else [stored]:
        for value in (0, 1):
            yield [np.full(shape, value, each.dtype) for shape, each in zip(shapes, info.inputs, strict=True)]


def _grown(tensor: TensorInfo) -> tuple[int, ...]:
    return tuple(
        _TRIAL_SIDE if axis and size == 1 and axis in tensor.dynamic_axes else size
        for axis, size in enumerate(tensor.shape)
    )


def _size(info: ModelInfo, shapes: Sequence[tuple[int, ...]]) -> int:
    return sum(
        math.prod(max(1, size) for size in shape) * max(1, np.dtype(tensor.dtype).itemsize)
        for shape, tensor in zip(shapes, info.inputs, strict=True)
    )


def _check_size(info: ModelInfo, size: int) -> None:
    if size > MAX_TENSOR_BYTES:
        raise ModelError(f"the inputs of {info.path.name} are past the limit of {MAX_TENSOR_BYTES >> 20} MiB")


def stored_inputs(info: ModelInfo, real: Tensors, has_batch_axis: bool) -> Tensors:
    """Converts real values by input name to what the model stores. The batch may have any length."""
    names = [tensor.name for tensor in info.inputs]
    if set(real) != set(names):
        given = ", ".join(map(str, real))[:200] or "none"
        raise InputError(f"{info.path.name} takes the inputs {', '.join(names)}, but got {given}")
    stored = {each.name: _stored(np.asarray(real[each.name]), each, has_batch_axis) for each in info.inputs}
    if has_batch_axis and len({len(values) for values in stored.values()}) > 1:
        raise InputError(f"the inputs {', '.join(names)} must each have the same number of samples")
    return stored


def _stored(values: Tensor, tensor: TensorInfo, has_batch_axis: bool) -> Tensor:
    free = {*tensor.dynamic_axes, *([0] if has_batch_axis else [])}
    wanted = ["N" if axis in free else length for axis, length in enumerate(tensor.shape)]
    fits = len(wanted) == values.ndim and all(
        a in ("N", b) for a, b in zip(wanted, values.shape, strict=True)
    )
    if not fits or not values.size:
        shape = ", ".join(map(str, wanted))
        raise InputError(f"input {tensor.name} must have the shape [{shape}], not {list(values.shape)}")
    kind = np.dtype(tensor.dtype).kind
    if kind == "S":
        if values.dtype.kind not in "SU":
            raise InputError(f"input {tensor.name} must hold only strings")
        return np.char.encode(values) if values.dtype.kind == "U" else values
    if values.dtype.kind not in "biuf":
        raise InputError(f"input {tensor.name} must hold only numbers")
    if kind in "iu":
        _check_integers(values, tensor)
    with np.errstate(over="ignore"):
        return quantize(values, tensor)


def _check_integers(values: Tensor, tensor: TensorInfo) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"input {tensor.name} is {tensor.dtype}, which cannot hold NaN or infinity")
    limits = np.iinfo(tensor.dtype)
    if not is_quantized(tensor) and (
        values.min().item() < limits.min
        or values.max().item() > limits.max
        or (values != np.rint(values)).any()
    ):
        raise InputError(f"input {tensor.name} takes whole numbers from {limits.min} to {limits.max}")

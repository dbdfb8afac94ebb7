"""The check that a model passes once, when it is first loaded. A wrong answer is worse than none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edged.core.errors import ModelError
from edged.core.model import DETECTION_OP, ModelInfo, Tensor, Tensors
from edged.core.quantization import is_quantized

_FLOAT_TOLERANCE = 1e-4
# An accelerator may add up in another order each time, which can also reorder the weakest boxes.
_ACCELERATOR_SLACK = 0.01  # As a tolerance, and as the share of values that may pass it.


@dataclass(frozen=True)
class Probe:
    """An input to try a model on, and a function that raises ModelError if the outputs make no sense."""

    inputs: list[Tensor]
    check: Callable[[Tensors], None]


def check_repeatable(
    info: ModelInfo, first: Sequence[Tensor], second: Sequence[Tensor], on_cpu: bool
) -> None:
    """Raises ModelError if one input gave two different answers."""
    for tensor, one, other in zip(info.outputs, first, second, strict=True):
        if _differ(one, other, is_quantized(tensor), 0 if on_cpu else _ACCELERATOR_SLACK):
            raise ModelError(
                f"{info.path.name} gave two different answers for the same input",
                fix="export the model again with a current converter, or as float, or use another runtime",
            )


def repeats_when_rebuilt(info: ModelInfo) -> bool:
    """Whether the second run can use a new interpreter, which exposes reads of memory that was never set.

    The detection operator leaves its unused rows as it found them, and TensorFlow's take seconds to build.
    """
    return not info.custom_ops and all(operator.name != DETECTION_OP for operator in info.operators)


def _differ(one: Tensor, other: Tensor, quantized: bool, slack: float) -> bool:
    if one.shape != other.shape or one.dtype.kind not in "fiu":
        return not np.array_equal(one, other)
    changed, tolerance = one != other, _FLOAT_TOLERANCE + slack  # Usually none, so nothing large is copied.
    pair = one[changed].astype(np.float64), other[changed].astype(np.float64)
    near = np.isclose(*pair, rtol=tolerance, atol=1 if quantized else tolerance, equal_nan=True)
    return bool((~near).sum() > slack * one.size)

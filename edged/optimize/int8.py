"""Makes ops compute in int8, with a scale for each channel of their weights, as the fastest kernels want."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from edged.core.model import Tensor
from edged.optimize.graph import ABSENT, Graph, Op, Quantization, Value
from edged.optimize.ops import ACTIVATIONS, LAYERS, POOLS, RESIZES

# These move or choose values, and need one scale for their inputs and outputs.
KEEPING_SCALE = {
    *POOLS,
    *RESIZES,
    *("CONCATENATION", "PAD", "RESHAPE", "SQUEEZE", "TRANSPOSE", "STRIDED_SLICE", "SLICE", "SPLIT"),
}
INT8_OPS = LAYERS | ACTIVATIONS | KEEPING_SCALE | {"ADD", "SUB", "MUL", "MEAN"}

_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4}  # The first that take int8.
_LEAST_SCALE = 1e-9
_MOST_BIAS = 2**30  # Leaves room in an int32 for the sum of the products.


def spanning(low: float, high: float) -> Quantization:
    """Gives the int8 quantization that spans a range, and 0."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = float(np.float32(max((high - low) / 255, _LEAST_SCALE)))
    return Quantization((scale,), round(-low / scale) - 128)


def convert(graph: Graph, chosen: Collection[Op], scales: Mapping[Value, Quantization]) -> None:
    """Makes the chosen ops compute in int8, and recodes what passes between them and the others.

    `scales` has the quantization of each value that they read or write, constants aside.
    """
    ops: list[Op] = []
    twins: dict[Value, Value] = {}  # The int8 form of a value.
    for op in graph.ops:
        if op.name in ("QUANTIZE", "DEQUANTIZE") and op.inputs[0].dtype == "int8" and op.output in scales:
            twins[op.output] = op.inputs[0]
        if op not in chosen:
            ops.append(op)
            continue
        outputs = [replace(value, dtype="int8", quantization=scales[value]) for value in op.outputs]
        needed = outputs[0].quantization if op.name in KEEPING_SCALE else None
        inputs = []
        for value in op.inputs[:1] if op.name in LAYERS else op.inputs:
            if value.dtype not in ("float32", "uint8"):  # Axes, sizes and the like.
                inputs.append(value)
            elif value.is_constant:
                inputs.append(int8_constant(value, needed))
            else:
                twins[value] = twins.get(value) or _recoded(value, scales[value], ops)
                inputs.append(_recoded(twins[value], needed, ops) if needed else twins[value])
        if op.name in LAYERS:
            inputs += weights_and_bias(op, inputs[0])
        ops.append(replace(op, inputs=inputs, outputs=outputs, version=_VERSIONS.get(op.name, op.version)))
        for value, twin in zip(op.outputs, outputs, strict=True):
            twins[value] = twin
            ops.append(Op("QUANTIZE" if value.quantization else "DEQUANTIZE", [twin], [value], version=2))
    graph.set_ops(ops)


def _recoded(value: Value, quantization: Quantization, ops: list[Op]) -> Value:
    if (value.dtype, value.quantization) == ("int8", quantization):
        return value
    ops.append(Op("QUANTIZE", [value], [replace(value, dtype="int8", quantization=quantization)]))
    return ops[-1].output


def int8_constant(value: Value, needed: Quantization | None = None) -> Value:
    """Quantizes a constant, over its own range unless another quantization is needed."""
    real = value.real()
    coded = needed or spanning(real.min(), real.max())
    data = np.clip(np.rint(real / coded.scales[0]) + coded.zero_point, -128, 127).astype(np.int8)
    return Value(value.name, value.shape, "int8", coded, np.asarray(data))


def weights_and_bias(layer: Op, given: Value) -> list[Value]:
    """Quantizes the constants of a layer whose input is to be `given`."""
    assert given.quantization
    weights, bias, *_ = *layer.inputs[1:], Value("bias", (), ABSENT)
    axis = 3 if layer.name == "DEPTHWISE_CONV_2D" else 0
    real, input_scale = np.moveaxis(weights.real(), axis, -1), given.quantization.scales[0]
    offsets = np.zeros(real.shape[-1]) if bias.dtype == ABSENT else _real_bias(layer)
    scales = np.abs(real).reshape(-1, len(offsets)).max(axis=0) / 127
    # Quantized weights keep their steps, and so their values, in each channel where they fit.
    least = np.array(weights.quantization.scales if weights.quantization else _LEAST_SCALE)
    scales = np.maximum(np.maximum(scales, least), np.abs(offsets) / input_scale / _MOST_BIAS)
    data = np.moveaxis(np.rint(real / scales), -1, axis).astype(np.int8)
    sums = np.rint(offsets / (scales * input_scale)).astype(np.int32)
    return [
        Value(weights.name, data.shape, "int8", Quantization(tuple(scales), axis=axis), data),
        Value(bias.name, sums.shape, "int32", Quantization(tuple(scales * input_scale)), sums),
    ]


def _real_bias(layer: Op) -> Tensor:
    """Gives a layer's bias as the runtime reads it: by the scales of the input and weights, not its own."""
    given, weights, bias = layer.inputs
    if given.quantization and weights.quantization:
        scale = given.quantization.scales[0] * weights.quantization.scales[0]
        return replace(bias, quantization=Quantization((scale,))).real()
    return bias.real()

"""Quantizes a float model to int8, from the ranges that its values take on real pictures."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from edged.optimize.graph import Graph, Op, Quantization, Value
from edged.optimize.int8 import INT8_OPS, KEEPING_SCALE, convert, spanning
from edged.optimize.ops import LAYERS, is_learnt
from edged.optimize.passes.folding import fold_constants

Ranges = Mapping[str, Sequence[float]]  # The least and the most of each value, by its name.

_FEW_CHANNELS = 4  # A last layer of so few costs little in float, and in int8 it makes boxes jitter.
_SATURATION = 7.0  # Beyond this a sigmoid is within 0.001 of 0 or 1.
_FIXED = {"LOGISTIC": Quantization((1 / 256,), -128), "TANH": Quantization((1 / 128,))}


def float_layers(graph: Graph) -> list[Op]:
    """Lists the layers that can be quantized, once the constants are folded."""
    return [op for op in graph.ops if is_learnt(op) and op.inputs[0].dtype == op.output.dtype == "float32"]


def hidden_values(graph: Graph) -> set[Value]:
    """Gives the values that lead to a further layer, by ops that can be quantized."""
    layers, hidden = float_layers(graph), set[Value]()
    for op in reversed(graph.ops):
        if op in layers or (op.name in INT8_OPS - LAYERS and hidden.intersection(op.outputs)):
            hidden.update(op.inputs)
    return hidden


def quantize(graph: Graph, ranges: Ranges, in_float: Collection[str] = ()) -> None:
    """Quantizes the input, the layers and the ops between them, but for the layers named `in_float`.

    What follows the last layers stays float, since boxes and scores are joined there and share no range.
    """
    fold_constants(graph)
    graph.metadata.pop(b"reduced_precision_support", None)  # It speaks of float16 weights.
    chosen = _chosen(graph, in_float)
    scales = _scales(graph, chosen, ranges)
    if (picture := graph.inputs[0]).dtype == "float32":
        graph.inputs[0] = replace(picture, dtype="int8", quantization=spanning(*ranges[picture.name]))
        graph.ops.insert(0, Op("DEQUANTIZE", graph.inputs[:1], [picture], version=2))
    convert(graph, chosen, scales)


def _chosen(graph: Graph, in_float: Collection[str]) -> set[Op]:
    """Chooses the layers, and each op that lies between one of them and a further layer."""
    hidden = hidden_values(graph)
    chosen = {
        op
        for op in float_layers(graph)
        if op.output.name not in in_float and (op.output in hidden or op.output.shape[-1] > _FEW_CHANNELS)
    }
    quantized = {value for value in graph.inputs if value.dtype == "float32"}
    for op in graph.ops:
        if op.name in INT8_OPS - LAYERS and op.output in hidden and quantized.intersection(op.inputs):
            chosen.add(op)
        if op in chosen:
            quantized.update(op.outputs)
    return chosen


def _scales(graph: Graph, chosen: Collection[Op], ranges: Ranges) -> dict[Value, Quantization]:
    consumers = graph.consumers()
    groups: dict[Value, list[Value]] = {}  # The values that share a scale.
    for op in chosen:
        values = [each for each in op.inputs + op.outputs if each.dtype == "float32" and not each.is_constant]
        for value in values:
            groups.setdefault(value, [value])
        if op.name in KEEPING_SCALE:
            joined = list({member for value in values for member in groups[value]})
            groups |= dict.fromkeys(joined, joined)
    scales = {}
    for value, group in groups.items():
        lows, highs = zip(*(_useful(each, ranges[each.name], consumers) for each in group), strict=True)
        scales[value] = spanning(min(lows), max(highs))
    return scales | {op.output: _FIXED[op.name] for op in chosen if op.name in _FIXED}


def _useful(value: Value, seen: Sequence[float], consumers: Mapping[Value, list[Op]]) -> tuple[float, float]:
    """Narrows the range before a sigmoid or a SiLU to where that tells values apart."""
    low, high = seen
    match consumers[value]:
        case [Op("LOGISTIC")]:
            return max(low, -_SATURATION), _SATURATION
        case [Op("LOGISTIC") as sigmoid, Op("MUL") as product] if sigmoid.output in product.inputs:
            return max(low, -_SATURATION), high
    return low, high

"""Turns uint8 into int8. Only for that do the runtimes use a processor's dot-product instructions."""

from dataclasses import replace

from edged.core.model import DETECTION_OP
from edged.optimize.graph import Graph, Op, Value, constant
from edged.optimize.int8 import INT8_OPS, convert


def make_signed(graph: Graph) -> None:
    """Converts the uint8 ops. The ranges stay, and so do the types of the model's inputs and outputs."""
    scales = {
        value: replace(value.quantization, zero_point=value.quantization.zero_point - 128)
        for op in graph.ops
        for value in op.inputs + op.outputs
        if value.dtype == "uint8" and value.quantization
    }
    able = INT8_OPS | {"SOFTMAX"}
    chosen = {op for op in graph.ops if op.name in able and op.output in scales}
    if chosen:
        convert(graph, chosen, scales)
        _detect_in_float(graph)


def _detect_in_float(graph: Graph) -> None:
    """Gives the detection op float inputs. It takes no int8, and would dequantize uint8 slowly."""
    producers = graph.producers()
    ops = []
    for op in graph.ops:
        if op.custom and op.custom[0].decode() == DETECTION_OP:
            for position, value in enumerate(op.inputs):
                if value.is_constant:
                    op.inputs[position] = constant(value.real(), "float32")
                elif value.dtype == "uint8" and producers[value].name == "QUANTIZE":
                    op.inputs[position] = Value(value.name, value.shape)
                    ops.append(Op("DEQUANTIZE", producers[value].inputs, [op.inputs[position]], version=2))
        ops.append(op)
    graph.set_ops(ops)

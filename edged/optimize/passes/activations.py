"""Fuses a ReLU into the op before it. On its own in int8, it falls to the runtime's slowest kernels."""

from dataclasses import replace

from edged.optimize.graph import Graph
from edged.optimize.ops import LAYERS

_CODES = {"RELU": 1, "RELU6": 3}  # Of the schema's ActivationFunctionType.


def fuse_activations(graph: Graph) -> None:
    """Fuses each float ReLU that is the only reader of a layer or a sum."""
    producers, consumers = graph.producers(), graph.consumers()
    ops = []
    for op in graph.ops:
        before = producers.get(op.inputs[0]) if op.name in _CODES and op.output.dtype == "float32" else None
        can_fuse = before and before.name in LAYERS | {"ADD"} and before.options
        if (
            before
            and can_fuse
            and not before.options.fusedActivationFunction
            and consumers[before.output] == [op]
        ):
            op = replace(before.with_options(fusedActivationFunction=_CODES[op.name]), outputs=op.outputs)
        ops.append(op)
    graph.set_ops(ops)

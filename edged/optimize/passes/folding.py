"""Folds small ops into their neighbours: the expanding of weights, pads and ReLUs."""

from dataclasses import replace
from math import ceil

from edged.optimize.graph import Graph, Op
from edged.optimize.ops import CONVOLUTIONS, LAYERS, SAME, VALID

_CODES = {"RELU": 1, "RELU6": 3}  # Of the schema's ActivationFunctionType.


def fold_constants(graph: Graph) -> None:
    """Stores float16 and int8 weights as the graph would expand them. Passes that read weights need this."""
    folded = [op for op in graph.ops if op.name == "DEQUANTIZE" and op.inputs[0].is_constant]
    for op in folded:
        op.output.data = op.inputs[0].real().astype(op.output.dtype)
    graph.set_ops([op for op in graph.ops if op not in folded])


def fold_pads(graph: Graph) -> None:
    """Lets convolutions pad for themselves, where that is the same. It saves a copy of their input."""
    producers = graph.producers()
    ops = []
    for op in graph.ops:
        pad = producers.get(op.inputs[0]) if op.name in CONVOLUTIONS else None
        if pad and pad.name == "PAD" and op.options.padding == VALID and _pads_alike(pad, op):
            op = op.with_options(padding=SAME)
            op.inputs = [pad.inputs[0], *op.inputs[1:]]
        ops.append(op)
    graph.set_ops(ops)


def _pads_alike(pad: Op, convolution: Op) -> bool:
    options = convolution.options
    steps = ((options.strideH, options.dilationHFactor), (options.strideW, options.dilationWFactor))
    own = []
    for axis, (stride, dilation) in enumerate(steps, 1):
        length, reach = pad.inputs[0].shape[axis], (convolution.inputs[1].shape[axis] - 1) * dilation + 1
        total = max(0, (ceil(length / stride) - 1) * stride + reach - length)
        own.append([total // 2, total - total // 2])
    return pad.inputs[1].is_constant and pad.inputs[1].real().tolist() == [[0, 0], *own, [0, 0]]


def fuse_activations(graph: Graph) -> None:
    """Fuses each float ReLU that is the only reader of a layer or a sum.

    On its own in int8, it falls to the runtime's slowest kernels.
    """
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

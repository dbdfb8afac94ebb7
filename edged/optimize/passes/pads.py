"""Folds a PAD into the convolution after it, where the convolution's own padding would be the same."""

from math import ceil

from edged.optimize.graph import Graph, Op
from edged.optimize.ops import CONVOLUTIONS, SAME, VALID


def fold_pads(graph: Graph) -> None:
    """Lets convolutions pad for themselves, which saves a copy of their input."""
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

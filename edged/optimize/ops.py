"""What the passes know about kinds of operator."""

from collections.abc import Sequence
from math import prod

from edged.optimize.graph import Op

CONVOLUTIONS = {"CONV_2D", "DEPTHWISE_CONV_2D"}
LAYERS = CONVOLUTIONS | {"FULLY_CONNECTED"}  # Their operands are an input, weights and a bias.
POOLS = {"MAX_POOL_2D", "AVERAGE_POOL_2D"}
RESIZES = {"RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"}
PADS = {"PAD", "PADV2", "MIRROR_PAD"}
ACTIVATIONS = {"LOGISTIC", "TANH", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH"}
ELEMENTWISE = ACTIVATIONS | {
    *("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "POW", "PRELU"),
    *("QUANTIZE", "DEQUANTIZE", "CAST", "EXP", "SQRT", "RSQRT", "NEG", "ABS", "GELU", "ELU"),
}
SAME, VALID = 0, 1  # The kinds of padding.

_FEWEST_WEIGHTS = 32


def is_learnt(op: Op) -> bool:
    """Whether this is a layer with weights of its own. A tiny one is a part of the box arithmetic."""
    return op.name in LAYERS and op.inputs[1].is_constant and prod(op.inputs[1].shape) >= _FEWEST_WEIGHTS


def reshaped_axes(before: Sequence[int], after: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """Pairs each run of a RESHAPE's input axes with the output axes that it becomes.

    Axes of length 1 are in no run.
    """
    old, new = ([axis for axis, length in enumerate(shape) if length > 1] for shape in (before, after))
    runs = []
    while old:
        source, target = [old.pop(0)], [new.pop(0)]
        while excess := prod(before[axis] for axis in source) - prod(after[axis] for axis in target):
            if excess > 0:
                target.append(new.pop(0))
            else:
                source.append(old.pop(0))
        runs.append((source, target))
    return runs


def is_plain_slice(op: Op) -> bool:
    """Whether this is a STRIDED_SLICE that names every axis, and neither adds nor drops one."""
    if op.name != "STRIDED_SLICE" or op.inputs[1].shape != (len(op.inputs[0].shape),):
        return False
    options = op.options
    return not (options.ellipsisMask or options.newAxisMask or options.shrinkAxisMask or options.offset)


def slice_ranges(op: Op) -> list[range]:
    """Gives the indices that a plain slice takes along each axis."""
    bounds = zip(op.inputs[0].shape, *(value.real().tolist() for value in op.inputs[1:]), strict=True)
    ranges = []
    for axis, (length, begin, end, step) in enumerate(bounds):
        from_start, to_end = op.options.beginMask >> axis & 1, op.options.endMask >> axis & 1
        ranges.append(range(length)[None if from_start else begin : None if to_end else end : step])
    return ranges

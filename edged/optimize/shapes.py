"""The shapes of an op's outputs when those of its inputs change."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil, prod

import numpy as np

from edged.optimize.graph import Declined, Op, Value, constant
from edged.optimize.ops import (
    CONVOLUTIONS,
    ELEMENTWISE,
    PADS,
    POOLS,
    RESIZES,
    SAME,
    is_plain_slice,
    reshaped_axes,
    slice_ranges,
)

Shape = tuple[int, ...]
Grids = Mapping[Shape, Shape]  # The new rows and columns of feature maps, by the old.

_SELECTING = {"TOPK_V2", "GATHER", "GATHER_ND"}  # They take as many rows as before.


def resized(op: Op, shapes: dict[Value, Shape], grids: Grids) -> Op:
    """Adds the new shapes of an op's outputs to `shapes`, and gives the op with any sizes in it renewed."""
    if op.name in _SELECTING or all(shapes.get(value, value.shape) == value.shape for value in op.inputs):
        return op
    given = [shapes.get(value, value.shape) for value in op.inputs]
    if is_plain_slice(op):
        op = _slice_to_same_ends(op, given[0])
        shape = tuple(map(len, slice_ranges(replace(op, inputs=[Value("", given[0]), *op.inputs[1:]]))))
    else:
        shape = tuple(_output_shape(op, given, grids))
    shapes |= dict.fromkeys(op.outputs, shape)
    if op.name == "RESHAPE":
        return Op(op.name, [op.inputs[0], constant(shape)], op.outputs)
    if op.name in RESIZES:
        op.inputs[1] = constant(shape[1:3])
    if op.name == "TRANSPOSE_CONV":
        op.inputs[0] = constant(shape)
    return op


def _output_shape(op: Op, given: list[Shape], grids: Grids) -> Shape | list[int]:
    first, before, after = given[0], op.inputs[0].shape, op.output.shape
    match op.name:
        case name if name in ELEMENTWISE | {"SOFTMAX"}:
            return np.broadcast_shapes(*given)
        case name if name in CONVOLUTIONS | POOLS:
            return first[0], *_window_counts(op, first), after[3]
        case name if name in RESIZES | {"TRANSPOSE_CONV"}:
            source = 0 if name in RESIZES else 2
            old, new = op.inputs[source].shape, given[source]
            return after[0], after[1] * new[1] // old[1], after[2] * new[2] // old[2], after[3]
        case name if name in PADS:
            return [new + padded - old for new, old, padded in zip(first, before, after, strict=True)]
        case "CONCATENATION":
            joined = op.options.axis % len(first)
            return *first[:joined], sum(shape[joined] for shape in given), *first[joined + 1 :]
        case "PACK":
            axis = op.options.axis % len(after)
            return *first[:axis], len(given), *first[axis:]
        case "SPLIT":
            axis = op.inputs[0].real().item() % len(after)
            return *given[1][:axis], given[1][axis] // len(op.outputs), *given[1][axis + 1 :]
        case "TRANSPOSE":
            return [first[axis] for axis in op.inputs[1].real()]
        case "RESHAPE":
            return _reshaped(before, after, first, grids)
        case "REDUCE_MAX" | "MEAN" | "SUM":
            axes = op.inputs[1].real() % len(first)
            kept = [1 if axis in axes else length for axis, length in enumerate(first)]
            return [length for axis, length in enumerate(kept) if op.options.keepDims or axis not in axes]
        case "FULLY_CONNECTED":
            return *(first[:-1] if op.options.keepNumDims else [prod(first) // given[1][1]]), given[1][0]
        case "BATCH_MATMUL":
            rows, columns = first[-1 if op.options.adjX else -2], given[1][-2 if op.options.adjY else -1]
            return *np.broadcast_shapes(first[:-2], given[1][:-2]), rows, columns
    raise Declined(f"edged cannot give its {op.name} another size")


def _window_counts(op: Op, shape: Shape) -> list[int]:
    """Gives the rows and columns that a convolution or a pool makes of an input."""
    options = op.options
    if op.name in POOLS:
        margins = options.filterHeight - 1, options.filterWidth - 1
    else:
        _, rows, columns, _ = op.inputs[1].shape
        margins = (rows - 1) * options.dilationHFactor, (columns - 1) * options.dilationWFactor
    sides = zip(shape[1:3], margins, (options.strideH, options.strideW), strict=True)
    return [ceil((side - (options.padding != SAME) * margin) / stride) for side, margin, stride in sides]


def _reshaped(before: Shape, after: Shape, given: Shape, grids: Grids) -> list[int]:
    shape = list(after)
    for sources, targets in reshaped_axes(before, after):
        old, new = (prod(each[axis] for axis in sources) for each in (before, given))
        lengths = tuple(after[axis] for axis in targets)
        if len(targets) == 1:
            shape[targets[0]] = new
        elif lengths in grids and prod(grids[lengths]) == new:  # Cells are laid out as a grid again.
            shape[targets[0]], shape[targets[1]] = grids[lengths]
        elif new != old:
            raise Declined(f"edged cannot tell which axes of {list(after)} follow the picture's size")
    return shape


def _slice_to_same_ends(op: Op, given: Shape) -> Op:
    """Gives a slice that goes to the end of each changed axis, as it did before."""
    to_end = op.options.endMask
    for axis, (taken, old, new) in enumerate(zip(slice_ranges(op), op.inputs[0].shape, given, strict=True)):
        if old != new:
            if taken.start >= taken.step or taken[-1] + taken.step < old:
                raise Declined("it cuts out a part of the picture by its place in pixels")
            to_end |= 1 << axis
    return op.with_options(endMask=to_end)

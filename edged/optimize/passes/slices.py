"""Merges slices into a convolution.

Taking every second pixel at each of four offsets, joining those and convolving with 3×3 weights equals one
6×6 convolution of stride 2. YOLOX and the first YOLOv5 start so, and call it a Focus layer.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from edged.optimize.graph import Graph, Op, Value
from edged.optimize.ops import SAME, is_plain_slice, slice_ranges


def merge_slices(graph: Graph) -> None:
    """Replaces each convolution of joined, interleaved slices with one of their source."""
    producers = graph.producers()
    graph.set_ops([_merged(op, producers) or op for op in graph.ops])


def _is_strided(op: Op) -> bool:
    constant = all(value.is_constant for value in op.inputs[1:])
    return is_plain_slice(op) and constant and op.inputs[3].real().max() > 1


def _merged(op: Op, producers: Mapping[Value, Op]) -> Op | None:
    join = producers.get(op.inputs[0]) if op.name == "CONV_2D" else None
    if not join or join.name != "CONCATENATION" or join.options.fusedActivationFunction:
        return None
    options, weights = op.options, op.inputs[1]
    steps = {options.strideH, options.strideW, options.dilationHFactor, options.dilationWFactor}
    count, rows, columns, channels = weights.shape
    if weights.data is None or steps != {1} or options.padding != SAME or not rows % 2 == columns % 2 == 1:
        return None
    source, offsets = _interleaved(join, producers)
    if sorted(offsets) != list(product((0, 1), repeat=2)) or channels != 4 * source.shape[3]:
        return None
    merged = np.empty((count, 2 * rows, 2 * columns, channels // 4), weights.dtype)
    for (row, column), part in zip(offsets, np.split(weights.data, 4, axis=3), strict=True):
        merged[:, row::2, column::2] = part
    inputs = [source, weights.holding(merged), *op.inputs[2:]]
    return replace(op.with_options(strideH=2, strideW=2), inputs=inputs)


def _interleaved(join: Op, producers: Mapping[Value, Op]) -> tuple[Value, list[tuple[int, int]]]:
    """Gives the first part's source, and the offset of each part that is every second pixel of that."""
    parts = [_traced(part, producers) for part in join.inputs]
    source = parts[0][0]
    whole = [range(length) for length in source.shape]
    offsets = [
        (row, column)
        for origin, ranges in parts
        for row, column in product((0, 1), repeat=2)
        if origin is source and ranges == [whole[0], whole[1][row::2], whole[2][column::2], whole[3]]
    ]
    return source, offsets


def _traced(value: Value, producers: Mapping[Value, Op]) -> tuple[Value, list[range]]:
    """Follows a chain of slices up, and gives its source with the indices that it takes of that."""
    op = producers.get(value)
    if not (op and _is_strided(op)):
        return value, [range(length) for length in value.shape]
    source, outer = _traced(op.inputs[0], producers)
    pairs = zip(outer, slice_ranges(op), strict=True)
    return source, [indices[taken.start : taken.stop : taken.step] for indices, taken in pairs]

"""Cancels transposes. Models that came through ONNX often have one on each side of every convolution.

Each transpose is moved down past the ops that work in any order of axes, until it meets its inverse.
"""

from dataclasses import replace

import numpy as np

from edged.optimize.graph import Graph, Op, Value, constant
from edged.optimize.ops import ELEMENTWISE, PADS, is_plain_slice, reshaped_axes

Order = tuple[int, ...]  # For each axis of a result, the axis of its source.


def cancel_transposes(graph: Graph) -> None:
    """Leaves only the transposes that some op or output needs."""
    mover = _Mover(graph)
    for op in graph.ops:
        mover.add(op)
    for position, output in enumerate(graph.outputs):
        if (source := mover.unless_cancelled(output)) not in graph.inputs + graph.outputs:
            graph.outputs[position], source.name = source, output.name
    graph.set_ops(mover.ops)


def take_channels_last(graph: Graph) -> None:
    """Makes an input of [N, C, H, W] one of [N, H, W, C], as convolutions and cameras have it."""
    first = graph.inputs[0]
    if len(graph.inputs) == 1 and len(first.shape) == 4 and first.shape[1] == 3 < first.shape[3]:
        graph.inputs = [_reordered(first, (0, 2, 3, 1))]
        graph.ops.insert(0, _transpose(graph.inputs[0], (0, 3, 1, 2), first))
        cancel_transposes(graph)


class _Mover:
    """Writes the ops anew. Every old value is still computed, so what is no longer read can be dropped."""

    def __init__(self, graph: Graph) -> None:
        self.ops: list[Op] = []
        self._any_batch = graph.any_batch
        self._sources: dict[Value, tuple[Value, Order]] = {}  # What each value is a transpose of.

    def add(self, op: Op) -> None:
        op = replace(op, inputs=[self.unless_cancelled(value) for value in op.inputs])
        if (order := self._as_transpose(op)) is not None:
            source, earlier = self._sources.get(op.inputs[0], (op.inputs[0], tuple(range(len(order)))))
            self._add_transpose(source, tuple(earlier[axis] for axis in order), op.output)
        elif not self._add_before_transpose(op):
            self.ops.append(op)

    def unless_cancelled(self, value: Value) -> Value:
        source, order = self._sources.get(value, (value, ()))
        return source if list(order) == sorted(order) else value

    def _as_transpose(self, op: Op) -> Order | None:
        """Gives the order of a TRANSPOSE, or of a RESHAPE that is written for one of a single channel."""
        if op.name == "TRANSPOSE" and op.inputs[1].is_constant:
            return tuple(op.inputs[1].real().tolist())
        if op.name == "RESHAPE" and len(before := op.inputs[0].shape) == 4 and not self._any_batch:
            if before[3] == 1 and op.output.shape == (before[0], 1, *before[1:3]):
                return 0, 3, 1, 2
            if before[1] == 1 and op.output.shape == (before[0], *before[2:], 1):
                return 0, 2, 3, 1
        return None

    def _add_transpose(self, source: Value, order: Order, result: Value) -> None:
        self._sources[result] = source, order
        self.ops.append(_transpose(source, order, result))

    def _add_before_transpose(self, op: Op) -> bool:
        """Adds an op that works on the sources of its transposed inputs, if it can."""
        transposed = next((value for value in op.inputs if value in self._sources), None)
        if transposed is None:
            return False
        source, order = self._sources[transposed]
        if op.name == "RESHAPE":
            return transposed is op.inputs[0] and self._add_reshape(op, source, order)
        if len(op.output.shape) != len(order):
            return False
        back = _inverse(order)
        if op.name in ELEMENTWISE | {"CONCATENATION"}:
            if not all(value.is_constant or len(value.shape) == len(order) for value in op.inputs):
                return False
            moved = op.with_options(axis=order[op.options.axis]) if op.name == "CONCATENATION" else op
            inputs = [self._in_order(value, back) for value in op.inputs]
        elif (op.name in PADS or is_plain_slice(op)) and all(value.is_constant for value in op.inputs[1:]):
            moved = op if op.name in PADS else _with_masks_moved(op, order)
            by_axis = op.inputs[1:2] if op.name in PADS else op.inputs[1:]
            inputs = [source, *(value.holding(value.real()[list(back)]) for value in by_axis)]
            inputs += op.inputs[len(inputs) :]
        else:
            return False
        self.ops.append(replace(moved, inputs=inputs, outputs=[_reordered(op.output, back)]))
        self._add_transpose(self.ops[-1].output, order, op.output)
        return True

    def _add_reshape(self, op: Op, source: Value, order: Order) -> bool:
        """Reshapes the source, if the axes that are merged follow each other there too."""
        runs = reshaped_axes(op.inputs[0].shape, op.output.shape)
        if self._any_batch or any((np.diff([order[axis] for axis in old]) != 1).any() for old, _ in runs):
            return False
        runs.sort(key=lambda run: order[run[0][0]])
        moving = iter(axis for _, new in runs for axis in new)
        back = tuple(axis if length == 1 else next(moving) for axis, length in enumerate(op.output.shape))
        result = _reordered(op.output, back)
        self.ops.append(Op("RESHAPE", [source, constant(result.shape)], [result]))
        self._add_transpose(result, _inverse(back), op.output)
        return True

    def _in_order(self, value: Value, order: Order) -> Value:
        if value.data is not None:
            full = value.data.reshape((1,) * (len(order) - value.data.ndim) + value.shape)
            return value.holding(full.transpose(order))
        self.add(_transpose(value, order, result := _reordered(value, order)))
        return self.unless_cancelled(result)


def _with_masks_moved(op: Op, order: Order) -> Op:
    begin, end = (
        sum(1 << target for axis, target in enumerate(order) if mask >> axis & 1)
        for mask in (op.options.beginMask, op.options.endMask)
    )
    return op.with_options(beginMask=begin, endMask=end)


def _transpose(source: Value, order: Order, result: Value) -> Op:
    return Op("TRANSPOSE", [source, constant(order)], [result])


def _reordered(value: Value, order: Order) -> Value:
    return replace(value, shape=tuple(value.shape[axis] for axis in order))


def _inverse(order: Order) -> Order:
    return tuple(np.argsort(order).tolist())

"""Gives a YOLO detector another input size: new shapes throughout, and new grids to decode its boxes."""

import re
from itertools import product
from math import prod

import numpy as np

from edged.core.geometry import Size
from edged.core.model import Tensor
from edged.optimize.graph import Declined, Graph, Op, Value, constant
from edged.optimize.int8 import int8_constant
from edged.optimize.ops import ELEMENTWISE, is_learnt
from edged.optimize.passes.folding import fold_constants
from edged.optimize.shapes import Grids, Shape, resized

SIDE_STEP = 32  # Detectors halve their input five times.

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (4,), (8,), (16,), (32,), (64,))
_LEAST_PLAIN_GAIN = 0.4  # Box arithmetic halves. Any smaller factor is taken for a share of the picture.
_TOLERANCE = 0.004  # Of a constant's largest number. It may have been stored as float16 or int8.


def resize(graph: Graph, size: Size) -> None:
    """Changes the size of the picture input. Raises Declined at whatever is tied to its own."""
    picture = graph.inputs[0]
    rows = 2 if picture.shape[1] <= 3 else 1
    old = picture.shape[rows + 1], picture.shape[rows]
    if size == old:
        return
    fold_constants(graph)
    if any(side % SIDE_STEP for side in old + size):
        raise Declined(f"the sides of both sizes must be multiples of {SIDE_STEP}")
    grids: Grids = {
        (old[1] // stride, old[0] // stride): (size[1] // stride, size[0] // stride) for stride in (8, 16, 32)
    }
    shapes: dict[Value, Shape] = {picture: (*picture.shape[:rows], *size[::-1], *picture.shape[rows + 2 :])}
    ops, decoding = [], _decoding(graph)
    for op in graph.ops:
        if op in decoding and op.name in ELEMENTWISE | {"FLOOR_MOD"}:
            op.inputs = [
                _for_size(each, op, shapes, old, size) if each.is_constant else each for each in op.inputs
            ]
        ops.append(resized(op, shapes, grids))
    for value, shape in shapes.items():
        value.shape = shape
    graph.set_ops(ops)
    for name, data in graph.files.items():  # Ultralytics' notes give the height and the width.
        graph.files[name] = re.sub(rb"(imgsz['\"]: *)\[[\d,\s]*\]", rb"\1[%d, %d]" % size[::-1], data)


def _decoding(graph: Graph) -> set[Op]:
    """Gives the ops that work out the boxes, which no further layer follows."""
    hidden: set[Value] = set()
    for op in reversed(graph.ops):
        if is_learnt(op) or hidden.intersection(op.outputs):
            hidden.update(op.inputs)
    return {op for op in graph.ops if op.output not in hidden}


def _for_size(value: Value, op: Op, shapes: dict[Value, Shape], old: Size, new: Size) -> Value:
    """Gives the constant of an elementwise op as an export at the new size would have it."""
    real = value.real()
    counts = {len(_cells(old, strides)): len(_cells(new, strides)) for strides in _STRIDES}
    if real.dtype.kind == "i":  # The count of cells, by which an index is wrapped.
        is_count = real.size == 1 and real.item() == next(iter(counts))
        return constant(counts[real.item()], value.dtype) if is_count else value
    rank = len(op.output.shape)
    real = real.reshape((1,) * (rank - real.ndim) + real.shape)
    changed = {
        axis - len(each.shape)
        for each in op.inputs
        for axis, length in enumerate(shapes.get(each, ()))
        if length != each.shape[axis] or counts.get(length) == length  # As many cells, laid out anew.
    }
    if along := [axis for axis in changed if real.shape[axis] > 1]:
        return _stored(value, _grid(real, along[0], old, new))
    if op.name == "MUL" and real.size in (2, 4) and _is_near(real.ravel(), 1 / np.resize(old, real.size)):
        return _stored(value, 1 / np.resize(new, real.shape))  # It turns pixels into fractions.
    gain = {"MUL": np.abs(real).max(), "DIV": 1 / (np.abs(real).max() or 1)}.get(op.name, 1)
    is_side = np.isclose(max(gain, 1 / (gain or 1)), old, rtol=_TOLERANCE).any()
    if is_side or (changed and gain < _LEAST_PLAIN_GAIN):
        raise Declined("it scales its boxes by its own size, in a way that edged does not know")
    return value


def _grid(real: Tensor, axis: int, old: Size, new: Size) -> Tensor:
    """Finds the formula that gives a constant from its cells' places and strides, and applies it anew."""
    by_cell = np.moveaxis(real, axis, 0)
    columns = by_cell.reshape(len(by_cell), -1)  # For x and y in turn.
    for strides in _STRIDES:
        if len(_cells(old, strides)) == len(columns):
            formulas = (_formulas(size, strides, columns.shape[1]) for size in (old, new))
            for before, after in zip(*formulas, strict=True):
                if _is_near(columns, before):
                    return np.asarray(np.moveaxis(after.reshape(-1, *by_cell.shape[1:]), 0, axis))
    raise Declined(f"it has a constant of {list(real.shape)} that was made for its own size")


def _formulas(size: Size, strides: tuple[int, ...], count: int) -> list[Tensor]:
    """Gives 1 and each cell's corner and centre: in cells, in pixels and, for x and y apart, in fractions."""
    cells = _cells(size, strides)
    places, steps = cells[:, np.arange(count) % 2], cells[:, 2:]
    units = [np.ones(1), steps, *([steps / np.resize(size, count)] if count % 2 == 0 else [])]
    amounts = [np.ones(places.shape), places, places + 0.5, places - 0.5]
    return [amount * unit for amount, unit in product(amounts, units)]


def _cells(size: Size, strides: tuple[int, ...]) -> Tensor:
    """Gives the column, row and stride of each cell."""
    grids = [(np.indices((size[1] // stride, size[0] // stride)), stride) for stride in strides]
    return np.vstack(
        [np.c_[x.ravel(), y.ravel(), np.full(prod(x.shape), stride)] for (y, x), stride in grids]
    )


def _is_near(real: Tensor, wanted: Tensor) -> bool:
    return bool(np.abs(real - wanted).max() <= _TOLERANCE * np.abs(wanted).max())


def _stored(like: Value, real: Tensor) -> Value:
    value = constant(real, "float32")
    return int8_constant(value) if like.quantization else value

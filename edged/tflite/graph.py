"""Tensors, operators and signatures out of a model's flatbuffer. Field numbers are those of schema.fbs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from edged.core.model import ModelInfo, Operator, TensorInfo
from edged.tflite.flatbuffer import Damaged, Flatbuffer, Table, TooComplex
from edged.tflite.metadata import read_metadata
from edged.tflite.schema import BUILTIN_OPS, BUNDLED_CUSTOM_OPS, TENSOR_TYPES

MAX_RANK = 16
MAX_INPUTS_OR_OUTPUTS = 1000

T = TypeVar("T")

_FIRST_OPERATORS = 32
_SAMPLE = 4096  # Values of each constant.


class _OpCode(NamedTuple):
    name: str
    custom: bool


def read_graph(buffer: Flatbuffer, path: Path, sha256: str) -> ModelInfo:
    """Reads a model's tensors, operators, signature and metadata."""
    model = buffer.root()
    codes = [_op_code(table) for table in model.tables(1)]
    subgraphs = model.tables(2)
    data, payloads = memoryview(buffer.data), (table.payload(0, 1) for table in model.tables(4))
    contents = [data[start : start + size] for start, size in payloads]
    main = _pick(subgraphs, 0, "subgraph")
    tensor_tables = main.tables(0)
    tensors = tuple(_tensor(table, index) for index, table in enumerate(tensor_tables))
    operators = [[_operator(table, codes) for table in subgraph.tables(3)] for subgraph in subgraphs]
    _check_operands(operators[0], len(tensors))

    signature = next((table for table in model.tables(7) if table.number(4, "I") == 0), None)
    inputs = _named(main.numbers(1, "i"), tensors, signature.tables(0) if signature else [])
    outputs = _named(main.numbers(2, "i"), tensors, signature.tables(1) if signature else [])
    if not outputs:
        raise Damaged("it has no outputs")
    entry = next((each for each in model.tables(6) if each.text(0) == "TFLITE_METADATA"), None)
    metadata = bytes(_pick(contents, entry.number(1, "I"), "buffer")) if entry else b""
    inputs, outputs, anchors = read_metadata(metadata, inputs, outputs)

    custom = {code.name for code in codes if code.custom} - BUNDLED_CUSTOM_OPS
    used = {operator.name for subgraph in operators for operator in subgraph}
    return ModelInfo(
        path=path,
        sha256=sha256,
        inputs=inputs,
        outputs=outputs,
        operators=tuple(operators[0]),
        tensors=_with_magnitudes(tensors, tensor_tables, operators[0], contents),
        custom_ops=tuple(sorted(custom & used)),
        signature=signature.text(2) if signature else None,
        stateful=any(table.number(5, "B") for table in tensor_tables) or assigns_variables(operators[0]),
        anchors=anchors,
        random=any(map(_is_random, used)),
    )


def assigns_variables(operators: Sequence[Operator]) -> bool:
    """Whether state is kept in resource variables, as streaming models keep it."""
    return any(operator.name == "ASSIGN_VARIABLE" for operator in operators)


def _is_random(operator: str) -> bool:
    return any(word in operator.upper() for word in ("RANDOM", "MULTINOMIAL"))


def _pick(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise Damaged(f"it lacks {what} {index}")
    return items[index]


def _op_code(table: Table) -> _OpCode:
    # Codes outgrew their first field, and writers fill either one or both.
    code = max(table.number(0, "b"), table.number(3, "i"))
    name = BUILTIN_OPS.get(code, f"BUILTIN_{code}")
    return _OpCode(table.text(1), True) if name == "CUSTOM" else _OpCode(name, False)


def _operator(table: Table, codes: Sequence[_OpCode]) -> Operator:
    table.payload(5, 9)  # Only to see that it is whole: an Edge TPU model keeps its weights here.
    code = _pick(codes, table.number(0, "I"), "operator code")
    return Operator(code.name, table.numbers(1, "i"), table.numbers(2, "i"))


def _check_operands(operators: Sequence[Operator], tensor_count: int) -> None:
    for operator in operators:
        for index in operator.inputs + operator.outputs:
            if not -1 <= index < tensor_count:  # -1 is an optional operand left out.
                raise Damaged(f"it lacks tensor {index}")


def _tensor(table: Table, index: int) -> TensorInfo:
    shape, signature, kind = table.numbers(0, "i"), table.numbers(7, "i"), table.number(1, "b")
    if len(shape) > MAX_RANK:
        raise Damaged(f"tensor {index} has {len(shape):,} axes")
    sizes = signature if len(signature) == len(shape) else shape
    scale, zero_point = _quantization(table.table(4))
    return TensorInfo(
        name=table.text(3),
        index=index,
        shape=tuple(size if size >= 0 else 1 for size in shape),
        dtype=TENSOR_TYPES.get(kind, f"type {kind}"),
        scale=scale,
        zero_point=zero_point,
        dynamic_axes=tuple(axis for axis, size in enumerate(sizes) if size < 0),
    )


def _quantization(table: Table | None) -> tuple[float, int]:
    """Reads a single scale and zero point. A scale for each channel is the runtime's business alone."""
    if table is None or table.vector(2, 4)[1] != 1 or table.vector(3, 8)[1] > 1:
        return 0.0, 0
    return table.numbers(2, "f")[0], sum(table.numbers(3, "q"))


def _named(
    indices: Sequence[int], tensors: Sequence[TensorInfo], signature: Sequence[Table]
) -> tuple[TensorInfo, ...]:
    """Lists inputs or outputs in the graph's order, under unique names: the signature's where it has them."""
    if len(indices) > MAX_INPUTS_OR_OUTPUTS:
        raise TooComplex
    aliases: dict[int, list[str]] = {}
    for entry in signature:
        aliases.setdefault(entry.number(1, "I"), []).append(entry.text(0))
    named: dict[str, TensorInfo] = {}
    for position, index in enumerate(indices):
        tensor = _pick(tensors, index, "tensor")
        if not 0 <= tensor.scale < math.inf or abs(tensor.zero_point) > 2**31:
            raise Damaged(f"tensor {index} has impossible quantization")
        name = (aliases[index].pop(0) if aliases.get(index) else tensor.name) or f"tensor_{index}"
        while name in named:
            name += f"_{position}"
        named[name] = replace(tensor, name=name)
    return tuple(named.values())


def _with_magnitudes(
    tensors: Sequence[TensorInfo],
    tables: Sequence[Table],
    operators: Sequence[Operator],
    contents: Sequence[memoryview],
) -> tuple[TensorInfo, ...]:
    """Gives the tensors, with the magnitude of some constants filled in.

    Those of the first operators show which range of input is expected, and factors the units of the output.
    """
    # A float16 model starts by expanding every one of its weights.
    expanded = {op.outputs[0]: op.inputs[0] for op in operators if _expands(op)}
    first = [op for op in operators if not _expands(op)][:_FIRST_OPERATORS]
    factors = [op for op in operators if op.name == "MUL"]
    measured = list(tensors)
    for index in {index for op in first + factors for index in op.inputs[:2] if index >= 0}:
        stored = expanded.get(index, index)
        if 0 < (buffer := tables[stored].number(2, "I")) < len(contents):
            magnitude = _magnitude(tensors[stored], tables[stored], contents[buffer])
            measured[index] = replace(tensors[index], magnitude=magnitude)
    return tuple(measured)


def _expands(operator: Operator) -> bool:
    return operator.name == "DEQUANTIZE" and len(operator.inputs) == len(operator.outputs) == 1


def _magnitude(tensor: TensorInfo, table: Table, content: memoryview) -> float | None:
    scales = (1.0,)
    if tensor.dtype in ("int8", "uint8") and (quantization := table.table(4)):
        scales = quantization.numbers(2, "f")
    elif tensor.dtype not in ("float32", "float16"):
        return None
    count = min(len(content) // np.dtype(tensor.dtype).itemsize, _SAMPLE)
    if not count or not scales:
        return None
    with np.errstate(all="ignore"):
        values = np.frombuffer(content, tensor.dtype, count).astype(np.float64) - tensor.zero_point
        return float(np.sqrt(np.square(values).mean() * np.square(scales).mean()))

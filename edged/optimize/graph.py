"""A model's graph in a form that can be edited, read from a .tflite file and written as one."""

import copy
import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edged.core.errors import ModelError
from edged.core.model import Tensor
from edged.tflite.schema import NUMPY_TYPES, TENSOR_TYPES

_TYPE_CODES = {name: code for code, name in TENSOR_TYPES.items()}
_OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


class Declined(ModelError):
    """Raised when a model cannot be changed as asked. The message gives the reason."""


@dataclass(frozen=True)
class Quantization:
    """A real number is (stored - zero_point) × scale. Weights may have a scale for each index of `axis`."""

    scales: tuple[float, ...]
    zero_point: int = 0
    axis: int = 0


@dataclass(eq=False)
class Value:
    """A tensor of the graph. A constant has `data`."""

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    quantization: Quantization | None = None
    data: Tensor | None = None

    @property
    def is_constant(self) -> bool:
        """Whether the file holds its numbers."""
        return self.data is not None

    def real(self) -> Tensor:
        """Gives a constant's numbers, dequantized."""
        if self.data is None:
            raise Declined(f"{self.name} is computed, where a constant is usual")
        if (coded := self.quantization) is None:
            return self.data
        shape = [-1 if axis == coded.axis else 1 for axis in range(self.data.ndim)]
        return np.asarray((self.data.astype(float) - coded.zero_point) * np.reshape(coded.scales, shape))

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)  # The numbers are never changed in place, so copies of a graph share them.

    def holding(self, data: Tensor) -> "Value":
        """Gives a constant like this one, with other stored numbers."""
        return replace(self, shape=data.shape, data=data)


ABSENT = "absent"  # As a type: an optional operand that is left out.


def constant(numbers: Any, dtype: str = "int32") -> Value:
    """Makes a constant."""
    data = np.asarray(numbers, dtype)
    return Value("constant", data.shape, dtype, data=data)


@dataclass(eq=False)
class Op:
    """An operator. `options` is an object of the schema, which ops may share: change it by `with_options`."""

    name: str
    inputs: list[Value]
    outputs: list[Value]
    options: Any = None
    version: int = 1
    custom: tuple[bytes, Any] | None = None  # A custom op's name and options.

    @property
    def output(self) -> Value:
        """Its first output, which is the only one of most ops."""
        return self.outputs[0]

    def with_options(self, **changes: object) -> Self:
        """Gives a copy of the op with some options changed."""
        options = copy.copy(self.options)
        vars(options).update(changes)
        return replace(self, options=options)


@dataclass
class Graph:
    """The ops of a model in the order in which they run, and all else that its file holds."""

    ops: list[Op]
    inputs: list[Value]
    outputs: list[Value]
    files: dict[str, bytes]  # Packed at the end of the file, such as labels.
    metadata: dict[bytes, bytes]
    any_batch: bool  # Whether the first axis of the inputs and outputs may have any length.
    signature: tuple[bytes, list[bytes], list[bytes]] | None = field(repr=False)  # Its key, and their names.

    def producers(self) -> dict[Value, Op]:
        """Gives the op that computes each value."""
        return {value: op for op in self.ops for value in op.outputs}

    def consumers(self) -> Mapping[Value, list[Op]]:
        """Gives the ops that read each value."""
        readers = defaultdict(list)
        for op in self.ops:
            for value in op.inputs:
                readers[value].append(op)
        return readers

    def set_ops(self, ops: Sequence[Op]) -> None:
        """Takes these ops, less those on which no output depends."""
        needed, self.ops = set(self.outputs), []
        for op in reversed(ops):
            if needed.intersection(op.outputs):
                needed.update(op.inputs)
                self.ops.insert(0, op)


def read_graph(data: bytes, files: Mapping[str, bytes]) -> Graph:
    """Reads a model that `read_model` has found sound. `files` are to be packed with it."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    if len(model.subgraphs) > 1:
        raise Declined("it has loops, branches or several signatures")
    main = model.subgraphs[0]
    buffers = [
        data[each.offset : each.offset + each.size] if each.data is None else each.data.tobytes()
        for each in model.buffers
    ]
    try:
        values = [*(_value(tensor, buffers[tensor.buffer]) for tensor in main.tensors), Value("", (), ABSENT)]
    except (IndexError, ValueError):
        raise Declined("the model's weights do not fit its tensors", fix="export it again") from None
    names = Counter(value.name for value in values)
    for index, value in enumerate(values[:-1]):  # Ranges are kept by name, and a file may repeat names.
        if names[value.name] > 1 and index not in (*main.inputs, *main.outputs):
            value.name += f"#{index}"
    ops = []
    for op in main.operators or ():
        code = model.operatorCodes[op.opcodeIndex]
        name = _OP_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode))
        if name is None or op.builtinOptions2:
            raise Declined(f"it has an operator that edged does not know ({name or code.builtinCode})")
        inputs, outputs = ([values[index] for index in side] for side in (op.inputs, op.outputs))
        custom = (code.customCode, op.customOptions) if code.customCode else None
        ops.append(Op(name, inputs, outputs, op.builtinOptions, code.version, custom))
    return Graph(
        ops,
        [values[index] for index in main.inputs],
        [values[index] for index in main.outputs],
        dict(files),
        {entry.name: buffers[entry.buffer] for entry in model.metadata or ()},
        any(-1 in _numbers(main.tensors[index].shapeSignature)[:1] for index in main.inputs),
        _signature(model.signatureDefs[0], main) if model.signatureDefs else None,
    )


def write_graph(graph: Graph) -> bytes:
    """Gives the bytes of a .tflite file."""
    used = [*graph.inputs, *(value for op in graph.ops for value in op.inputs + op.outputs), *graph.outputs]
    values = [value for value in dict.fromkeys(used) if value.dtype != ABSENT]
    index = dict.fromkeys(used, -1) | {value: number for number, value in enumerate(values)}
    kinds = list(dict.fromkeys(map(_kind, graph.ops)))
    buffers = [schema.BufferT()]

    def stored(data: bytes) -> int:
        buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
        return len(buffers) - 1

    main = schema.SubGraphT(
        [_tensor(each, 0 if each.data is None else stored(each.data.tobytes())) for each in values],
        [index[value] for value in graph.inputs],
        [index[value] for value in graph.outputs],
        [_operator(op, kinds.index(_kind(op)), index) for op in graph.ops],
    )
    for number in main.inputs + main.outputs if graph.any_batch else ():
        main.tensors[number].shapeSignature = [-1, *main.tensors[number].shape[1:]]
    model = schema.ModelT(version=3, subgraphs=[main], buffers=buffers, description="Optimized by edged")
    model.operatorCodes = [schema.OperatorCodeT(min(kind[0], 127), *kind[1:], kind[0]) for kind in kinds]
    model.metadata = [schema.MetadataT(name, stored(data)) for name, data in graph.metadata.items()]
    if graph.signature:
        key, inputs, outputs = graph.signature
        named = (
            list(map(schema.TensorMapT, *side)) for side in ((inputs, main.inputs), (outputs, main.outputs))
        )
        model.signatureDefs = [schema.SignatureDefT(*named, key)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return _with_files(builder.Output(), graph.files)


def _numbers(vector: Any) -> tuple[Any, ...]:
    return () if vector is None else tuple(vector.tolist())


def _value(tensor: Any, data: bytes) -> Value:
    value = Value((tensor.name or b"").decode(errors="replace"), _numbers(tensor.shape))
    value.dtype = TENSOR_TYPES.get(tensor.type, "unknown")
    if tensor.sparsity or value.dtype not in NUMPY_TYPES - {"bytes"}:
        raise Declined(f"it holds {'sparse' if tensor.sparsity else value.dtype} tensors")
    if (coded := tensor.quantization) and (scales := _numbers(coded.scale)) and "int" in value.dtype:
        value.quantization = Quantization(
            scales, sum(_numbers(coded.zeroPoint)[:1]), coded.quantizedDimension
        )
    if data:
        value.data = np.frombuffer(data, value.dtype).reshape(value.shape)
    return value


def _signature(signature: Any, main: Any) -> tuple[bytes, list[bytes], list[bytes]]:
    inputs, outputs = (
        [next(entry.name for entry in entries if entry.tensorIndex == index) for index in indices]
        for entries, indices in ((signature.inputs, main.inputs), (signature.outputs, main.outputs))
    )
    return signature.signatureKey, inputs, outputs


def _kind(op: Op) -> tuple[int, bytes | None, int]:
    return getattr(schema.BuiltinOperator, op.name), op.custom[0] if op.custom else None, op.version


def _tensor(value: Value, buffer: int) -> Any:
    tensor = schema.TensorT(list(value.shape), _TYPE_CODES[value.dtype], buffer, value.name)
    if coded := value.quantization:
        tensor.quantization = schema.QuantizationParametersT(
            scale=np.array(coded.scales, np.float32),
            zeroPoint=np.full(len(coded.scales), coded.zero_point, np.int64),
            quantizedDimension=coded.axis,
        )
    return tensor


def _operator(op: Op, kind: int, index: Mapping[Value, int]) -> Any:
    operator = schema.OperatorT(kind, *([index[value] for value in side] for side in (op.inputs, op.outputs)))
    if op.options:
        operator.builtinOptions = op.options
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(op.options).__name__[:-1])
    if op.custom:
        operator.customOptions = op.custom[1]
    return operator


def _with_files(model: bytes, files: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO(model)
    if files:
        with zipfile.ZipFile(file, "a") as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data)  # With no date, so that the bytes repeat.
    return file.getvalue()

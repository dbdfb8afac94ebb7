"""The JSON of TensorFlow Serving's REST predict call: reading its body, and writing its answer."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from edged.core.errors import InputError, TooLarge, suggestion
from edged.core.model import ModelInfo, Tensor, TensorInfo, Tensors
from edged.core.payloads import dumps, tensor_json

DEFAULT_SIGNATURE = "serving_default"
MAX_SAMPLES = 10_000
MAX_STRING_BYTES = 16 * 2**20  # Of a string tensor, in which every string is as wide as the longest.

# What CPython makes of each mark, at most: a number with its places in a list and two arrays,
# a list, an object, a key's entries, and half a string.
_BYTES_FOR = {b",": 64, b"[": 160, b"{": 256, b":": 128, b'"': 48}

_PIECE_VALUES = 8192


@dataclass(frozen=True)
class PredictRequest:
    """A predict call's inputs, as arrays or as picture files."""

    by_rows: bool
    tensors: Tensors  # Real values by input name; or else:
    pictures: tuple[bytes, ...] = ()

    @property
    def size(self) -> int:
        """The memory that it holds, in bytes."""
        return sum(values.nbytes for values in self.tensors.values()) + sum(map(len, self.pictures))


def parsing_cost(body: bytes) -> int:
    """The most memory that `parse_request` will take. JSON can grow to fifty times its size."""
    narrow = body.isascii() and b"\\u" not in body  # One wide character widens a whole string.
    return len(body) * (4 if narrow else 12) + sum(body.count(mark) * n for mark, n in _BYTES_FOR.items())


def parse_request(body: bytes, info: ModelInfo) -> PredictRequest:
    """Reads a body, and checks it against the model's inputs."""
    document = _document(body)
    _check_signature(document.get("signature_name"), info)
    if ("instances" in document) == ("inputs" in document):
        raise InputError('the request must have either "instances" or "inputs", and not both')
    by_rows = "instances" in document
    columns = _from_rows(document["instances"], info) if by_rows else _by_name(document["inputs"], info)
    if len(info.inputs) == 1 and (pictures := _pictures(columns[info.inputs[0].name], info.inputs[0])):
        return PredictRequest(by_rows, {}, pictures)
    return PredictRequest(by_rows, {each.name: _tensor(columns[each.name], each) for each in info.inputs})


def check_count(samples: int) -> None:
    """Refuses a request with too many samples."""
    if samples > MAX_SAMPLES:
        raise TooLarge(f"the request has more than {MAX_SAMPLES:,} samples; send fewer at a time")


def _document(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except UnicodeDecodeError:
        raise InputError(
            'the request is not JSON text; send a picture to :infer, or as {"instances": [{"b64": "..."}]}'
        ) from None
    except RecursionError:
        raise InputError("the request is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"the request is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError('the request must be a JSON object, as in {"instances": [...]}')
    return document


def _check_signature(asked: object, info: ModelInfo) -> None:
    if asked not in (None, "", DEFAULT_SIGNATURE, info.signature):
        known = info.signature or DEFAULT_SIGNATURE
        raise InputError(f'signature_name must be "{known}", the one signature that this model serves')


def _from_rows(instances: Any, info: ModelInfo) -> dict[str, Any]:
    rows = instances if isinstance(instances, list) else [instances]
    if not rows:
        raise InputError('"instances" is empty; give at least one')
    check_count(len(rows))
    named = [_by_name(row, info) for row in rows]
    return {each.name: [row[each.name] for row in named] for each in info.inputs}


def _by_name(value: Any, info: ModelInfo) -> dict[str, Any]:
    names = [each.name for each in info.inputs]
    if not isinstance(value, dict) or _is_binary(value):
        if len(names) > 1:
            raise InputError(f"the model has several inputs; give an object with the keys {', '.join(names)}")
        return {names[0]: value}
    if unknown := [key[:100] for key in value if key not in names]:
        hint = suggestion(unknown[0], names) or f"; it takes {', '.join(names)}"
        raise InputError(f"the model has no input {unknown[0]!r}{hint}")
    if missing := [name for name in names if name not in value]:
        raise InputError(f"the input {missing[0]} is missing; the model takes {', '.join(names)}")
    return value


def _is_binary(value: object) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _binary(value: dict[str, str]) -> bytes:
    try:  # Either alphabet, with or without padding and line breaks.
        return base64.urlsafe_b64decode(value["b64"] + "==")
    except ValueError:
        raise InputError('a "b64" value is not valid Base64') from None


def _takes_strings(tensor: TensorInfo) -> bool:
    return np.dtype(tensor.dtype).kind == "S"


def _pictures(value: Any, tensor: TensorInfo) -> tuple[bytes, ...]:
    items = value if isinstance(value, list) else [value]
    if _takes_strings(tensor) or not all(map(_is_binary, items)):
        return ()
    check_count(len(items))
    return tuple(map(_binary, items))


def _tensor(value: Any, tensor: TensorInfo) -> Tensor:
    # As objects first: left to itself, numpy would make every item as wide as the longest string.
    try:
        items = np.array(value, dtype=object)
        kinds = set(map(type, items.ravel()))
    except ValueError:
        kinds = {list}
    if list in kinds:
        raise InputError(f"the lists of input {tensor.name} differ in length or depth")
    if _takes_strings(tensor):
        return _strings(items, tensor.name)
    if not kinds <= {int, float, bool}:
        raise InputError(f"input {tensor.name} must hold only numbers")
    try:
        return items.astype(np.int64 if float not in kinds and "int" in tensor.dtype else np.float64)
    except OverflowError:
        raise InputError(f"input {tensor.name} holds a number that is too large") from None


def _strings(items: Tensor, name: str) -> Tensor:
    if not all(isinstance(item, str) or _is_binary(item) for item in items.ravel()):
        raise InputError(f'input {name} must hold only strings or {{"b64": ...}}')
    strings = [
        item.encode(errors="replace") if isinstance(item, str) else _binary(item) for item in items.ravel()
    ]
    if len(strings) * max(map(len, strings), default=0) > MAX_STRING_BYTES:
        raise TooLarge(f"the strings of input {name} are too many for their length; send fewer at a time")
    return np.array(strings, dtype="S").reshape(items.shape)


def write_answer(outputs: Tensors, by_rows: bool, hold: Callable[[int], None]) -> bytes:
    """Writes the outputs as JSON, in pieces to save memory. `hold` is told the size of each beforehand."""
    answer = io.BytesIO()
    key, pieces = ("predictions", _rows(outputs)) if by_rows else ("outputs", _columns(outputs))
    for piece in _object([(key, pieces)]):
        hold(len(piece))
        answer.write(piece.encode())
    return answer.getvalue()


def _columns(outputs: Tensors) -> Iterator[str]:
    named = [(name, _values(values, name)) for name, values in outputs.items()]
    return named[0][1] if len(named) == 1 else _object(named)


def _rows(outputs: Tensors) -> Iterator[str]:
    outputs = {name: np.atleast_1d(values) for name, values in outputs.items()}
    if len(outputs) == 1:
        return _columns(outputs)
    count, *others = {len(values) for values in outputs.values()}
    if others:
        raise InputError('the outputs differ in their first dimension; ask with "inputs", not "instances"')
    return _list(
        _columns({name: values[row, ...] for name, values in outputs.items()}) for row in range(count)
    )


def _values(values: Tensor, name: str) -> Iterator[str]:
    if values.size <= _PIECE_VALUES:
        yield dumps(_plain(values, name))
    elif (step := _PIECE_VALUES // (values.size // len(values))) == 0:
        yield from _list(_values(row, name) for row in values)
    else:
        starts = range(0, len(values), step)
        yield from _list([dumps(_plain(values[at : at + step], name))[1:-1]] for at in starts)


def _plain(values: Tensor, name: str) -> Any:
    if values.dtype.kind in "SO" and name.endswith("_bytes"):
        return np.asarray(np.frompyfunc(_as_b64, 1, 1)(values)).tolist()
    if values.dtype == np.float32:  # The fewest digits that give the same float: 0.1, not 0.10000000149.
        values = values.astype("S24").astype(np.float64)
    return tensor_json(values)


def _as_b64(item: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(item).decode()}


def _list(items: Iterable[Iterable[str]]) -> Iterator[str]:
    yield "["
    for index, pieces in enumerate(items):
        yield "," if index else ""
        yield from pieces
    yield "]"


def _object(entries: Iterable[tuple[str, Iterable[str]]]) -> Iterator[str]:
    yield "{"
    for index, (key, pieces) in enumerate(entries):
        yield f"{',' if index else ''}{dumps(key)}:"
        yield from pieces
    yield "}"

"""Samples in JSON or JSON Lines: nested lists, objects by input name, or a predict call's body."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edged.core.errors import InputError, TooLarge
from edged.core.model import Tensor, Tensors
from edged.core.text import read_text
from edged.offline.readers.numbers import parse_number, tidy

MAX_JSON_BYTES = 16 * 1024 * 1024
MAX_JSON_RECORDS = 100_000

_ENVELOPES = ("instances", "inputs")
_STRICT = 'JSON has only " quotes, and no comments, ``` lines or commas before a closing bracket'
_NOT_SPACE = re.compile(r"\S")


def read_json(path: Path, names: Collection[str]) -> list[tuple[str, Tensors]]:
    """Reads groups of arrays by name, each with where it starts. An array with no name is under ""."""
    wanted = {name.casefold() for name in names}
    objects = (
        (where, fields) for where, document in _documents(path) for fields in _objects(document, wanted)
    )
    groups = [(where, _arrays(fields, wanted, where)) for where, fields in islice(objects, MAX_JSON_RECORDS)]
    if next(objects, None):
        raise TooLarge(
            f"{path} is past the limit of {MAX_JSON_RECORDS:,} lines or objects; split it, or use .npy"
        )
    if not groups:
        raise InputError(f"{path} is empty")
    # A line that happens to hold only whole numbers means the same as the other lines.
    fractional = {name for _, arrays in groups for name, array in arrays.items() if array.dtype.kind == "f"}
    for _, arrays in groups:
        arrays.update({name: arrays[name].astype(float, copy=False) for name in fractional & arrays.keys()})
    return groups


def _documents(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, MAX_JSON_BYTES)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = f"{path}:{error.lineno}: not JSON at column {error.colno}: {error.msg}"
            raise InputError(problem, fix=_STRICT) from None
        except RecursionError:
            raise InputError(f"{path}:{line}: the lists are nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        yield f"{path}:{line}", document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated[:40]!r} is repeated; remove one")
    return fields


def _objects(document: Any, wanted: set[str]) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        fields = {key.casefold(): value for key, value in document.items()}
        envelopes = [key for key in _ENVELOPES if key in fields and key not in wanted]
        document = fields[envelopes[0]] if envelopes else document
    if isinstance(document, list) and document and all(isinstance(item, dict) for item in document):
        return document
    return [document if isinstance(document, dict) else {"": document}]


def _arrays(fields: dict[str, Any], wanted: set[str], where: str) -> Tensors:
    """An object's arrays by name. If it names any of the model's inputs, its other keys are ignored."""
    named = {key: value for key, value in fields.items() if key.strip().casefold() in wanted}
    try:
        return {key: _array(value) for key, value in (named or fields).items()}
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def _array(value: Any) -> Tensor:
    # As objects first: NumPy would make every item as wide as the longest string.
    items = np.array(value, dtype=object)
    numbers = [item if type(item) in (int, float, bool) else _number(item) for item in items.ravel()]
    array = np.array(numbers)
    if array.dtype == object or not np.isfinite(array).all():
        raise ValueError("NaN, Infinity and whole numbers past 64 bits are not numbers that a model can take")
    return array.reshape(items.shape)


def _number(item: Any) -> int | float:
    if isinstance(item, list):
        raise ValueError("the lists differ in length or depth; give every sample the same shape")
    if isinstance(item, dict):
        raise ValueError("found an object where numbers belong; give a list, or an object by input name")
    return parse_number(tidy(item or ""), mark=None)

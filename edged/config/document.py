"""YAML as people type it, read into plain text values that remember their lines.

No scalar is given a type here: YAML 1.1 would read `no`, `0123` and `10:00` as a boolean and numbers.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

import yaml

from edged.config.syntax import QUOTE_IT, Document, Mistake, as_typed, folded, straightened, syntax_mistake
from edged.core.errors import KeyPath, UnsetVariable

MAX_DEPTH = 16
MAX_VALUES = 50_000  # With aliases expanded. A long text counts as several.
VARIABLE = re.compile(r"(\$)?\$\{([A-Za-z_]\w*)\}")  # With the first $, it is a literal ${NAME}.
_CHARACTERS_IN_A_VALUE = 16


def parse(text: str, fill_variables: bool = True, guessed_encoding: bool = False) -> Document:
    """Reads YAML, and unless told otherwise fills in each ${VARIABLE}. Raises Mistake."""
    reader = _Reader(text, fill_variables, guessed_encoding)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        raise syntax_mistake(error, reader.open_brackets) from None
    except (ValueError, OverflowError):  # From PyYAML's scanner, which does not say where.
        raise Mistake(1, (), f"not valid YAML: a \\U escape or a % line is broken; {QUOTE_IT}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Mistake(line, (), "this line has an invisible control character; type it again") from None


class _Reader:
    """Builds the values from PyYAML's events, within the limits on depth and size."""

    def __init__(self, text: str, fill_variables: bool, guessed_encoding: bool) -> None:
        self._text, self._fill_variables = text, fill_variables
        self._guessed_encoding = guessed_encoding
        self._events: Iterator[Any] = yaml.parse(straightened(text), yaml.BaseLoader)
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}  # The value, and how many values it holds.
        self._count = 0
        self.open_brackets: list[Any] = []  # Where each starts.

    def document(self) -> Document:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                value = self._value(first, ())
                if value and data:
                    raise Mistake(_line(first), (), "a second document starts here; remove the --- above")
                data = value or data
        return Document(data, self._lines)

    def _value(self, event: Any, path: KeyPath) -> Any:
        line, before = _line(event), self._count
        self._lines.setdefault(folded(path), line)
        if len(path) > MAX_DEPTH:
            raise Mistake(line, path[:3], f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Mistake(line, path, f"a value that starts with * names an anchor; {QUOTE_IT}")
            value, size = self._anchors[event.anchor]
            self._add(size, line, path)
            return value
        self._add(_weight(event), line, path)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise Mistake(line, path, f"a value that starts with ! is a YAML tag; {QUOTE_IT}")
        if isinstance(event, yaml.ScalarEvent):
            if self._guessed_encoding:
                _check_for_guessed_secret(event, path)
            value = _scalar(event, as_typed(event, self._text), path, self._fill_variables)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*path, index)) for index, item in enumerate(self._children(event))]
        else:
            value = self._mapping(event, path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _add(self, count: int, line: int, path: KeyPath) -> None:
        self._count += count
        if self._count > MAX_VALUES:
            raise Mistake(line, path, f"the file holds more than the limit of {MAX_VALUES:,} values")

    def _children(self, start: Any) -> Iterator[Any]:
        if start.flow_style:
            self.open_brackets.append(start.start_mark)
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        if start.flow_style:
            self.open_brackets.pop()

    def _mapping(self, start: Any, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key in self._children(start):
            if not isinstance(key, yaml.ScalarEvent):
                raise Mistake(_line(key), path, f"a key must be plain text; if this is a value, {QUOTE_IT}")
            if re.search(r":\S", key.value) and not key.style:  # Not shown: it may be `password:secret`.
                advice = (
                    f"put a space after each colon that ends a key; if a comma has cut a value, {QUOTE_IT}"
                )
                raise Mistake(_line(key), path, advice)
            self._add(_weight(key) - 1, _line(key), path)
            name = as_typed(key, self._text)
            where = (*path, name)
            if name in own:
                first = self._lines[folded(where)]
                raise Mistake(_line(key), where, f"repeated key, first on line {first}; remove one")
            self._lines[folded(where)] = _line(key)
            value = next(self._events)
            _check_for_lost_text(key, value, path)
            own[name] = self._value(value, where)
        inherited = own.pop("<<", [])
        merged: dict[str, Any] = {}
        for other in reversed(inherited) if isinstance(inherited, list) else [inherited]:
            if not isinstance(other, dict):
                raise Mistake(self._lines[folded((*path, "<<"))], path, "<< takes the alias of a mapping")
            merged |= other
        return merged | own


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _weight(event: Any) -> int:
    return 1 + len(getattr(event, "value", "")) // _CHARACTERS_IN_A_VALUE


def _check_for_lost_text(key: Any, value: Any, path: KeyPath) -> None:
    """Refuses an unquoted value that YAML has cut or dropped. It may be a password, so it is not shown."""
    if not isinstance(value, yaml.ScalarEvent) or value.value or value.style:
        return
    after_key = key.end_mark.buffer[key.end_mark.pointer : key.end_mark.pointer + 80]
    if not re.match(" *:", after_key):
        raise Mistake(
            _line(key), path, f"a comma here cuts a value in two; use a decimal point, or {QUOTE_IT}"
        )
    if key.value.lower() in ("password", "token") and re.match(r" *: +#\S", after_key):
        raise Mistake(_line(key), (*path, key.value), f"a value that starts with # is a comment; {QUOTE_IT}")


def _check_for_guessed_secret(value: Any, path: KeyPath) -> None:
    """Refuses a password, or an address that may hold one, whose letters depend on a guess."""
    typed = value.start_mark.buffer[value.start_mark.pointer : value.end_mark.pointer]
    if not typed.isascii() and (folded(path[-1:]) == ("password",) or "://" in typed):
        problem = "the file is not in UTF-8, so the letters of this value cannot be read for certain"
        raise Mistake(_line(value), path, problem, "save the file as UTF-8")


def _scalar(event: yaml.ScalarEvent, typed: str, path: KeyPath, fill_variables: bool) -> str | None:
    if event.anchor and not event.value:
        raise Mistake(_line(event), path, f"a value that starts with & is a YAML anchor; {QUOTE_IT}")
    in_list = bool(path) and isinstance(path[-1], int)  # Where `null` can only be a label's name.
    if not event.style and not in_list and event.value in ("", "~", "null", "Null", "NULL"):
        return None

    def from_environment(reference: re.Match[str]) -> str:
        if reference[1]:
            return reference[0][1:]
        if reference[2] not in os.environ:
            problem = f"the environment has no variable {reference[2]}"
            fix = "set it, or write $${ for a literal ${"
            raise Mistake(_line(event), path, problem, fix, UnsetVariable)
        return os.environ[reference[2]]

    text = VARIABLE.sub(from_environment, typed) if fill_variables else typed
    if re.search("[\0\ud800-\udfff]", text):
        raise Mistake(_line(event), path, "the value holds an escape or bytes that are not text")
    return text

"""Changes keys in the text of a config, and leaves its comments, order and layout as they are."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import yaml

from edged.config.document import parse
from edged.config.loader import dotted
from edged.config.network import MqttConfig
from edged.config.save import SaveConfig
from edged.config.schema import Config
from edged.config.syntax import Mistake, as_typed, straightened
from edged.config.values import OFF, ON, Section, lower
from edged.core.errors import ConfigError, suggestion

Key = tuple[str, ...]

REMOVED: Any = object()  # As a value, it removes the key.
_ANCHOR_OR_TAG = re.compile(r"&[\w-]+|!\S*")


@dataclass(frozen=True)
class Renamed:
    """As a value, it gives the key another name."""

    name: str


@dataclass(frozen=True)
class Edited:
    """A changed text, and the further keys that changed with it, since they share a value by an anchor."""

    text: str
    also_changed: list[Key]


@dataclass
class Node:
    """A value, and where it ends in the text."""

    end: int
    is_block: bool = False  # A mapping or list of indented lines, with no brackets.
    entries: dict[str, "Entry"] | None = None  # A mapping's own keys. An alias has none.


@dataclass
class Entry:
    """One key of a mapping, and its value."""

    start: int
    head_end: int  # After the colon, or after the value's anchor.
    value: Node


def edit(text: str, key: Key, value: Any) -> Edited:
    """Gives a key a value of texts, lists and dicts, or removes it. Raises ConfigError or Mistake."""
    before = _data(text)
    key = _as_spelt(key, before)
    if isinstance(value, Renamed):  # If it stands behind an alias, this copies it.
        text, value = _with_name(text, key, value.name), _renamed(before, key, value.name)
        key = key[:-1]
    wanted = _changed(before, key, value, ())
    unsafe = f"{dotted(key)} cannot be changed safely in this file"
    has_aliases = re.search(r"[\s\[{,]\*\w", text)
    try:
        text = _edit(text, key, wanted)
        after = _data(text)
    except Mistake as mistake:
        fix = "an alias may need it; use an editor" if has_aliases else mistake.message
        raise ConfigError(unsafe, fix=fix, key=key) from None
    others = list(_differences(after, wanted, ()))
    if _at(after, key) != value or (others and not has_aliases):
        raise ConfigError(unsafe, fix="use an editor", key=key)
    return Edited(text, others)


def kinds_at(key: Key) -> list[Any]:
    """The types that the schema allows at a key. There are none at a key that it does not know."""
    kinds = [Config]
    for name in key:
        inner = [get_args(kind)[1] for kind in kinds if get_origin(kind) is dict]
        kinds = [each for kind in inner or [_fields(kinds).get(name.lower())] for each in _choices(kind)]
    return kinds


def _fields(kinds: list[Any]) -> dict[str, Any]:
    sections = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
    return {
        each.alias or own: each.annotation for kind in sections for own, each in kind.model_fields.items()
    }


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _choices(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for each in get_args(annotation) for kind in _choices(each)]
    return [] if annotation in (None, NoneType) else [annotation]


def _data(text: str) -> Any:
    return parse(text, fill_variables=False).data or {}


def _at(data: Any, key: Key) -> Any:
    for name in key:
        data = data.get(name, REMOVED) if isinstance(data, dict) else REMOVED
    return data


def _as_spelt(key: Key, data: Any) -> Key:
    """The key in the file's own letter case. Names that the user chose keep theirs."""
    spelt: Key = ()
    for name in key:
        if name.lower() in _fields(kinds_at(spelt)) and isinstance(present := _at(data, spelt), dict):
            name = next((each for each in present if each.lower() == name.lower()), name)
        spelt += (name,)
    return spelt


def _written_out(value: Any, key: Key) -> dict[str, Any]:
    """The keys that a value stands for, such as the `true` of `save: true`."""
    kinds, word = kinds_at(key), lower(value)
    if isinstance(value, dict):
        return value
    if SaveConfig in kinds and word in (*ON, *OFF):
        return {"pictures": "true", "clips": "true"} if word in ON else {}
    if MqttConfig in kinds and word in OFF:
        return {"enabled": "false"}
    if word in (None, REMOVED, *ON, "auto"):
        return {}
    if word in OFF and _fields(kinds):
        problem = f"{dotted(key)} is off, and a key below it would turn it on"
        raise ConfigError(problem, fix=f"if you want that, set {dotted(key)} to true first", key=key)
    raise ConfigError(f"{dotted(key) or 'the file'} has no keys below it", fix="set it as a whole", key=key)


def _changed(data: Any, key: Key, value: Any, above: Key) -> Any:
    """A copy of the data with the change made."""
    if not key:
        return value
    data = _written_out(data, above)
    name, here = key[0], (*above, key[0])
    if value is REMOVED and name not in data:
        raise ConfigError(f"the file has no key {dotted(here)}{suggestion(name, data)}", key=here)
    changed = data | {name: _changed(data.get(name), key[1:], value, here)}
    return {each: kept for each, kept in changed.items() if kept is not REMOVED}


def _renamed(data: Any, key: Key, name: str) -> Any:
    """The mapping that holds the key, with the key under its new name."""
    others = _at(_changed(data, key, REMOVED, ()), key[:-1])
    if name in others:
        raise ConfigError(f"{dotted((*key[:-1], name))} is there already", fix="choose another name", key=key)
    return others | {name: _at(data, key)}


def _with_name(text: str, key: Key, name: str) -> str:
    """Renames a key where it stands, so that all below it keeps its comments."""
    node, start = _outline(text), 0
    for part in key:
        if not (node and node.entries and (entry := node.entries.get(part))):
            return text
        node, start = entry.value, entry.start
    return text[:start] + _flow(name) + text[text.index(":", start) :]


def _differences(one: Any, other: Any, key: Key) -> Iterator[Key]:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from _differences(one.get(name, REMOVED), other.get(name, REMOVED), (*key, name))
    elif one != other:
        yield key


def _outline(text: str) -> Node | None:
    """The top node of a text that `parse` accepts, or None if it has no mapping."""
    events: Iterator[Any] = yaml.parse(straightened(text), yaml.BaseLoader)

    def node(event: Any) -> Node:
        if not isinstance(event, yaml.CollectionStartEvent):
            return Node(len(text[: event.end_mark.index].rstrip("\n")))
        entries: dict[str, Entry] | None = {} if isinstance(event, yaml.MappingStartEvent) else None
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            value = child if entries is None else next(events)
            last = node(value)
            if entries is not None:
                anchor = _ANCHOR_OR_TAG.match(text, value.start_mark.index)
                head_end = anchor.end() if anchor else text.find(":", child.end_mark.index) + 1
                entries[as_typed(child, text)] = Entry(child.start_mark.index, head_end, last)
        assert child.end_mark
        # PyYAML ends a block where the next thing starts, after any comments.
        return Node(child.end_mark.index if event.flow_style else last.end, not event.flow_style, entries)

    documents = (node(next(events)) for event in events if isinstance(event, yaml.DocumentStartEvent))
    return next((top for top in documents if top.entries is not None), None)


def _edit(text: str, key: Key, wanted: Any) -> str:
    """Makes the text say at `key` what `wanted` does, by the smallest change that will do."""
    old, new = _at(_data(text), key), _at(wanted, key)
    if old == new and new is not REMOVED:  # A key that a shorthand stands for is not in the text.
        return text
    if (mapping := _outline(text)) is None:
        ended = text if text.endswith("\n") or not text else text + "\n"
        return ended + _lines(key, new, "", _indent_step(text)).lstrip("\n") + "\n"
    # Go down as far as the file spells the way out. What lies behind an alias is copied here.
    parent, depth = None, 0
    while (entry := (mapping.entries or {}).get(key[depth])) and entry.value.entries and depth + 1 < len(key):
        parent, mapping, depth = entry, entry.value, depth + 1
    here, below = key[: depth + 1], key[depth + 1 :]
    value = _at(wanted, here)
    if value is REMOVED:
        if entry is None:
            fix = "remove it at the anchor, or give it a value here"
            raise ConfigError(f"{dotted(key)} comes from another part of the file, by <<", fix=fix, key=key)
        return _remove(text, mapping, entry, parent)
    if entry and not below and entry.value.is_block and entry.value.entries and isinstance(new, dict) and new:
        for name in new | old:  # One by one, so that each keeps its comment.
            text = _edit(text, (*key, name), wanted)
        return text
    as_lines = mapping.is_block and below and new is not REMOVED and _is_chain(value, below)
    if entry is None:
        return _add(text, mapping, *((key[depth:], new) if as_lines else (here[-1:], value)))
    if as_lines:
        step = _indent_step(text)
        return _replace(text, entry, "", _lines(below, new, _indent(text, entry) + step, step))
    return _replace(text, entry, " " + _flow(value))


def _is_chain(value: Any, key: Key) -> bool:
    """Whether the value holds that key and nothing else."""
    return all(len(_at(value, key[:depth])) == 1 for depth in range(len(key)))


def _add(text: str, mapping: Node, key: Key, value: Any) -> str:
    entries = list((mapping.entries or {}).values())
    if mapping.is_block:
        at = _line_end(text, mapping.end)
        return text[:at] + _lines(key, value, _indent(text, entries[0]), _indent_step(text)) + text[at:]
    at = entries[-1].value.end if entries else mapping.end - 1
    return f"{text[:at]}{', ' * bool(entries)}{_flow({key[0]: value})[1:-1]}{text[at:]}"


def _replace(text: str, entry: Entry, value: str, lines: str = "") -> str:
    """Puts `value` after the key's colon, and `lines` below it."""
    end, head_line_end = entry.value.end, _line_end(text, entry.head_end)
    if entry.value.is_block or text[entry.head_end : head_line_end].lstrip().startswith("#"):
        old_lines = text[head_line_end : _line_end(text, end)]
        comments = "".join(re.findall(r"\n[ \t]*#.*", old_lines))
        rest = text[entry.head_end : head_line_end] + comments + lines + text[_line_end(text, end) :]
    else:
        rest = text[end : _line_end(text, end)] + lines + text[_line_end(text, end) :]
    return text[: entry.head_end] + value + rest


def _remove(text: str, mapping: Node, entry: Entry, parent: Entry | None) -> str:
    entries = list((mapping.entries or {}).values())
    start, end = entry.start, entry.value.end
    if not mapping.is_block:
        if comma := re.match(r"\s*, *", text[end:]):
            end += comma.end()
        elif len(entries) > 1 and (comma := re.search(r", *\Z", text[:start])):
            start = comma.start()
        if text[_line_start(text, start) : start].strip() or text[end : _line_end(text, end)].strip():
            return text[:start] + text[end:]
    text = text[: _line_start(text, start)] + text[_line_end(text, end) + 1 :]
    if mapping.is_block and len(entries) == 1 and parent:  # A bare `http:` would mean no HTTP at all.
        text = f"{text[: parent.head_end]} {{}}{text[parent.head_end :]}"
    return text


def _lines(key: Key, value: Any, indent: str, step: str) -> str:
    """A line for each part of the key, each after a line end."""
    heads = (f"\n{indent}{step * depth}{_flow(name)}:" for depth, name in enumerate(key))
    return f"{''.join(heads)} {_flow(value)}"


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return (text + "\n").index("\n", index)


def _indent(text: str, entry: Entry) -> str:
    return text[_line_start(text, entry.start) : entry.start]


def _indent_step(text: str) -> str:
    step = re.search(r"(?m)^([^\S\n]*)[^\s#].*\n(?:[^\S\n]*(?:#.*)?\n)*\1([^\S\n]+)[^\s#]", text)
    return step[2] if step else "  "


def _flow(value: Any) -> str:
    """A value as YAML on one line, with quotes only where they are needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if value is None:
        return "null"
    with suppress(Mistake):
        if _data(f"{{a: {value}}}") == {"a": value}:
            return str(value)
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")

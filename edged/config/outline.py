"""Where each key and value stands in the text of a config, so that one can be changed in place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from edged.config.syntax import as_typed, straightened

_ANCHOR_OR_TAG = re.compile(r"&[\w-]+|!\S*")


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


def outline(text: str) -> Node | None:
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

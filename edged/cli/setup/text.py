"""The text of a first config."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

Keys = dict[str, Any]  # A section's keys, with text values as they were typed.

_HEADING = "# After an edit, `edged check` finds mistakes. docs/configuration.md lists every key."
_HINTS = """\
    # fps: 5                           # the most inferences a second
    # threshold: 0.5
    # objects: [person, car]           # the labels to keep; all by default
    # lines:                           # x and y run from 0 to 1, from the top left
    #   gate:
    #     points: [[0.7, 0], [0.7, 1]]

# http: true                           # a live page at http://127.0.0.1:8080
"""


def config_text(sections: Keys) -> str:
    """The camera must come last, since the hints continue it."""
    blocks = ["\n".join(_lines({key: value}, "")) for key, value in sections.items() if value]
    return "\n\n".join([_HEADING, *blocks]) + "\n" + _HINTS


def quoted(text: str) -> str:
    """Reads back exactly. Beyond ASCII it uses escapes, as the reader composes accents and mends quotes."""
    literal = re.sub(r"\$\{[A-Za-z_]\w*\}", r"$\g<0>", text)
    if literal.isascii() and literal.isprintable():
        return "'" + literal.replace("'", "''") + "'"
    return yaml.safe_dump(literal, default_style='"', width=sys.maxsize).rstrip("\n")


def _lines(keys: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, str):
            is_plain = (
                key != "password" and re.fullmatch(r"[\w/][\w./-]*", value, re.A) and value.lower() != "null"
            )
            yield f"{indent}{key}: {value if is_plain else quoted(value)}"
        elif value is not None:
            yield f"{indent}{key}: {str(value).lower()}"

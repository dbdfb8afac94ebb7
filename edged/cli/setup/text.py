"""The text of a first config."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

Keys = dict[str, Any]  # A section's keys, with text values as they were typed.

_HEADING = "# After an edit, `edged check` finds mistakes. docs/configuration.md lists every key."
_CAMERA_HINTS = {
    "fps": "    # fps: 5                           # the most inferences a second\n",
    "threshold": "    # threshold: 0.5\n",
    "objects": "    # objects: [person, car]           # the labels to keep; all by default\n",
    "lines": "    # lines:                           # x and y run from 0 to 1, from the top left\n"
    "    #   gate:\n"
    "    #     points: [[0.7, 0], [0.7, 1]]\n",
}
_HTTP_HINT = "\n# http: true                           # a live page; `edged page` prints its link\n"


def config_text(sections: Keys) -> str:
    """The YAML of these sections, with hints for keys they lack. The camera must come last, for its hints."""
    blocks = ["\n".join(_lines({key: value}, "")) for key, value in sections.items() if value is not None]
    given = {key for camera in sections.get("cameras", {}).values() for key in camera if camera[key]}
    hints = "".join(hint for key, hint in _CAMERA_HINTS.items() if key not in given)
    return "\n\n".join([_HEADING, *blocks]) + "\n" + hints + ("" if sections.get("http") else _HTTP_HINT)


def quoted(text: str) -> str:
    """A YAML string that reads back exactly. Beyond ASCII it uses escapes, which no reader alters."""
    literal = re.sub(r"\$\{[A-Za-z_]\w*\}", r"$\g<0>", text)
    if literal.isascii() and literal.isprintable():
        return "'" + literal.replace("'", "''") + "'"
    return yaml.safe_dump(literal, default_style='"', width=sys.maxsize).rstrip("\n")


def _lines(keys: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list):
            yield f"{indent}{key}: [{', '.join(map(_scalar, value))}]"
        elif isinstance(value, str):
            yield f"{indent}{key}: {quoted(value) if key in ('password', 'token') else _scalar(value)}"
        elif value is not None:
            yield f"{indent}{key}: {str(value).lower()}"


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w/][\w./-]*", text, re.A) and text.lower() != "null" else quoted(text)

"""The lines of a YAML text, and the slips in typing it: harmless ones are mended, the rest explained."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from edged.core.errors import ConfigError, KeyPath, with_fix

if TYPE_CHECKING:
    import yaml

QUOTE_IT = "put the value in single quotes"
ODD_SPACE = r"[\t\u00a0\u202f\u3000]"
_TOKENS = re.compile(
    r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'|\#.*"""
    r"""|[“„”](?P<double>[^“„”\n]*)[”“]"""
    r"""|[‘‚’](?P<single>(?:[^‘‚’\n]|(?<=\w)’(?=\w))*)[’‘](?![^\s\]},:]))"""
    rf"|(?P<space>{ODD_SPACE})"
)


@dataclass(frozen=True)
class Document:
    """The values of a YAML text, and the line of each."""

    data: Any
    lines: dict[KeyPath, int]  # By paths in lower case.

    def line_of(self, path: KeyPath) -> int:
        """The line of a key, or of the nearest key above it that the file has."""
        while path and folded(path) not in self.lines:
            path = path[:-1]
        return self.lines.get(folded(path), 1)


def folded(path: KeyPath) -> KeyPath:
    """A path in lower case."""
    return tuple(part.lower() if isinstance(part, str) else part for part in path)


class Mistake(Exception):
    """What is wrong at one line and key of a YAML text. `kind` is the error that it is reported as."""

    def __init__(
        self,
        line: int,
        path: KeyPath,
        message: str,
        fix: str | None = None,
        kind: type[ConfigError] = ConfigError,
    ) -> None:
        self.line, self.path, self.message = line, path, with_fix(message, fix)
        self.problem, self.fix, self.kind = message, fix, kind


def straightened(typed: str) -> str:
    """The text with its curly quotes, tabs and no-break spaces as YAML expects, outside of quoted text.

    Each character keeps its place, so PyYAML's marks hold for the typed text too.
    """
    _check_indents(typed)
    return _TOKENS.sub(_straight, typed)


def as_typed(scalar: Any, typed: str) -> str:
    """A scalar's text with the straightening undone, since it may be a password or a file's name."""
    value, end = str(scalar.value), scalar.end_mark.index - bool(scalar.style)  # Before a closing quote.
    return typed[end - len(value) : end] if scalar.end_mark.buffer.endswith(value, 0, end) else value


def _straight(token: re.Match[str]) -> str:
    if token.lastgroup is None:
        return token[0]
    return " " if token.lastgroup == "space" else "'" + token[token.lastgroup].replace("'", "’") + "'"


def _check_indents(text: str) -> None:
    indents = {
        number: indent[0]
        for number, line in enumerate(text.split("\n"), 1)
        if (indent := re.match(r"[ \t]+(?=[^\s#])", line))
    }
    tabbed = [number for number, indent in indents.items() if "\t" in indent]
    if tabbed and any(not indent.startswith("\t") for indent in indents.values()):
        raise Mistake(tabbed[0], (), "this line is indented with a tab and others with spaces; use spaces")


def syntax_mistake(error: "yaml.MarkedYAMLError", open_brackets: list[Any]) -> Mistake:
    """Explains an error of PyYAML's, whose own message quotes the line, which may hold a password."""
    problem, context = error.problem or "", error.context or ""
    mark = error.problem_mark
    if "flow" in context and open_brackets:
        mark, advice = open_brackets[-1], "a bracket opened here is not closed, or a comma is missing"
    elif "quoted scalar" in context:
        escape = "escape" in problem
        mark = error.context_mark
        advice = f"a backslash is special here; {QUOTE_IT}" if escape else "a quote opened here is not closed"
    elif "simple key" in context:
        mark, advice = error.context_mark, "expected `key: value`, with a space after the colon"
    elif "mapping values" in problem:
        advice = f"check the indentation and the colon of this line and the one above, or {QUOTE_IT}"
    elif "'`'" in problem:
        advice = f"remove the ``` lines that came with pasted text, or {QUOTE_IT}"
    elif "<block" in problem:
        advice = "this line is not indented like its neighbours, or has text after a closing quote"
    else:
        advice = f"a special character is out of place; {QUOTE_IT}"
    return Mistake(mark.line + 1 if mark else 1, (), f"not valid YAML: {advice}")

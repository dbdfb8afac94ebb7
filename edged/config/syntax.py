"""Slips in typing YAML: mending those that are harmless, and explaining the rest."""

import re
from typing import Any

import yaml

KeyPath = tuple[str | int, ...]

QUOTE_IT = "put the value in single quotes"
_TOKENS = re.compile(
    r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'|\#.*"""
    r"""|[“„”](?P<double>[^“„”\n]*)[”“]"""
    r"""|[‘‚’](?P<single>(?:[^‘‚’\n]|(?<=\w)’(?=\w))*)[’‘](?![^\s\]},:]))"""
    r"|(?P<space>[\t\u00a0\u202f\u3000])"
)


class Mistake(Exception):
    def __init__(self, line: int, path: KeyPath, message: str) -> None:
        self.line, self.path, self.message = line, path, message


def straighten(text: str) -> str:
    """Turns curly quotes, tabs and no-break spaces into what YAML expects, outside of quoted text."""
    indents = {
        number: indent[0]
        for number, line in enumerate(text.split("\n"), 1)
        if (indent := re.match(r"[ \t]+(?=[^\s#])", line))
    }
    tabbed = [number for number, indent in indents.items() if "\t" in indent]
    if tabbed and any(not indent.startswith("\t") for indent in indents.values()):
        raise Mistake(tabbed[0], (), "this line is indented with a tab and others with spaces; use spaces")
    text = re.sub(r"(?m)^\t+", lambda tabs: "    " * len(tabs[0]), text)

    def replace(token: re.Match[str]) -> str:
        if token.lastgroup is None:
            return token[0]
        return " " if token.lastgroup == "space" else "'" + token[token.lastgroup].replace("'", "''") + "'"

    return _TOKENS.sub(replace, text)


def syntax_mistake(error: yaml.MarkedYAMLError, open_brackets: list[Any]) -> Mistake:
    # PyYAML's own message quotes the line, which may hold a password.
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

"""Label files in the forms in which training tools write them and people save them."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edged.core.errors import InputError, TooLarge

MAX_LABEL_FILE_BYTES = 2 * 1024 * 1024
MAX_STRUCTURED_CHARACTERS = 256 * 1024  # JSON, YAML and Python literals take far more memory than lines.
MAX_LABELS = 100_000
MAX_LABEL_LENGTH = 256

GAP = ""
Names = tuple[str, ...]  # By class number, with GAP where there is none.

_PLACEHOLDER = re.compile(r"\?+|n/a", re.IGNORECASE)
_NUMBERED = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*[:,;=]\s*|[.)]?\s+)(\S.*)""")
_HEADING = re.compile(r"""["']?(id|index|class.?id)["']?\s*[,;\t].*""", re.IGNORECASE)
_PARSE_ERRORS = (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError)
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "„": "“"}


@dataclass(frozen=True)
class LabelList:
    """The names in a label file, in each way that it can be read.

    A blank line or a leading number can be read in two ways. The model's class count decides.
    """

    origin: str
    readings: tuple[Names, ...]  # The likeliest first.


def parse_labels(text: str, origin: str) -> LabelList:
    """Reads the text of a label file in any of its usual forms. `origin` names it in errors."""
    if re.match(r"\s*(<!doctype html|<html|version https://git-lfs|\{\\rtf)", text, re.IGNORECASE):
        raise InputError(
            f"{origin} is a web page, rich text or a Git LFS pointer; give the plain list of labels"
        )
    text = re.sub(r"(?m)^(```|//).*\n?", "", text)  # What comes along with pasted text.
    if re.search(r"^item\s*\{", text.lstrip(), re.MULTILINE):
        return _checked(origin, [_by_number(_label_map(text), origin)])
    if (document := parse_document(text, origin)) is not None:
        return labels_from(document, origin)
    # A spreadsheet leaves separators at the ends of rows, and in empty ones.
    lines = [line.strip().rstrip(",; \t") for line in text.strip().split("\n", 2 * MAX_LABELS)]
    return _checked(origin, _readings([line for line in lines if not line.startswith("# ")], origin))


def labels_from(value: object, origin: str) -> LabelList:
    """Reads a list of names, a mapping between numbers and names, or a document with `names`."""
    if isinstance(value, Mapping):
        value = next((value[key] for key in ("names", "id2label", "labels") if key in value), value)
    if isinstance(value, list | tuple) and all(isinstance(name, str | int) for name in value):
        return _checked(origin, [tuple(_name(str(name)) for name in value)])
    if isinstance(value, Mapping) and all(isinstance(name, str | int) for name in value.values()):
        pairs = [(str(key), str(name)) for key, name in value.items()]
        for numbered in (pairs, [(name, key) for key, name in pairs]):
            if all(re.fullmatch(r"[0-9]{1,9}", number) for number, _ in numbered):
                return _checked(origin, [_by_number(numbered, origin)])
    raise InputError(f"{origin} holds no list of names; write one label on each line")


def parse_document(text: str, origin: str) -> object | None:
    """The value of JSON, of a Python literal, or of YAML with `names`. None for other text."""
    text = text.strip()
    is_yaml = re.search(r"^names:", text, re.MULTILINE)
    if not is_yaml and not re.match(r"""[\[{]\s*(["'“‘]|[0-9]+\s*[:,]|[\]}]$)""", text):
        return None
    if len(text) > MAX_STRUCTURED_CHARACTERS:
        raise TooLarge(
            f"{origin} is past the limit of {MAX_STRUCTURED_CHARACTERS // 1024} KiB for JSON or YAML; "
            "write one label on each line"
        )
    for parse in (_yaml,) if is_yaml else (json.loads, ast.literal_eval, _with_curly_quotes):
        try:
            return parse(text)
        except _PARSE_ERRORS:
            continue
    raise InputError(
        f"{origin} is not valid {'YAML' if is_yaml else 'JSON'}; mend it, or write one label on each line"
    )


def _yaml(text: str) -> object:
    import yaml

    try:
        return yaml.load(text.expandtabs(2), yaml.BaseLoader)  # It leaves `no` and `on` as text.
    except yaml.YAMLError as error:
        raise ValueError from error


def _with_curly_quotes(text: str) -> object:
    return ast.literal_eval(text.translate(str.maketrans("“”‘’", "\"\"''")))


def _label_map(text: str) -> Iterable[tuple[str, str]]:
    """TensorFlow's label_map.pbtxt."""
    for item in text.split("}"):
        fields = dict(re.findall(r"""\b(id|name|display_name) ?: *("[^"\n]*"|'[^'\n]*'|[0-9]{1,9})""", item))
        if fields.get("id", "").isdigit():
            yield fields["id"], fields.get("display_name", fields.get("name", GAP))


def _readings(lines: list[str], origin: str) -> Iterable[Names]:
    if lines and _HEADING.fullmatch(lines[0]):
        lines = lines[1:]
    filled = [line for line in lines if line]
    if numbered := _numbered(filled):
        yield _by_number(numbered, origin)
    yield tuple(map(_name, filled))
    if len(filled) < len(lines):
        yield tuple(map(_name, lines))
        yield tuple(map(_name, lines[: lines.index("")]))  # What follows is a remark.
    if len(filled) == 1:
        yield tuple(map(_name, re.split(r"[,;\t]", filled[0], maxsplit=MAX_LABELS)))


def _numbered(lines: list[str]) -> list[tuple[str, str]]:
    """Splits lines into numbers and names, unless the numbers belong to the names, as in `1 euro`."""
    pairs = [(match[1], match[2]) for line in lines if (match := _NUMBERED.fullmatch(line))]
    if not pairs or len(pairs) < len(lines):
        return []
    numbers = [int(number) for number, _ in pairs]
    lowest, highest = min(numbers), max(numbers)
    distinct = all(len(set(column)) > len(pairs) * 0.8 for column in zip(*pairs, strict=True))
    marked = all(re.match(r"[0-9]+:\s", line) for line in lines)
    return pairs if lowest == 0 or marked or (lowest == 1 and distinct and highest * 0.8 < len(pairs)) else []


def _by_number(pairs: Iterable[tuple[str, str]], origin: str) -> Names:
    names: dict[int, str] = {}
    for number, name in pairs:
        if int(number) >= MAX_LABELS:
            raise TooLarge(f"{origin} numbers a label {number}, past the limit of {MAX_LABELS:,} labels")
        if names.setdefault(int(number), _name(name)) != _name(name):
            raise InputError(f"{origin} gives two names to class {number}; keep one")
    return tuple(names.get(number, GAP) for number in range(max(names, default=-1) + 1))


def _name(text: str) -> str:
    visible = "".join(each for each in text if each.isprintable() or each.isspace())
    name = unicodedata.normalize("NFC", " ".join(visible.split())).rstrip(",; ")
    if len(name) > 1 and _QUOTES.get(name[0]) == name[-1]:
        name = name[1:-1].replace('""', '"').strip()
    return GAP if _PLACEHOLDER.fullmatch(name) else name


def _checked(origin: str, readings: Iterable[Names]) -> LabelList:
    found = tuple(readings)
    if len(found[0]) > MAX_LABELS:
        raise TooLarge(f"{origin} is past the limit of {MAX_LABELS:,} labels; is it the right file?")
    if not any(found[0]):
        raise InputError(f"{origin} holds no labels; write one on each line")
    short = tuple(names for names in found if max(map(len, names), default=0) <= MAX_LABEL_LENGTH)
    if not short:
        raise TooLarge(
            f"{origin} has a label past the limit of {MAX_LABEL_LENGTH} characters; is it the right file?"
        )
    return LabelList(origin, short)

"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

MAX_NUMBER_LENGTH = 400  # The largest float, written out, fits.

_TIDY = str.maketrans("−–’\u00a0\u202f\u2009", "--'   ", "\u200b\ufeff")
_TIDY |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # Full-width ASCII.
_WORDS = {"true": 1, "false": 0}
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity", "-infinity"}

_WHOLE = re.compile(r"[-+]?\d{1,15}")
_DECIMAL = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?")
_DECIMAL_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def tidy(cell: str) -> str:
    """A cell without its quotes and padding, and with typographic signs made plain."""
    plain = cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_TIDY)
    return plain.strip(" \t\n\"'“”‘")


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, however it is written."""
    return bool(_DECIMAL.fullmatch(cell) or _GROUPED.fullmatch(cell)) or cell.lower() in _WORDS


def is_text(cell: str) -> bool:
    """Whether a cell holds words: neither a number nor a mark for a missing one."""
    return not is_number(cell) and cell.lower() not in _MISSING


def decimal_mark(cells: Iterable[str]) -> str | None:
    """A file's decimal mark, from the first number that can be read in only one way."""
    for cell in cells:
        if cell.isdigit() or _DECIMAL_OR_THOUSANDS.fullmatch(cell):
            continue
        if (grouped := _GROUPED.fullmatch(cell)) and grouped[3]:
            return grouped[3]
        if _DECIMAL.fullmatch(cell) and (mark := re.search("[.,]", cell)):
            return mark[0]
    return None


def parse_number(cell: str, mark: str | None) -> int | float:
    """Reads a cell as a number, with the decimal `mark` if it is known. A ValueError says what is wrong."""
    if _WHOLE.fullmatch(cell):
        return int(cell)
    if not cell:
        raise ValueError("a value is missing; fill it in")
    if len(cell) > MAX_NUMBER_LENGTH or not is_number(cell):
        raise ValueError(f"{cell[:40]!r} is not a number; write one such as 0.5, with no unit")
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    if (either := _DECIMAL_OR_THOUSANDS.fullmatch(cell)) and either[1] != (mark or "."):
        whole, rest = cell.split(either[1])
        raise ValueError(
            f"{cell} may have decimals or thousands; write {whole}{either[1]}{rest}0 or {whole}{rest}"
        )
    if not _DECIMAL.fullmatch(cell) and (grouped := _GROUPED.fullmatch(cell)):
        cell = f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or 0}"
    if not math.isfinite(number := float(cell.replace(",", "."))):
        raise ValueError(f"{cell[:40]} is too large for a model")
    return number

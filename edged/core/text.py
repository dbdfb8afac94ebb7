"""Text from outside: reading it as editors, Windows and spreadsheets save it, and showing it safely."""

import codecs
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from edged.core.child import Child
from edged.core.errors import InputError, TooLarge


def read_bytes(path: Path, limit: int) -> bytes:
    """Reads a file of at most `limit` bytes."""
    try:
        if path.is_fifo():  # Opening one would wait for ever.
            raise InputError(f"{path} is a pipe", fix="name a file", file=path)
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", file=path) from None
    if len(data) > limit:
        problem = f"{path} is larger than the limit of {limit // 1024:,} KiB"
        raise TooLarge(problem, fix="is it the right file?", file=path)
    return data


def read_text(path: Path, limit: int) -> str:
    """Reads a text file of at most `limit` bytes, as `decode_text` gives it."""
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, origin: str) -> str:
    """Decodes text, with plain line ends and no byte-order mark. `origin` names it in an error."""
    text = data.decode(encoding_of(data, origin)).lstrip("\ufeff").rstrip("\x1a")  # DOS marks the end so.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_in_child(data: bytes, origin: str) -> str:
    """`decode_text` for a process that lives on, in which chardet would keep 31 MiB."""
    decode = partial(decode_text, data, origin)
    return decode() if _is_utf_8(data) else Child(f"reading {origin}", decode).result()


def encode_like(text: str, original: bytes, origin: str) -> bytes:
    """Encodes a changed text with the encoding, byte-order mark and line ends of the original."""
    encoding = encoding_of(original, origin)
    if encoding in ("utf-16", "utf-32"):  # Under these names Python would write its own byte order.
        encoding += "-le" if original.startswith(b"\xff") else "-be"
    before = original.decode(encoding)
    mark, line_end = "\ufeff" * before.startswith("\ufeff"), re.search("\r\n?|\n", before)
    data = (mark + text.replace("\n", line_end[0] if line_end else "\n")).encode(encoding, "replace")
    if decode_text(data, origin) != text:
        raise InputError(f"{origin} cannot hold these characters", fix="save it as UTF-8")
    return data


def encoding_of(data: bytes, origin: str) -> str:
    """Python's name for the encoding of a text. Unless that starts with `utf`, it is a guess."""
    if _is_utf_8(data):
        return "utf-8"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB  # With those of DOS and mainframes, it misreads short lists.
    found = chardet.detect(data, encoding_era=era, max_bytes=len(data), prefer_superset=True)
    with suppress(UnicodeError):
        if found["encoding"] and "\0" not in data.decode(found["encoding"]):
            return codecs.lookup(found["encoding"]).name
    raise InputError(f"{origin} is not a text file", fix="save it as plain text in UTF-8")


def _is_utf_8(data: bytes) -> bool:
    """Such text is never guessed at: chardet takes a list that starts with `ID3` for music."""
    return b"\0" not in data and data.decode(errors="replace").encode() == data


def printable(text: str) -> str:
    """The text with escapes in place of the characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

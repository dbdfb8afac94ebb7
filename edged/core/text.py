"""Text files as editors, Windows and spreadsheets save them."""

import codecs
import unicodedata
from pathlib import Path

from edged.core.errors import InputError, TooLarge

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.is_fifo():  # Opening one would wait for ever.
            raise InputError(f"{path} is a pipe; name a file")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise TooLarge(f"{path} is larger than the limit of {limit // 1024:,} KiB; is it the right file?")
    return data


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, origin: str) -> str:
    """Composed Unicode with plain line ends and no byte-order mark, whatever the encoding was."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a")
            return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    raise InputError(f"{origin} is not a text file; save it as plain text in UTF-8")


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    # UTF-16 without a mark: mostly Latin text has a zero in every other byte.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) / 4:
        return ("utf-16-be" if even > odd else "utf-16-le",)
    return "utf-8", "cp1252"

"""Reads the rows of a damaged event log page by page, as sqlite.org/fileformat.html describes the pages.

SQLite reaches a row only through the header and the pages above it, and ignores all of its write-ahead log
that follows a bad byte. Here a row needs only its own page, and its checksum says whether to believe it.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat
from edged.events.database import PAGE_BYTES, TABLES, Database, intact

MAX_ROW_BYTES = 16 * 2**20

_TABLE_LEAF = b"\x0d"
_MAX_LOCAL, _MIN_LOCAL = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23  # Of a row, in its own page.
_NUMBER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8)  # By serial type. The last is a float.
_WAL_HEADER, _FRAME_HEADER = 32, 24
_NONSENSE = (IndexError, ValueError, struct.error)

ReadPage = Callable[[int], bytes]


class _Frame(NamedTuple):
    """One page's new content in the write-ahead log."""

    page: int
    file_pages: int  # The file's size after it, if it ends a transaction, and else 0.
    offset: int  # Of the content.
    is_sound: bool


def has_broken_log(path: Path) -> bool:
    """Whether SQLite would drop more of the write-ahead log than a last write that the power cut short."""
    frames = _frames(log := _read_log(path))
    first_bad = next((index for index, frame in enumerate(frames) if not frame.is_sound), len(frames))
    return sum(bool(frame.file_pages) for frame in frames[first_bad:]) > (1 if _has_header(log) else 0)


def salvage(path: Path, into: Database) -> None:
    """Copies every intact row of a damaged file."""
    frames = _frames(_read_log(path))
    while frames and not frames[-1].file_pages:
        frames.pop()
    newer = {frame.page: frame.offset for frame in frames}
    with path.open("rb") as file, open(f"{path}-wal" if newer else os.devnull, "rb") as log:  # noqa: PTH123

        def read_page(number: int) -> bytes:
            source, offset = (log, newer[number]) if number in newer else (file, (number - 1) * PAGE_BYTES)
            with suppress(OSError):  # A bad sector costs only itself.
                return os.pread(source.fileno(), PAGE_BYTES, offset)
            return b""

        pages = {*range(2, path.stat().st_size // PAGE_BYTES + 1), *newer} - _free_pages(read_page)
        last = frames[-1].file_pages if frames and frames[-1].is_sound else max(pages, default=0)
        for number in sorted(page for page in pages if page <= last):
            heartbeat(MAX_DISK_STALL_S)
            for columns in _records(read_page(number), read_page):
                for row in filter(None, (intact(kind, columns) for kind in TABLES)):
                    into.put(row)
    into.restore_counts()


def _read_log(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return Path(f"{path}-wal").read_bytes()
    return b""


def _has_header(log: bytes) -> bool:
    """Whether the log's header is sound. It is synced before any frame, so no power cut tears it."""
    return len(log) >= _WAL_HEADER and any(log[:4]) and _wal_sum(bytes(8), log[:24]) == log[24:32]


def _frames(log: bytes) -> list[_Frame]:
    """The frames of the write-ahead log, without those left over from its earlier passes."""
    size = _FRAME_HEADER + PAGE_BYTES
    starts = range(_WAL_HEADER, len(log) - size + 1, size)
    # Each checksum goes on from the one before it. The header ends as a frame's does, with salts and a sum.
    sound = {
        start
        for before, start in pairwise([_WAL_HEADER - _FRAME_HEADER, *starts])
        if _wal_sum(log[before + 16 : before + 24], log[start : start + 8] + log[start + 24 : start + size])
        == log[start + 16 : start + 24]
        and any(log[start : start + 4])  # Zeros have the sum zero.
    }
    has_header = _has_header(log)
    salts = log[16:24] if has_header else next((log[at + 8 : at + 16] for at in sorted(sound)), None)
    own = [start for start in starts if log[start + 8 : start + 16] == salts]
    frames = []
    for expected, start in zip(starts, own, strict=False):
        page, file_pages = struct.unpack_from(">II", log, start)
        is_sound = has_header and start in sound and start == expected
        frames.append(_Frame(page, file_pages, start + _FRAME_HEADER, is_sound))
    return frames


def _wal_sum(before: bytes, data: bytes) -> bytes:
    first, second = struct.unpack(">II", before)
    for a, b in struct.iter_unpack("=II", data):
        first = (first + a + second) & 0xFFFFFFFF
        second = (second + b + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)


def _free_pages(read_page: ReadPage) -> set[int]:
    """The pages that are out of use, and may still hold rows that were deleted or have changed since."""
    free: set[int] = set()
    with suppress(*_NONSENSE):
        trunk, count = struct.unpack_from(">II", read_page(1), 32)
        while trunk and trunk not in free:
            free.add(trunk)
            page = read_page(trunk)
            trunk, leaves = struct.unpack_from(">II", page)
            free.update(struct.unpack_from(f">{leaves}I", page, 8))
        if len(free) == count:
            return free
    return set()


def _records(page: bytes, read_page: ReadPage) -> Iterator[list[Any]]:
    """The columns of each row in a page, if it is one that holds rows."""
    cells = min(int.from_bytes(page[3:5]), PAGE_BYTES // 4) if page.startswith(_TABLE_LEAF) else 0
    for cell in range(cells):
        with suppress(*_NONSENSE):
            size, at = _varint(page, int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell]))
            rowid, at = _varint(page, at)
            first, *others = _columns(_record(page, at, size, read_page))
            yield [rowid if first is None else first, *others]  # An integer key is stored as the rowid alone.


def _record(page: bytes, at: int, size: int, read_page: ReadPage) -> bytes:
    """A row's bytes. A long one goes on in a chain of pages."""
    if size <= _MAX_LOCAL:
        return page[at : at + size]
    local = _MIN_LOCAL + (size - _MIN_LOCAL) % (PAGE_BYTES - 4)
    end = at + (local if local <= _MAX_LOCAL else _MIN_LOCAL)
    record, rest = bytearray(page[at:end]), page[end : end + 4]
    while len(record) < size <= MAX_ROW_BYTES and len(rest := read_page(int.from_bytes(rest[:4]))) > 4:
        record += rest[4:]
    return bytes(record[:size])


def _columns(record: bytes) -> Iterator[Any]:
    header_size, at = _varint(record, 0)
    start = header_size
    while at < header_size:
        serial_type, at = _varint(record, at)
        if serial_type in (0, 8, 9):
            yield serial_type - 8 if serial_type else None
            continue
        size = _NUMBER_BYTES[serial_type] if serial_type <= 7 else serial_type // 2 - 6
        data, start = record[start : start + size], start + size
        if serial_type < 7:
            yield int.from_bytes(data, signed=True)
        else:
            yield struct.unpack(">d", data)[0] if serial_type == 7 else data.decode()


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number of up to 56 bits, and the place after it."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError

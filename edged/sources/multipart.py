"""Splits a camera's endless HTTP answer into JPEGs or, as some cameras send H.264, into its video parts."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from edged.core.errors import SourceError

MAX_JPEG_BYTES = 16 * 1024 * 1024

_START, _END = b"\xff\xd8", b"\xff\xd9"
# Or a segment and its length. Skipping segments skips thumbnails, which have a start and an end too.
_MARKER = re.compile(rb"\xff(?:[\xd8\xd9]|[\xc0-\xcf\xda-\xfe](..))", re.DOTALL)
_LONGEST_MARKER = 4

MAX_HEADER_BYTES = 4096

_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_VIDEO = re.compile(rb"(?i)content-type: *(audio/|video/(?!.*jpe?g))|\n\r?\n\0\0\0?\x01")
_NOT_VIDEO = re.compile(rb"(?i)content-type: *(audio/|text/|application/(json|xml))")


class JpegSplitter:
    """Cuts a stream of bytes into JPEGs.

    It goes by the JPEGs' own markers, since cameras get multipart boundaries and lengths wrong in many ways.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0  # 0 between pictures. Otherwise the buffer starts with one.

    def feed(self, chunk: bytes) -> list[bytes]:
        """Takes the next chunk, and gives the pictures that end in it."""
        self._buffer += chunk
        jpegs = []
        while self._find_start() and (end := self._find_end()):
            jpegs.append(bytes(self._buffer[:end]))
            del self._buffer[:end]
            self._searched = 0
        if len(self._buffer) > MAX_JPEG_BYTES:
            raise SourceError(
                f"a picture is over the limit of {MAX_JPEG_BYTES >> 20} MiB", fix="use a smaller stream"
            )
        return jpegs

    def _find_start(self) -> bool:
        if not self._searched:
            start = self._buffer.find(_START)
            del self._buffer[:start]  # With no start, -1 keeps the last byte, which may be half of one.
            self._searched = len(_START) if start >= 0 else 0
        return bool(self._searched)

    def _find_end(self) -> int | None:
        while marker := _MARKER.search(self._buffer, self._searched):
            if marker[1] is None:  # Some cameras leave the end out.
                return marker.end() if marker[0] == _END else marker.start()
            self._searched = marker.start(1) + max(2, int.from_bytes(marker[1]))
        self._searched = max(self._searched, len(self._buffer) - _LONGEST_MARKER + 1)
        return None


def read_head(chunks: Iterator[bytes]) -> bytes:
    """Reads at least the first part's headers and the start of its body."""
    head = b""
    for chunk in chunks:
        head = (head + chunk).lstrip()
        if len(head) > MAX_HEADER_BYTES or _BLANK_LINE.search(head[:-4]):
            break
    return head


def holds_video(head: bytes) -> bool:
    """Whether an answer that starts so has video in its parts, and not JPEGs."""
    blank = _BLANK_LINE.search(head)
    if not blank or head.startswith(b"\xff\xd8", blank.end()):
        return False
    return bool(_VIDEO.search(head[: blank.end() + 4]))


def bodies(head: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of the video parts, as they come.

    The boundary is taken from the body's first line, and lengths are ignored: cameras get both wrong.
    """
    boundary = head.splitlines()[0]
    buffer, in_body, is_video = b"", False, False
    for chunk in chain([head], chunks):
        buffer += chunk
        while True:
            if in_body:
                if (end := buffer.find(boundary)) < 0:
                    break
                if is_video:
                    yield buffer[:end].removesuffix(b"\r\n" if buffer[:end].endswith(b"\r\n") else b"\n")
                buffer, in_body = buffer[end:], False
            if not (blank := _BLANK_LINE.search(buffer)):
                break
            is_video = not _NOT_VIDEO.search(buffer[: blank.start()])
            buffer, in_body = buffer[blank.end() :], True
        if in_body:
            kept = len(boundary) + 1  # These may be a line's end and the start of a boundary.
            yield buffer[:-kept] if is_video else b""
            buffer = buffer[-kept:]
        elif len(buffer) > MAX_HEADER_BYTES:
            raise SourceError("the camera's multipart answer is damaged", fix="try its RTSP stream")


class ChunkFile:
    """Chunks of bytes as a file that FFmpeg can read."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), b""

    def read(self, size: int) -> bytes:
        """Up to `size` bytes, without waiting for more than the next chunk."""
        data = self._rest or next(self._chunks, b"")
        self._rest = data[size:]
        return data[:size]

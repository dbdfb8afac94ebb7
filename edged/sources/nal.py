"""The units of H.264 and H.265: their framing, and which keyframes are whole pictures.

FFmpeg also marks the recovery points of intra refresh as keyframes. Such a point renews only a strip of the
picture, and so it needs the frames before it.
"""

import re
from collections.abc import Iterator

from edged.sources.stream import Packet

_HEADER_BYTES = 9  # Enough for a NAL unit's type and the first two numbers of a slice header.
_START_CODE = re.compile(rb"\0\0\x01")
_LONG_START_CODE = b"\0\0\0\x01"
_H264_SLICE, _H264_IDR = 1, 5
_H264_INTRA_SLICES = (2, 4, 7, 9)
_H265_INTRA = range(16, 24)


def is_intra(codec: str, packet: Packet, extradata: bytes | None) -> bool:
    """Whether a packet that is marked as a keyframe holds a whole picture."""
    if codec not in ("h264", "hevc"):
        return True
    units = _units(bytes(packet), _length_bytes(codec, extradata or b""))
    headers = [bytes(unit[:_HEADER_BYTES]) for unit in units if unit]
    if codec == "hevc":
        return any(header[0] >> 1 in _H265_INTRA for header in headers)
    slices = [header for header in headers if header[0] & 0x1F in (_H264_SLICE, _H264_IDR)]
    return bool(slices) and all(
        header[0] & 0x1F == _H264_IDR or _slice_type(header[1:]) in _H264_INTRA_SLICES for header in slices
    )


def _length_bytes(codec: str, extradata: bytes) -> int:
    """The size of the length before each unit, as in MP4, or 0 where start codes part them."""
    at = 4 if codec == "h264" else 21
    return (extradata[at] & 3) + 1 if len(extradata) > at and extradata[0] == 1 else 0


def _units(data: bytes, length_bytes: int) -> Iterator[memoryview]:
    """Each unit, from its header on. Where start codes part them, one runs on to the end of the data."""
    view, at = memoryview(data), 0
    if not length_bytes:
        yield from (view[code.end() :] for code in _START_CODE.finditer(data))
        return
    while (start := at + length_bytes) < len(data):
        at = start + int.from_bytes(data[at:start])
        yield view[start:at]


def _slice_type(header: bytes) -> int | None:
    """The second Exp-Golomb number of a slice header."""
    bits, number = "".join(f"{byte:08b}" for byte in header), None
    for _ in range(2):
        if (zeros := bits.find("1")) < 0:
            return None
        number, bits = int(bits[: 2 * zeros + 1], 2) - 1, bits[2 * zeros + 1 :]
    return number


def annex_b(codec: str, data: bytes, extradata: bytes | None) -> bytes:
    """A packet with a start code before each unit, however its units were parted."""
    if not (length_bytes := _length_bytes(codec, extradata or b"")):
        return data
    return b"".join(_LONG_START_CODE + unit for unit in _units(data, length_bytes))


def parameter_sets(codec: str, extradata: bytes | None) -> bytes:
    """The units that a decoder needs first, with start codes, from a container's record of them."""
    record = extradata or b""
    if not _length_bytes(codec, record):
        return record
    # Both records hold lists of units. H.264 has two, counted by one byte; H.265 says how many it has.
    lists, at, count_bytes = (2, 5, 1) if codec == "h264" else (int.from_bytes(record[22:23]), 23, 3)
    units = []
    for _ in range(lists):
        count, at = int.from_bytes(record[at : at + count_bytes]) & 0x1F, at + count_bytes
        for _ in range(count):
            start = at + 2
            at = start + int.from_bytes(record[at:start])
            units.append(record[start:at])
    return b"".join(_LONG_START_CODE + unit for unit in units if unit)

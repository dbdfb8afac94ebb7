"""Reads what a .tflite file says about itself, and the zip archive at its end, with no runtime."""

import hashlib
import io
import os
import stat
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from edged.core.errors import ModelError
from edged.core.model import ModelInfo
from edged.tflite.file_hints import HEAD_BYTES, describe_file, describe_folder
from edged.tflite.flatbuffer import CutShort, Damaged, Flatbuffer, TooComplex
from edged.tflite.graph import read_graph

MAX_MODEL_BYTES = 512 * 2**20

MAX_ARCHIVE_FILES = 256
MAX_ARCHIVE_BYTES = 16 * 2**20  # Unpacked, all files together.

_FILE_MARK, _ENTRY_MARK, _END_MARK = b"PK\x03\x04", b"PK\x01\x02", b"PK\x05\x06"


def read_model(path: Path) -> ModelInfo:
    """Reads a model file. Raises ModelError, with the cause, if it is no model or is damaged."""
    data = read_model_bytes(path)
    buffer = Flatbuffer(data)
    again = "copy or download it again"
    try:
        info = read_graph(buffer, path, hashlib.sha256(data).hexdigest())
        files = _read_archive(data, buffer.reach, path)
    except CutShort:
        raise ModelError(f"{path} is cut short at {len(data):,} bytes, or damaged; {again}") from None
    except Damaged as error:
        raise ModelError(f"{path} is damaged: {error}; {again}") from None
    except TooComplex:
        raise ModelError(f"{path} is damaged, or is past the limit on tensors and operators") from None
    return replace(info, files=files)


def read_model_bytes(path: Path) -> bytes:
    """Reads a whole file once its start shows a model. It is not mapped, as it may be overwritten."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise ModelError(f"{path} {describe_folder(path)}")
        if not stat.S_ISREG(mode):
            raise ModelError(f"{path} is a pipe or a device", fix="name a .tflite file")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            head = os.pread(file.fileno(), HEAD_BYTES, 0)
            if head[4:8] != b"TFL3":
                tail = os.pread(file.fileno(), HEAD_BYTES, max(0, size - HEAD_BYTES))
                raise ModelError(f"{path} {describe_file(head, tail)}")
            if size > MAX_MODEL_BYTES:
                raise ModelError(f"{path} is larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
            return file.read(size)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise ModelError(f"{path} does not fit in this machine's memory", fix="use a smaller model") from None


def _read_archive(data: bytes, model_end: int, path: Path) -> dict[str, bytes]:
    """Unpacks the files that follow a model's flatbuffer, by name."""
    start = data.find(_FILE_MARK, model_end)
    if start < 0:
        return {}
    if data.find(_END_MARK, start, len(data) - 18) < 0:
        raise CutShort
    # Counted first, since zipfile builds its whole listing before anything can be checked.
    if data.count(_ENTRY_MARK, start) > MAX_ARCHIVE_FILES:
        raise ModelError(f"{path} holds more than the limit of {MAX_ARCHIVE_FILES} packed files")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
            if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
                raise ModelError(
                    f"the files packed in {path} are larger than the limit of {MAX_ARCHIVE_BYTES >> 20} MiB"
                )
            return {entry.filename: _unpack(archive, entry) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise Damaged("the files packed in it cannot be read") from None


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # zipfile unpacks the other methods with no bound on memory, whatever size the entry claims.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damaged("a file packed in it is neither stored nor deflated")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)

"""Writing a file so that, after a crash or a power cut, it is the old one or the new one."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

PARTIAL_SUFFIX = ".partial"  # Of what a process that is killed in mid-write leaves behind.


def write_atomically(target: Path, data: bytes, mode: int, group: int | None = None) -> None:
    descriptor, partial = tempfile.mkstemp(PARTIAL_SUFFIX, f".{target.name}.", target.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if group is not None:
                os.fchown(descriptor, -1, group)
            with suppress(PermissionError):  # FAT has no modes.
                os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(target)
    finally:
        Path(partial).unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)

"""A backup's format: a tar file of a manifest, the config, config/..., state/... and last a checksum."""

import hashlib
import io
import json
import os
import re
import tarfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from edged.core.errors import EdgedError
from edged.core.payloads import Json

FORMAT_VERSION = 1
MANIFEST, CONFIG, CHECKSUM = "edged-backup.json", "edged.yaml", "checksum"
OUTSIDE = "restored"  # In config/, for files from outside the config's folder.
SET_ASIDE = "before-restore-"  # The start of the name of a folder with what a restore has replaced.
MAX_MANIFEST_BYTES = 2**20

_MEMBER = re.compile(rf"{CONFIG}|(config|state)(/(?!\.\.?(/|$))[^/\0]+)+")


class _Hashing:
    """A file that adds its name, and all that is read from it, to a checksum."""

    def __init__(self, name: str, file: IO[bytes], checksum: "hashlib._Hash") -> None:
        self._file, self._checksum = file, checksum
        checksum.update(os.fsencode(name))

    def read(self, size: int = -1) -> bytes:
        self._checksum.update(data := self._file.read(size))
        return data


def write(output: IO[bytes], manifest: Json, files: Iterable[tuple[str, IO[bytes]]]) -> None:
    """Writes an archive. Each file is taken at the length that it has when its turn comes."""
    checksum = hashlib.sha256()

    def add(name: str, file: IO[bytes]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = file.seek(0, os.SEEK_END), 0o600, int(time.time())
        if not isinstance(file, io.BytesIO):
            status = os.fstat(file.fileno())
            member.mode, member.mtime = status.st_mode & 0o755, int(status.st_mtime)
        file.seek(0)
        tar.addfile(member, _Hashing(name, file, checksum))
        tar.members.clear()  # type: ignore[attr-defined]  # It would remember every picture.

    with tarfile.open(fileobj=output, mode="w") as tar:
        add(MANIFEST, io.BytesIO(json.dumps({"format": FORMAT_VERSION, **manifest}, indent=1).encode()))
        for name, file in files:
            with file:
                add(name, file)
        add(CHECKSUM, io.BytesIO(checksum.hexdigest().encode()))


def read(path: Path, take: Callable[[tarfile.TarInfo, _Hashing], object]) -> Json:
    """Has `take` read each file to its end, and returns the manifest if the whole archive is intact."""
    checksum = hashlib.sha256()
    manifest: Json | None = None
    with suppress(tarfile.TarError, EOFError, zlib.error, ValueError), tarfile.open(path) as tar:
        while (member := tar.next()) and member.isfile() and (file := tar.extractfile(member)):
            tar.members.clear()  # type: ignore[attr-defined]
            if not manifest and member.name == MANIFEST:
                manifest = json.loads(_Hashing(MANIFEST, file, checksum).read(MAX_MANIFEST_BYTES))
                if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_VERSION:
                    raise EdgedError(f"{path} has the format of a newer edged", fix="upgrade edged first")
            elif manifest and _MEMBER.fullmatch(member.name):
                take(member, _Hashing(member.name, file, checksum))
            elif manifest and file.read(100) == checksum.hexdigest().encode():
                return manifest
            else:
                break
    if not manifest:
        raise EdgedError(f"{path} is not a backup of edged", fix="name a file that `edged backup` wrote")
    raise EdgedError(f"{path} is cut short or damaged", fix="copy it again, or use another backup")

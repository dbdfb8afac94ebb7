"""Saves pictures to teach from, leaving out those that the folder has already."""

import os
import time
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

from edged.core.errors import EdgedError, InputError
from edged.core.files import make_private_folder, write_atomically
from edged.core.text import read_bytes
from edged.imaging import pictures
from edged.imaging.near_duplicates import NearDuplicates
from edged.offline.readers.folders import is_folder, walk
from edged.offline.teaching.examples import MAX_PICTURES


class Collector:
    """A folder of pictures. It is made when the first one is saved."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self.saved = self.skipped = 0
        self._folder, self._prefix = folder, prefix
        self._duplicates = NearDuplicates()
        if is_folder(folder):
            for path in islice(walk(folder, pictures.SUFFIXES, lambda _: None), MAX_PICTURES):
                with suppress(InputError):  # `edged teach` will name it.
                    self._is_new(read_bytes(path, pictures.MAX_PICTURE_BYTES))

    def add(self, jpeg: bytes) -> Path | None:
        """Saves a picture and returns its path, or returns None for a near-duplicate."""
        if not self._is_new(jpeg):
            self.skipped += 1
            return None
        # The names sort by time, which cross-validation relies on.
        stem = f"{self._prefix}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
        names = (self._folder / f"{stem}-{number:04}.jpg" for number in count(self.saved + 1))
        path = next(name for name in names if not os.path.lexists(name))
        try:
            make_private_folder(self._folder)
            write_atomically(path, jpeg, 0o600)
        except OSError as error:
            raise EdgedError(f"cannot write {path}: {error.strerror}", fix="choose another folder") from None
        self.saved += 1
        return path

    def _is_new(self, data: bytes) -> bool:
        decoded = pictures.decode_picture(data, "a picture", pictures.size_for_model())
        return self._duplicates.add(decoded.picture)[1]

"""Saves pictures to teach from, leaving out those that the folder has already."""

import os
import time
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

from edged.core.errors import EdgedError, InputError
from edged.core.files import make_private_folder, write_atomically
from edged.imaging import pictures
from edged.imaging.frame_picker import FramePicker
from edged.imaging.near_duplicates import NearDuplicates
from edged.offline.readers.folders import is_folder, walk
from edged.offline.teaching.examples import MAX_PICTURES


class Collector:
    """A folder of pictures. It is made when the first one is saved."""

    def __init__(self, folder: Path, prefix: str, picker: FramePicker | None = None) -> None:
        self.saved = self.skipped = 0
        self._folder, self._prefix, self._picker = folder, prefix, picker
        self._duplicates = NearDuplicates()
        if is_folder(folder):
            for path in islice(walk(folder, pictures.SUFFIXES, lambda _: None), MAX_PICTURES):
                with suppress(InputError):  # `edged teach` will name it.
                    self._duplicates.add(pictures.read_picture(path, pictures.size_for_model()).picture)

    def add(self, jpeg: bytes) -> Path | None:
        """Saves a picture and returns its path, or returns None for a near-duplicate or one not picked."""
        picture = pictures.decode_picture(jpeg, "a picture", pictures.size_for_model()).picture
        if self._picker and not self._picker.wants(picture):
            return None
        if not self._duplicates.add(picture)[1]:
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

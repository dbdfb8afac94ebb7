"""Notices that files have been saved, however the editor does it."""

import time
from collections.abc import Iterable
from pathlib import Path

from edged.config.schema import Config
from edged.core.files import Stamp, stamps
from edged.model.model import model_files

QUIET_S = 0.45  # A file that is still being written keeps changing.


class Watcher:
    """Polls files for changes. inotify would lose one that is replaced by a rename or is behind a link."""

    def __init__(self) -> None:
        self._stamps: dict[Path, Stamp] = {}
        self.changed_at: float | None = None

    def watch(self, paths: Iterable[Path]) -> None:
        """Watches these files alone. Call it before reading them, so that no change slips in between."""
        self._stamps, self.changed_at = stamps(paths), None

    def watch_too(self, paths: Iterable[Path]) -> None:
        """Watches these files as well."""
        self._stamps = stamps(paths) | self._stamps

    def saved(self) -> bool:
        """Whether a file has changed, and all have been quiet since for a moment."""
        now, current = time.monotonic(), stamps(self._stamps)
        if current != self._stamps:
            self._stamps, self.changed_at = current, now
        return self.changed_at is not None and now - self.changed_at >= QUIET_S


def named_files(config: Config) -> list[Path]:
    """Every file that a config names, and whose change calls for a reload."""
    secrets = [config.mqtt.password_file, *(camera.password_file for camera in config.cameras.values())]
    secrets += [camera.tls.ca for camera in config.cameras.values() if camera.tls]
    models = [path for model in config.models.values() for path in model_files(model)]
    return [*filter(None, secrets), *config.mqtt.certificates, *models]

"""Turns the file on disk into a LoadedConfig, in a thread, since models take their time to load."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edged.config.loader import ConfigFile, load_config
from edged.config.schema import Config
from edged.core.child import Child
from edged.core.errors import ConfigError, EdgedError
from edged.core.files import Stamp, stamps
from edged.core.watchdog import heartbeat, start_thread
from edged.daemon.reload import last_good
from edged.daemon.reload.loaded_config import LoadedConfig, prepare
from edged.model.model import model_files
from edged.runtime.workers import Workers

QUIET_S = 0.45  # A file that is still being written keeps changing.
MAX_WAITING = 100  # Callers who wait for the next outcome.
MAX_LOAD_S = 3600.0  # For the watchdog. Each model has a much shorter limit of its own.

Caller = Callable[[str | None], None]  # Is given the reason for a refusal, or None.
Read = Callable[[], ConfigFile]

log = logging.getLogger(__name__)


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


@dataclass(frozen=True)
class Outcome:
    """How one load ended, and who waits to hear of it."""

    loaded: LoadedConfig | None  # With an error too, it is the last good config.
    error: str | None
    callers: list[Caller]


class Reloader:
    """Loads the config at start, on request and when a file is saved. Only the daemon's thread calls it."""

    def __init__(self, path: Path, workers: Workers) -> None:
        """Begins to load at once. It forks, so make it before any thread but the log's."""
        self.path = path
        self.wake: Callable[[], None] = lambda: None  # Called when there is an outcome to take.
        self._workers = workers
        self._outcome: Outcome | None = None
        self._watcher = Watcher()
        self._wanted, self._loading = False, True
        self._callers: list[Caller] = []
        self._named: list[Path] = []  # By the file as it was last read, whether that was accepted or not.
        self._watcher.watch([path])
        reading = self._reading(fork=True)  # A new interpreter would slow the start.
        start_thread("config", partial(self._load, reading.result, None, []))

    @property
    def is_change_pending(self) -> bool:
        """Whether a file has changed, and has yet to be loaded."""
        return self._watcher.changed_at is not None

    def request(self, caller: Caller | None = None) -> None:
        """Asks for a load, whose outcome the caller will be told."""
        self._wanted = True
        if caller and len(self._callers) >= MAX_WAITING:
            caller("too many reloads are waiting; try again")
        elif caller:
            self._callers.append(caller)

    def advance(self, running: LoadedConfig | None) -> None:
        """Starts a load if one is due and none is under way."""
        if self._loading or not (self._wanted or self._watcher.saved()):
            return
        self._watcher.watch([self.path, *self._named])
        callers, self._callers, self._wanted, self._loading = self._callers, [], False, True
        start_thread("config", partial(self._load, lambda: self._reading().result(), running, callers))

    def take_outcome(self) -> Outcome | None:
        """The outcome of a load that has ended. Each is given once."""
        if outcome := self._outcome:
            self._outcome, self._loading = None, False
        return outcome

    def _reading(self, fork: bool = False) -> Child[ConfigFile]:
        """A child reads the file, so that YAML, chardet and the validators take no memory afterwards."""
        return Child(f"reading {self.path}", partial(load_config, self.path), fork=fork)

    def _load(self, read: Read, running: LoadedConfig | None, callers: list[Caller]) -> None:
        heartbeat(MAX_LOAD_S)
        try:
            outcome = Outcome(self._from_disk(read, running), None, callers)
        except Exception as error:
            if not isinstance(error, EdgedError):
                log.exception("loading %s failed", self.path)
            reason = (
                str(error) if isinstance(error, EdgedError) else f"{self.path}: loading failed; see the log"
            )
            outcome = Outcome(None if running else self._last_good(), reason, callers)
        self._outcome = outcome
        self.wake()

    def _from_disk(self, read: Read, running: LoadedConfig | None) -> LoadedConfig:
        file = self._read(read)
        self._named = named_files(file.config)
        self._watcher.watch_too(self._named)
        if running and file.config.state_dir != running.config.state_dir:
            raise file.error([(("state_dir",), "this changes only with a restart: systemctl restart edged")])
        return self._prepare(file, running)

    def _prepare(self, file: ConfigFile, running: LoadedConfig | None = None) -> LoadedConfig:
        with self._workers.expecting(len(file.config.models)):
            return prepare(file, self._workers, running)

    def _read(self, read: Read) -> ConfigFile:
        """Reads the file. A password file or certificate that it is refused for is watched from now on."""
        try:
            return read()
        except ConfigError as error:
            at_fault = {mistake.file for mistake in error.mistakes if mistake.file} - {self.path}
            if at_fault <= set(self._named):
                raise
        self._named += at_fault - set(self._named)
        self._watcher.watch_too(at_fault)
        return self._read(self._reading().result)  # One may have appeared before it was watched.

    def _last_good(self) -> LoadedConfig | None:
        try:
            saved = last_good.load(self.path)
            return self._prepare(saved) if saved else None
        except EdgedError as error:
            log.error("the last good config cannot run either: %s", error)
            return None

"""Saves the running config as the last good one, off the main thread, since an SD card can be slow."""

from concurrent.futures import Executor, Future, wait
from functools import partial

from edged.core.backoff import Backoff
from edged.core.problems import Problems
from edged.core.watchdog import MAX_DISK_STALL_S, run_watched
from edged.daemon.reload import last_good
from edged.daemon.reload.loaded_config import LoadedConfig

FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 3600.0  # Each try on a nearly full card writes most of a model, and wears it.


class LastGoodSaver:
    """Saves a config in the background, and tries again ever more rarely after a failure."""

    def __init__(self, disk: Executor, problems: Problems) -> None:
        self.loaded: LoadedConfig | None = None
        self._disk, self._problems = disk, problems
        self._kept: tuple[LoadedConfig | None, bool] = (None, False)
        self._tried: LoadedConfig | None = None
        self._retry = Backoff(FIRST_RETRY_S, LONGEST_RETRY_S)
        self._saving: Future[None] | None = None

    def keep(self, broker_worked: bool) -> None:
        """Starts a save if there is something new to save. Call it often."""
        if self._saving and not self._saving.done():
            return
        if self.loaded is not self._tried:
            self._tried = self.loaded
            self._retry.reset()
        if self.loaded and (self.loaded, broker_worked) != self._kept and self._retry.is_due:
            save = partial(self._save, self.loaded, broker_worked)
            self._saving = self._disk.submit(run_watched, save, MAX_DISK_STALL_S)

    def finish(self) -> None:
        """Waits a moment for a save that is under way."""
        wait([self._saving] if self._saving else [], 1)

    def _save(self, loaded: LoadedConfig, broker_worked: bool) -> None:
        try:
            last_good.save(loaded, broker_worked)
            self._kept, problem = (loaded, broker_worked), None
        except OSError as error:
            self._retry.fail()
            problem = f"cannot keep a copy of this config in {loaded.config.state_dir}: {error.strerror}"
        self._problems.report("state_dir", problem)

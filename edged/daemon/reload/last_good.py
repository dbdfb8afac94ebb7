"""The last config that worked, with its own copies of models and labels, which people overwrite in place.

In the state folder, last-good/config.json holds the config as it was saved, and names for each model the
folder beside it that holds the copies.
"""

import base64
import hashlib
import json
import shutil
from collections.abc import Collection
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from edged.config.installed import default_state_dir
from edged.config.loader import ConfigFile, named_state_dir, parse_config
from edged.config.model import ModelConfig
from edged.config.schema import Config
from edged.core.backoff import Backoff
from edged.core.child import Child
from edged.core.errors import EdgedError
from edged.core.files import PARTIAL_SUFFIX, write_atomically
from edged.core.payloads import Json
from edged.core.problems import Problems
from edged.core.watchdog import MAX_DISK_STALL_S, run_watched
from edged.daemon.reload.loaded_config import Digests, LoadedConfig
from edged.model.model import model_files

FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 3600.0  # Each try on a nearly full card writes most of a model, and wears it.
FORMAT_VERSION = 1

_UNUSABLE = (OSError, ValueError, KeyError, TypeError, EdgedError)


def save(loaded: LoadedConfig, broker_worked: bool) -> None:
    """Saves a config and copies of its files, unless they are there already. Raises OSError."""
    folder = loaded.config.state_dir / "last-good"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        leftover.unlink()
    kept = {"config.json"}
    for digests in loaded.digests.values():
        kept.add(_name_of(digests))
        _copy(digests, folder / _name_of(digests))
    record = {
        "version": FORMAT_VERSION,
        "path": str(loaded.file.path.absolute()),
        "content": base64.b64encode(loaded.file.content).decode(),
        "models": {name: _name_of(digests) for name, digests in loaded.digests.items()},
        "broker_worked": broker_worked,
    }
    _write(folder / "config.json", json.dumps(record, indent=1).encode())
    for stale in folder.iterdir():
        if stale.name not in kept:
            shutil.rmtree(stale, ignore_errors=True)


def load(config_path: Path) -> ConfigFile | None:
    """The config, with its models pointed at the copies. Raises ChildFailed."""
    named = Child(f"reading {config_path}", partial(named_state_dir, config_path)).result()
    for state_dir in filter(None, [named, default_state_dir()]):
        with suppress(*_UNUSABLE):
            record = _record(state_dir, config_path)
            file = _parsed(base64.b64decode(record["content"]), config_path)
            models = {
                name: _redirected(model, state_dir / "last-good" / record["models"][name])
                for name, model in file.config.models.items()
            }
            return replace(file, config=file.config.model_copy(update={"models": models}))
    return None


def with_working_broker(current: ConfigFile) -> Config | None:
    """The last good config, if its broker was ever reached."""
    with suppress(*_UNUSABLE):
        record = _record(current.config.state_dir, current.path)
        if record["broker_worked"]:
            content = base64.b64decode(record["content"])
            return (current if content == current.content else _parsed(content, current.path)).config
    return None


def _record(state_dir: Path, config_path: Path) -> Json:
    record: Json = json.loads((state_dir / "last-good/config.json").read_bytes())
    if record["version"] != FORMAT_VERSION or record["path"] != str(config_path.absolute()):
        raise ValueError("it is of another version or another config")
    return record


def _parsed(content: bytes, path: Path) -> ConfigFile:
    return Child("reading the last good config", partial(parse_config, content, path)).result()


def _name_of(digests: Digests) -> str:
    listing = [(str(path), content) for path, content in digests.items()]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:16]


def _places(paths: Collection[Path], folder: Path) -> dict[Path, Path]:
    """Where each file's copy goes. Neighbours stay so, for a labels.txt to be found beside its model."""
    parents = list(dict.fromkeys(path.parent for path in paths))
    return {path: folder / str(parents.index(path.parent)) / path.name for path in paths}


def _copy(digests: Digests, folder: Path) -> None:
    for path, copy in _places(digests, folder).items():
        if (expected := digests[path]) and not copy.exists():
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != expected:
                raise OSError(0, f"{path.name} changed after it was loaded")
            copy.parent.mkdir(parents=True, exist_ok=True)
            _write(copy, content)


def _redirected(model: ModelConfig, folder: Path) -> ModelConfig:
    copies = _places(model_files(model), folder)
    update: dict[str, object] = {
        key: copies[path] for key in ("path", "fallback", "labels") if (path := getattr(model, key)) in copies
    }
    if model.decoder_file:
        update["decoder"] = f"{copies[model.decoder_file]}:{model.decoder.rpartition(':')[2]}"
    return model.model_copy(update=update)


def _write(path: Path, content: bytes) -> None:
    if not (path.exists() and path.read_bytes() == content):
        write_atomically(path, content, 0o600)


class LastGoodSaver:
    """Saves the running config off the main thread, and tries again ever more rarely after a failure."""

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
            work = partial(self._save, self.loaded, broker_worked)
            self._saving = self._disk.submit(run_watched, work, MAX_DISK_STALL_S)

    def finish(self) -> None:
        """Waits a moment for a save that is under way."""
        wait([self._saving] if self._saving else [], 1)

    def _save(self, loaded: LoadedConfig, broker_worked: bool) -> None:
        try:
            save(loaded, broker_worked)
            self._kept, problem = (loaded, broker_worked), None
        except OSError as error:
            self._retry.fail()
            problem = f"cannot keep a copy of this config in {loaded.config.state_dir}: {error.strerror}"
        self._problems.report("state_dir", problem)

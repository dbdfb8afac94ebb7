"""The last config that worked, with its own copies of models and labels, which people overwrite in place.

In the state folder, last-good/config.json holds the config as it was saved, and names for each model the
folder beside it that holds the copies.
"""

import base64
import hashlib
import json
import re
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from edged.config.document import parse
from edged.config.loader import MAX_CONFIG_BYTES, ConfigFile, parse_config
from edged.config.model import ModelConfig
from edged.config.schema import default_state_dir
from edged.config.syntax import Mistake
from edged.core.errors import EdgedError
from edged.core.files import PARTIAL_SUFFIX, write_atomically
from edged.core.text import plain_line_ends, read_verbatim
from edged.daemon.reload.loaded_config import Digests, LoadedConfig
from edged.model.model import model_files

FORMAT_VERSION = 1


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


def load(config_path: Path, state_dir: Path | None = None) -> tuple[ConfigFile, bool] | None:
    """The config with its models pointed at the copies, and whether its broker was ever reached."""
    for folder in [state_dir] if state_dir else _likely_state_dirs(config_path):
        try:
            record = json.loads((folder / "last-good/config.json").read_bytes())
            if record["version"] != FORMAT_VERSION or record["path"] != str(config_path.absolute()):
                continue
            file = parse_config(base64.b64decode(record["content"]), config_path)
            models = {
                name: _redirected(model, folder / "last-good" / record["models"][name])
                for name, model in file.config.models.items()
            }
            config = file.config.model_copy(update={"models": models})
            return replace(file, config=config), bool(record["broker_worked"])
        except (OSError, ValueError, KeyError, TypeError, EdgedError):
            continue
    return None


def _likely_state_dirs(config_path: Path) -> list[Path]:
    """Where the state may be. The config is broken, so its `state_dir` line is parsed alone."""
    try:
        text = plain_line_ends(read_verbatim(config_path, MAX_CONFIG_BYTES))
        line = re.search(r"(?im)^state_dir\s*:.*", text)
        named = next(iter(parse(line[0]).data.values())) if line else None
        folders = [config_path.absolute().parent / Path(named).expanduser()] if named else []
    except (EdgedError, Mistake, AttributeError, TypeError, RuntimeError):
        folders = []
    return [*folders, default_state_dir()]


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

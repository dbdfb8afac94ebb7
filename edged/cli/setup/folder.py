"""The config and its models on disk, where the service can read them and others cannot read secrets."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from edged.cli.printing import progress
from edged.config.document import parse
from edged.config.loader import MAX_CONFIG_BYTES, state_dir_of
from edged.config.syntax import Mistake
from edged.config.values import fit_name
from edged.core.errors import EdgedError, InputError
from edged.core.files import write_atomically
from edged.core.geometry import Size
from edged.core.text import read_bytes, read_text
from edged.decoders.labels.files import MAX_LABEL_FILE_BYTES
from edged.decoders.labels.sources import labels_beside
from edged.doctor.account import Account
from edged.model import catalog
from edged.tflite.model_file import read_model_bytes

# What config/edged.yaml says, which is not installed with the package.
_EXAMPLE = {
    "mqtt": {"host": "localhost"},
    "models": {"detector": {"path": "models/detector.tflite"}},
    "cameras": {"door": {"source": "rtsp://camera.local/stream", "fps": "5", "threshold": "0.5"}},
}


class ConfigFolder:
    """The folder of the config file, with the models beside it."""

    def __init__(self, config_path: Path, account: Account | None) -> None:
        self.path = config_path.absolute().parent
        self.models = self.path / "models"
        self.state_dir = state_dir_of(config_path)
        self._config = Path(os.path.realpath(config_path))  # A link stays a link.
        self._account = account

    def check_writable(self) -> None:
        """Fails if the config cannot be written. It is called first, so that no answer is wasted."""
        with _writing(self._config):
            if self._config.exists() and not self._config.is_file():
                raise EdgedError(f"{self._config} is not a file; name the config with -c, as in edged.yaml")
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._config.parent).close()

    def holds_own_config(self) -> bool:
        """Whether there is a config that somebody wrote, unlike the installer's example."""
        try:
            return self._config.exists() and parse(read_text(self._config, MAX_CONFIG_BYTES)).data != _EXAMPLE
        except (InputError, Mistake):
            return True

    def pull_model(self, name: str, size: Size | None) -> Path:
        """Downloads a catalog model, and gives its path."""
        with _writing(self.models), progress("bytes") as show:
            return catalog.pull(name, self.models, on_progress=show, size=size).model

    def copy_model(self, source: Path) -> Path:
        """Copies a model into a folder named for its content, so that no older config loses its own."""
        if source.is_relative_to(self.path) and ".." not in source.parts:
            return source
        files = {source.name: read_model_bytes(source)}
        if labels := labels_beside(source):
            files[labels.name] = read_bytes(labels, MAX_LABEL_FILE_BYTES)
        digest = hashlib.sha256(b"".join(files.values())).hexdigest()
        folder = self.models / f"{fit_name(source.stem)}-{digest[:8]}"
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for name, data in files.items():
                write_atomically(folder / name, data, 0o644)
        return folder / source.name

    def save(self, text: str) -> Path | None:
        """Writes the config, and gives the backup of the file that was there."""
        backup = None
        with _writing(self._config):
            if self._config.exists():
                names = (Path(f"{self._config}.bak{number if number > 1 else ''}") for number in count(1))
                backup = next(name for name in names if not os.path.lexists(name))
                write_atomically(backup, self._config.read_bytes(), 0o600)
            if self._account:
                write_atomically(self._config, text.encode(), 0o640, self._account.gid)
            else:
                write_atomically(self._config, text.encode(), 0o600)
        return backup


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    mask = os.umask(0o022)  # Under a stricter one, the service could not enter new folders.
    try:
        yield
    except OSError as error:
        advice = "run this with sudo, or " if isinstance(error, PermissionError) else ""
        raise EdgedError(
            f"cannot write {path}: {error.strerror}; {advice}name another place with -c"
        ) from None
    finally:
        os.umask(mask)

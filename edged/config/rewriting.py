"""Makes changes in the config file, for `edged set` and for the page's Save."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edged.config.editing import Key, edit
from edged.config.loader import MAX_CONFIG_BYTES
from edged.config.syntax import Mistake
from edged.core.errors import ConfigError, EdgedError
from edged.core.files import rewrite
from edged.core.text import decode_text, encode_like, read_bytes

Change = tuple[Key, Any]


@contextmanager
def locked(path: Path) -> Iterator[bytes]:
    """Gives the file's bytes to one writer after the other, so that no change is lost."""
    while True:
        read_bytes(path, MAX_CONFIG_BYTES)  # For its message, if there is no such file.
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # Otherwise it was replaced meanwhile.
                yield read_bytes(path, MAX_CONFIG_BYTES)
                return


def applied(changes: Sequence[Change], content: bytes, path: Path) -> tuple[bytes, list[Key]]:
    """The file's new bytes, and the other keys that change with them, since they share an anchor."""
    text = before = decode_text(content, str(path))
    shared = []
    for key, value in changes:
        try:
            edited = edit(text, key, value)
        except Mistake as mistake:
            raise ConfigError(f"{path}:{mistake.line}: {mistake.message}") from None
        text = edited.text
        shared += edited.also_changed
    new = content if text == before else encode_like(text, content, str(path))
    if len(new) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} would be larger than the limit of {MAX_CONFIG_BYTES // 1024} KiB")
    return new, shared


def write(path: Path, old: bytes, new: bytes) -> None:
    """Writes the new bytes, unless an editor, which takes no lock, has replaced the old ones."""
    if read_bytes(path, MAX_CONFIG_BYTES) != old:
        raise EdgedError(f"{path} was saved by someone else meanwhile", fix="try again", file=path)
    try:
        if new != old:
            rewrite(path, new)
    except OSError as error:
        fix = "use sudo" if isinstance(error, PermissionError) else None
        raise EdgedError(f"cannot write {path}: {error.strerror}", fix=fix, file=path) from None

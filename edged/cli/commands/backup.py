"""`edged backup`: writes the config, its files and the state folder into one tar file."""

import io
import os
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import click
from pydantic import BaseModel

from edged.cli import archive
from edged.cli.options import config_option
from edged.config.hook import HookFunction
from edged.config.loader import ConfigFile, load_config
from edged.config.model import ModelConfig
from edged.core.errors import EdgedError
from edged.core.files import PARTIAL_SUFFIX, private_opener, sync_folder
from edged.daemon.control import ask
from edged.events.database import FILE_NAME, Database
from edged.events.salvage import has_broken_log
from edged.model.model import model_files
from edged.outputs.web.credentials import SIGN_INS_FILE

_LEFT_OUT = (PARTIAL_SUFFIX, ".sqlite3-wal", ".sqlite3-shm", ".sqlite3-journal", "lost+found", SIGN_INS_FILE)


@click.command("backup")
@config_option
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
def command(config_path: Path, file: Path) -> None:
    """Save the config, its files and the state in a tar file."""
    config = load_config(config_path)
    try:
        if file.exists() and not (file.is_file() and (not file.stat().st_size or tarfile.is_tarfile(file))):
            raise EdgedError(f"{file} is there already, and is no backup", fix="give another name")
        # Beside the target, since /tmp may be a small RAM disk.
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=file.parent) as scratch:
            _write(config, Path(scratch), file).replace(file)
        sync_folder(file.parent)  # The stick may be pulled out next.
    except OSError as error:
        fix = "use sudo" if isinstance(error, PermissionError) else "check the folder and its free space"
        raise EdgedError(f"cannot back up to {file}: {error}", fix=fix) from None
    click.echo(f"wrote {file}, {file.stat().st_size / 1e6:.1f} MB; it holds your passwords, so keep it safe")


def _write(config: ConfigFile, scratch: Path, target: Path) -> Path:
    folder, state_dir = Path(os.path.abspath(config.path)).parent, config.config.state_dir  # noqa: PTH100
    is_named = "state_dir" in config.config.model_fields_set
    names = {}
    for path in (folder / "environment", *_named_files(dict(config.config, state_dir=None))):
        whole = Path(os.path.normpath(path))
        inside = whole.is_relative_to(folder)
        if path.is_file():
            names[path] = str(whole.relative_to(folder)) if inside else f"{archive.OUTSIDE}{whole}"
        elif path.name not in ("environment", "labels.txt"):
            click.echo(f"{path} is missing, so it is left out", err=True)
    manifest = {
        "state_dir": _as_written(state_dir, folder, config) if is_named else None,
        "files": {_as_written(path, folder, config): name for path, name in names.items()},
    }
    answer = ask(config.path, "history") or {}  # Which has a running daemon commit what it knows.
    if problem := answer.get("problem"):
        click.echo(f"The latest events may be missing: {problem}", err=True)
    state_dir = Path(answer.get("state_dir", config.state_dir))
    if not state_dir.exists():
        click.echo(f"There is no state in {state_dir} yet.", err=True)
    files = chain[tuple[str, IO[bytes]]](
        [(archive.CONFIG, io.BytesIO(config.content))],
        ((f"config/{name}", path.open("rb")) for path, name in names.items()),
        _state_files(state_dir, "state", scratch, target.absolute()),
    )
    with open(scratch / "tar", "wb", opener=private_opener) as output:
        archive.write(output, manifest, files)
        output.flush()
        os.fsync(output.fileno())
    return scratch / "tar"


def _named_files(value: object) -> Iterator[Path]:
    """The files that a part of the config names, and the modules that its Python files may import."""
    if isinstance(value, Path):
        yield value
        yield from sorted(value.parent.glob("*.py")) if value.suffix == ".py" else ()
    elif isinstance(value, HookFunction):
        yield from _named_files(value.file)
    elif isinstance(value, ModelConfig):
        yield from chain.from_iterable(map(_named_files, model_files(value)))
    elif isinstance(value, BaseModel | dict):
        yield from chain.from_iterable(map(_named_files, dict(value).values()))


def _as_written(path: Path, folder: Path, config: ConfigFile) -> str:
    """A path as the config spells it: whole, from the home folder, or from its own folder."""
    spellings = [str(path), str(path).replace(f"{Path.home()}/", "~/", 1)]
    relative = str(path.relative_to(folder)) if path.is_relative_to(folder) else str(path)
    return next((each for each in spellings if os.fsencode(each) in config.content), relative)


def _state_files(path: Path, name: str, scratch: Path, target: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if path == target or path.name.endswith(_LEFT_OUT) or path.name.startswith(archive.SET_ASIDE):
        return
    with suppress(FileNotFoundError):  # The daemon deletes old files meanwhile.
        if path.is_symlink() and name != "state":
            click.echo(f"{path} is a link, so it is left out", err=True)
        elif path.is_dir():
            for child in sorted(os.listdir(path)):  # noqa: PTH208 (names take less memory than paths)
                yield from _state_files(path / child, f"{name}/{child}", scratch, target)
        elif path.is_file():
            copy = _snapshot(path, scratch) if path.suffix == ".sqlite3" else path
            yield name, (copy or path).open("rb")
            if not copy:
                click.echo(f"{path} is damaged, so it is copied as it is", err=True)
                yield f"{name}-wal", path.with_name(f"{path.name}-wal").open("rb")


def _snapshot(database: Path, scratch: Path) -> Path | None:
    """A copy of a database at one moment, with what its write-ahead log holds. None if either is damaged."""
    if database.name == FILE_NAME and has_broken_log(database):  # SQLite would cut it short in silence.
        return None
    (copy := scratch / "database").unlink(missing_ok=True)
    try:
        with (
            closing(Database.open_to_read(database)) as source,
            closing(sqlite3.connect(copy)) as destination,
        ):
            # A read takes the lock first and gives up in time, where `backup` would wait for ever.
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            source.backup(destination)
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            fix = "check the free space; if it is locked, stop edged and try again"
            raise EdgedError(f"cannot copy {database}: {error}", fix=fix) from None
        return None
    return copy

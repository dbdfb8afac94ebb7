"""`edged restore`: puts a backup in place, and sets aside what was there."""

import fcntl
import filecmp
import os
import re
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from edged.cli import archive
from edged.cli.options import config_option
from edged.config.installed import default_state_dir
from edged.core.errors import EdgedError
from edged.core.files import PARTIAL_SUFFIX, make_private
from edged.doctor.account import find_account

_STATE = re.compile(r"\.sqlite3|^last-good$|\.partial$")  # What shows that a folder is edged's.


@click.command("restore")
@config_option
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
def command(config_path: Path, file: Path) -> None:
    """Put a backup in place, and set aside what was there."""
    try:
        with ExitStack() as stack:
            stack.callback(os.umask, os.umask(0o022))  # The service must be able to enter new folders.
            _restore(file.resolve(), config_path.absolute(), stack)
    except OSError as error:
        fix = "use sudo" if isinstance(error, PermissionError) else "check the folder and its free space"
        raise EdgedError(f"cannot restore {file}: {error}", fix=fix) from None


def _restore(file: Path, config_path: Path, stack: ExitStack) -> None:
    manifest = archive.read(file, lambda _, data: all(iter(lambda: data.read(2**20), b"")))
    if config_path.is_dir():
        raise EdgedError(f"{config_path} is a folder", fix="name the config with -c, as in edged.yaml")
    folder, account = config_path.parent, find_account(config_path, None)
    state_dir = folder / Path(manifest["state_dir"] or default_state_dir(config_path)).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    own = [entry for entry in _hold(state_dir, stack) if not _holds(entry, config_path, file)]
    is_state = not manifest["state_dir"] or any(_STATE.search(entry.name) for entry in own)
    if own and not is_state:
        raise EdgedError(f"the backup's state folder, {state_dir}, holds other files", fix="move them away")
    user = (account.uid, account.gid) if account else (folder.stat().st_uid, folder.stat().st_gid)
    staging = {
        name: Path(stack.enter_context(tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=place)))
        for name, place in (("config", folder), ("state", state_dir))
    }

    def unpack(member: tarfile.TarInfo, data: Any) -> None:
        part, name = member.name.split("/", 1) if "/" in member.name else ("config", config_path.name)
        (path := staging[part] / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as output:
            shutil.copyfileobj(data, output)
        is_shared = account and part == "config" and name != "environment"  # Root's, for the service to read.
        path.chmod(member.mode & 0o755 | (0o640 if is_shared else 0o600))
        os.utime(path, (member.mtime, member.mtime))
        if os.geteuid() == 0:
            os.chown(path, 0 if account and part == "config" else user[0], user[1])
            for parent in (state_dir, *path.parents[: name.count("/")]) if part == "state" else ():
                os.chown(parent, *user)

    archive.read(file, unpack)
    _repoint(staging["config"] / config_path.name, manifest["files"], folder)
    os.sync()  # Before anything is replaced, in case the power fails.
    for entry in (entries := list(staging["state"].iterdir())):
        make_private(entry)
    _swap(staging["state"], entries, state_dir, {*own, *(state_dir / entry.name for entry in entries)})
    files = [path for path in staging["config"].rglob("*") if path.is_file()]
    _swap(staging["config"], files, folder, [folder / path.relative_to(staging["config"]) for path in files])
    os.sync()
    click.echo(f"restored {config_path} and {state_dir}; check it with `edged check`, and start edged")


def _hold(state_dir: Path, stack: ExitStack) -> list[Path]:
    """Takes the daemon's lock on the state folder, and lists the state in it."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    stack.callback(os.close, lock := os.open(state_dir, os.O_RDONLY))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        fix = "stop it first: sudo systemctl stop edged, or Ctrl-C where `edged run` runs"
        raise EdgedError(f"a running edged uses {state_dir}", fix=fix) from None
    return [
        path for path in state_dir.iterdir() if not path.name.startswith((archive.SET_ASIDE, "lost+found"))
    ]


def _holds(entry: Path, *files: Path) -> bool:
    return any(file.resolve().is_relative_to(entry.resolve()) for file in files)


def _repoint(config: Path, files: Mapping[str, str], folder: Path) -> None:
    """Has the config name the restored files, but for those outside its folder that are still the same."""
    content = config.read_bytes()
    for written, name in files.items():
        old, is_outside = folder / Path(written).expanduser(), name.startswith(f"{archive.OUTSIDE}/")
        is_same = is_outside and old.is_file() and filecmp.cmp(old, config.parent / name, shallow=False)
        if is_same or old == folder / name:
            continue
        pieces = re.split(rb"(?<![\w./~-])%b(?![\w./-])" % re.escape(os.fsencode(written)), content)
        if len(pieces) > 1:
            content = os.fsencode(name).join(pieces)
            click.echo(f"the config now names {name} in place of {written}")
        elif old.suffix != ".py" and old.name != "labels.txt":  # Those are found beside a file that is named.
            click.echo(f"{old} is now {folder / name}; change the config to name that", err=True)
    config.write_bytes(content)


def _swap(staging: Path, new: list[Path], place: Path, old: Iterable[Path]) -> None:
    """Moves what there is of `old` into a folder of its own, and then `new` from `staging` into its place."""
    if old := [path for path in old if os.path.lexists(path)]:
        aside = Path(tempfile.mkdtemp(prefix=archive.SET_ASIDE + time.strftime("%Y%m%d-%H%M%S-"), dir=place))
        click.echo(f"what was in {place} is set aside in {aside}")
        _move(old, place, aside)
    _move(new, staging, place)


def _move(paths: list[Path], source: Path, destination: Path) -> None:
    for path in paths:
        (target := destination / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)

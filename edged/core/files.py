"""Writing files whole or not at all, keeping them private, and noticing that one was written."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_SUFFIX = ".partial"  # Of what a process that is killed in mid-write leaves behind.
_ACCESS_LIST = "system.posix_acl_access"
_IRREPLACEABLE = (errno.EBUSY, errno.EROFS, errno.EACCES, errno.EPERM, errno.EINVAL)

Stamp = tuple[int, ...] | None


def write_atomically(target: Path, data: bytes, mode: int, group: int | None = None) -> None:
    """Writes a file with this mode and group, in place of any that is there."""
    with _replacement(target, data) as descriptor:
        if group is not None:
            os.fchown(descriptor, -1, group)
        with suppress(PermissionError):  # FAT has no modes.
            os.fchmod(descriptor, mode)


def rewrite(path: Path, data: bytes) -> None:
    """Gives a file new contents. Its owner, mode and access list stay, and so do symbolic links to it.

    It is written in place if no other file may take its place: one that is mounted by itself, one in a folder
    that is closed to this user, and one that belongs to another.
    """
    target = path.resolve()
    with target.open("r+b") as file:
        status = os.fstat(file.fileno())
        try:
            with _replacement(target, data) as descriptor:
                os.fchown(descriptor, status.st_uid, status.st_gid)
                with suppress(PermissionError):
                    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
                with suppress(OSError):  # Most files have no such list.
                    os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
        except OSError as error:
            if error.errno not in _IRREPLACEABLE:
                raise
            os.posix_fallocate(file.fileno(), 0, len(data) or 1)  # A full disk must not cut it short.
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())


def private_opener(path: str, flags: int) -> int:
    """An `opener` with which a new file is its owner's alone, whatever the umask."""
    return os.open(path, flags, 0o600)


def make_private_folder(folder: Path) -> None:
    """Makes a folder and its missing parents, each for its owner alone. Those that exist stay as they are."""
    for each in reversed([folder, *folder.parents]):
        if not each.is_dir():
            each.mkdir(0o700, exist_ok=True)


def make_private(path: Path) -> None:
    """Takes all access from others. A folder is closed last, so one that is closed needs no walk."""
    with suppress(OSError):
        if (mode := path.lstat().st_mode) & 0o077 and not stat.S_ISLNK(mode):
            for child in path.iterdir() if stat.S_ISDIR(mode) else ():
                make_private(child)
            path.chmod(mode & 0o700)


def stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    """For each file, figures that change whenever it is written or replaced."""
    found: dict[Path, Stamp] = dict.fromkeys(paths)
    for path in found:
        with suppress(OSError):
            status = path.stat()
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def sync_folder(folder: Path) -> None:
    """Waits until the names in a folder are on the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _replacement(target: Path, data: bytes) -> Iterator[int]:
    """Yields a temporary file to set permissions on, then writes the data and renames it to the target."""
    descriptor, partial = tempfile.mkstemp(PARTIAL_SUFFIX, f".{target.name}.", target.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield descriptor
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(target)
    finally:
        Path(partial).unlink(missing_ok=True)
    sync_folder(target.parent)

"""A small disk that only this process and its children can see."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.support import needs

SIZE = "192m"  # With under 128 MB free, `health` tells for a day of pictures that were deleted early.
_OUTER = "EDGED_SOAK_OUTER_MOUNTS"


def unshare_command() -> list[str]:
    return [needs.program("unshare", "util-linux"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]


def enter_private_mounts() -> None:
    """Starts this program again with a mount namespace of its own, unless that has been done."""
    mounts = str(Path("/proc/self/ns/mnt").readlink())
    if os.environ.get(_OUTER, mounts) == mounts:
        command = [*unshare_command(), sys.executable, *sys.orig_argv[1:]]
        os.execve(command[0], command, os.environ | {_OUTER: mounts, "LOGNAME": "root"})
    _mount(Path("/dev/shm"))  # libfaketime leaves files there whenever a process is killed.


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._filler = path / "filler"
        self._freed = threading.Event()
        self.is_read_only = False
        path.mkdir()
        _mount(path)

    @property
    def is_full(self) -> bool:
        return self._filler.exists()

    def fill(self) -> None:
        """Keeps it full until `free`, as edged would otherwise make room by deleting its clips."""
        self._freed.clear()
        self._take_free_space()
        self._filling = threading.Thread(target=self._keep_full, daemon=True)
        self._filling.start()

    def free(self) -> None:
        self._freed.set()
        self._filling.join()
        self._filler.unlink()

    def protect(self) -> None:
        """Makes it read-only. Files that are open need read_only.c for that."""
        subprocess.run(["mount", "--bind", "-o", "ro", self.path, self.path], check=True)
        self.is_read_only = True

    def unprotect(self) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.is_read_only = False

    def close(self) -> None:
        if self.is_read_only:
            self.unprotect()
        if self.is_full:
            self.free()
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def _keep_full(self) -> None:
        while not self._freed.wait(0.05):
            self._take_free_space()

    def _take_free_space(self) -> None:
        with self._filler.open("ab", buffering=0) as filler, suppress(OSError):
            while filler.write(bytes(2**16)):
                pass


def read_only_shim(folder: Path) -> Path:
    """The library to preload, with the disk's path in SOAK_DISK."""
    library, source = folder / "read_only.so", Path(__file__).with_name("read_only.c")
    subprocess.run([needs.program("gcc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


def _mount(path: Path) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "soak", path], check=True)

"""A throwaway copy of a Debian root, booted under a real systemd in namespaces and a cgroup of its own."""

import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import needs
from tests.support.waiting import wait_for

LIFETIME_S = 1500
_SOCKET = "srv/shell.socket"
_UNITS = {
    "check.service": "[Unit]\nWants=shell.socket dbus.service\n"
    "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n",
    "shell.socket": f"[Socket]\nListenStream=/{_SOCKET}\nSocketMode=0600\nAccept=yes\n",
    "shell@.service": "[Service]\nExecStart=-/bin/bash\nStandardInput=socket\nEnvironment=LANG=C.UTF-8\n",
}
_ENTER = """echo $$ > "$1/cgroup.procs" && shift && exec "$@" """
_BOOT = """
mount -t tmpfs tmpfs /run && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
exec systemd-nspawn -D "$1" --register=no --keep-unit --private-network -U --link-journal=no \
    --resolv-conf=off --console=pipe -b -- --unit=check.service
"""
_NAMESPACES = ["--mount", "--cgroup", "--pid", "--net", "--ipc", "--uts"]


def provided(name):
    folder = needs.TOOLS / name
    if not folder.is_dir() or folder.with_suffix(".unfinished").exists():
        pytest.skip(f"needs {folder}: run .ci/install")
    return folder


def copy_checkout(folder):
    """What a clone would hold, with the changes that are not committed yet."""
    for name in ("edged", "systemd", "config", "scripts"):
        shutil.copytree(needs.ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(needs.ROOT / name, folder)
    return folder


class Board:
    def __init__(self, root):
        self.root = root

    def attempt(self, script):
        """The exit status and all the output of a script that root runs on the board."""
        with socket.socket(socket.AF_UNIX) as shell:
            shell.connect(str(self.root / _SOCKET))
            shell.sendall(
                f"bash -ec {shlex.quote(script)} </dev/null 2>&1; echo -n $'\\n'$?; exit\n".encode()
            )
            answer = b"".join(iter(lambda: shell.recv(65536), b""))
        output, _, status = answer.decode(errors="replace").rpartition("\n")
        return int(status), output.strip()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script} gave {status}:\n{output}"
        return output

    def fail(self, script):
        status, output = self.attempt(script)
        assert status != 0, f"{script} succeeded:\n{output}"
        return output

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} > {path}")


@contextmanager
def booted(files):
    """`files` is a folder that the board gets as /srv/files."""
    needs.root()
    needs.program("systemd-nspawn", "systemd-container")
    debian = provided("debian")
    with ExitStack() as stack:
        # Not pytest's folder, whose path can be too long for a socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edged-", dir="/var/tmp")))
        root, console = folder / "root", folder / "console"
        subprocess.run(["cp", "--archive", debian, root], check=True)
        shutil.copytree(files, root / "srv/files")
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        for name, text in _UNITS.items():
            (root / "etc/systemd/system" / name).write_text(text)
        machine = stack.enter_context(_machine(root, console))
        wait_for(lambda: _listens(root / _SOCKET) or machine.poll() is not None, console.read_text)
        assert machine.poll() is None, console.read_text()
        yield Board(root)


def _listens(path):
    with socket.socket(socket.AF_UNIX) as shell:
        return shell.connect_ex(str(path)) == 0


@contextmanager
def _machine(root, console):
    mounts = [mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"]
    if not mounts:
        pytest.skip("needs a cgroup2 file system")
    cgroup = Path(tempfile.mkdtemp(prefix="edged-test-", dir=mounts[0]))
    cgroup.chmod(0o755)
    command = ["sh", "-c", _ENTER, "enter", cgroup, "timeout", "-s", "KILL", str(LIFETIME_S)]
    command += ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
    command += ["sh", "-c", _BOOT, "boot", root]
    with console.open("wb") as log:
        machine = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={"PATH": os.environ["PATH"]}
        )
    try:
        yield machine
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        machine.wait()
        wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the board to be gone")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()

"""A small installation that works, for tests of `edged doctor` and `edged init` to break."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from scripts.conveyor.scene import LABELS, MODEL
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.rtsp import RtspServer
from tests.support.waiting import wait_for

PASSWORD = "hunter2@#!"


def login_broker(folder, password=PASSWORD):
    folder.mkdir(parents=True, exist_ok=True)
    command = [needs.program("mosquitto_passwd", "mosquitto"), "-b", "-c", folder / "users", "edge", password]
    subprocess.run(command, check=True, capture_output=True)
    return Mosquitto(folder, f"password_file {folder / 'users'}")


@contextmanager
def login_camera(folder, video):
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
    ]
    with RtspServer(folder, authInternalUsers=users) as server:
        server.publish(video)
        wait_for(lambda: "is publishing" in server.log, lambda: server.log)
        yield server


def copy_model(folder):
    (folder / "labels.txt").write_text("\n".join(LABELS))
    return Path(shutil.copy(MODEL, folder / "parts.tflite"))


@contextmanager
def public_folder():
    """One that the user `nobody` can enter, unlike pytest's."""
    needs.root()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        yield folder


def edged_for_nobody(folder, *arguments, **options):
    """Runs a copy of edged with a Python that `nobody` can run too, as an installation has."""
    python = shutil.which("python{}.{}".format(*sys.version_info), path="/usr/bin:/usr/local/bin")
    packages = sysconfig.get_path("purelib")
    if not python or subprocess.run(["test", "-r", packages], user="nobody", group=65534).returncode:
        pytest.skip("needs this version of Python in /usr/bin, and packages that every user can read")
    if not (folder / "code").exists():
        shutil.copytree(needs.ROOT / "edged", folder / "code/edged")
        with (folder / "environment").open("a") as file:
            file.write(f"PYTHONPATH={packages}\n")
    return subprocess.run(
        [python, "-m", "edged", *map(str, arguments), "--user", "nobody"],
        env=os.environ | {"PYTHONPATH": f"{folder / 'code'}:{packages}"},
        cwd=folder,
        capture_output=True,
        text=True,
        **options,
    )

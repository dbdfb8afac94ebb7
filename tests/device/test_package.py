"""The package as pip installs it, far from the checkout."""

import configparser
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.conveyor.scene import LABELS
from tests.device.board import copy_checkout
from tests.device.wheels import built_wheel, pip, run
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config


def git_url(source):
    git = [needs.program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Test")
    return f"git+{source.as_uri()}"


def files_in(package):
    files = (path.relative_to(package) for path in package.rglob("*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("origin", [built_wheel, git_url])
@pytest.mark.slow
def test_installed_package_runs_the_main_job(origin, tmp_path, monkeypatch, broker, clip):
    source, venv = copy_checkout(tmp_path / "source"), tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip("install", "--no-compile", origin(source), python=venv / "bin/python")
    [package] = venv.glob("lib/*/site-packages/edged")
    assert files_in(package) == files_in(source / "edged")
    shutil.rmtree(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    subscriber = broker.subscribe()
    daemon = Daemon(tmp_path / "run", conveyor_config(broker, clip.path))
    daemon.command = [venv / "bin/edged", "run", "-c", daemon.path]
    with daemon:
        assert subscriber.wait("belt/event", lambda event: event["type"] == "crossed")["label"] in LABELS
        subscriber.clear()
        assert daemon.stop() == 0
    subscriber.wait("box/status", lambda status: status == "offline")
    shutil.rmtree(venv)  # Half a gigabyte, which pytest would keep.


@pytest.mark.slow
def test_piwheels_flatbuffers_of_2018_is_not_taken_for_the_newest(tmp_path):
    root, old = Path(__file__).parents[2], "flatbuffers-20181003210633"
    with zipfile.ZipFile(tmp_path / f"{old}-py2.py3-none-any.whl", "w") as wheel:
        about = "Metadata-Version: 2.1\nName: flatbuffers\nVersion: 20181003210633\n"
        wheel.writestr(f"{old}.dist-info/METADATA", about)
        wheel.writestr(f"{old}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    setup = configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    for_edged = setup["options"]["install_requires"].split()
    for_flex = runpy.run_path(root / "scripts/install")["RUNTIMES"]["flex"][0]
    taken = []
    for number, packages in enumerate((["flatbuffers"], for_edged, for_flex)):
        wanted = [each for each in packages if each.startswith("flatbuffers")]
        pip("download", *wanted, "--find-links", tmp_path, "--dest", tmp_path / str(number))
        taken += [path.name.startswith(old) for path in (tmp_path / str(number)).iterdir()]
    assert taken == [True, False, False]

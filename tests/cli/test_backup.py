"""`edged backup` and `edged restore`."""

import json
import os
import pwd
import random
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from edged.cli import archive
from edged.cli.main import edged
from edged.config import installed
from edged.config.loader import load_config
from edged.doctor import account
from edged.events.reader import Reader
from scripts.conveyor.scene import MODEL
from tests.events.looking import NOON, fill, on_own_disk, remount
from tests.support import process
from tests.support.daemon import Daemon, conveyor_config
from tests.support.history import Board, listed


def run(*arguments):
    result = CliRunner().invoke(edged, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def backup(tmp_path):
    """The backup of a device in old/, whose model is outside that folder."""
    files = {
        "old/edged.yaml": f"state_dir: state\non_event: {tmp_path}/old/hooks.py:handle\n"
        "mqtt: {username: me, password_file: secrets/broker}\nmodels: {m: {path: ../models/m.tflite}}\n",
        "old/hooks.py": "from relay import handle",
        "old/relay.py": "handle = print",
        "old/environment": "A=1",
        "old/secrets/broker": "s3cret",
        "old/unrelated.txt": "",
        "old/state/media/door/käse.jpg": "picture",
        "models/m.tflite": "model",
        "models/labels.txt": "cat",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    os.utime(tmp_path / "old/state/media/door/käse.jpg", (1.8e9, 1.8e9))
    with closing(sqlite3.connect(tmp_path / "old/state/any.sqlite3")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(n); INSERT INTO t VALUES (7);")
        assert run("backup", "-c", tmp_path / "old/edged.yaml", tmp_path / "b.tar")[0] == 0
    return tmp_path / "b.tar"


def test_on_a_new_card_at_another_path_the_config_finds_all_its_files(backup, tmp_path):
    shutil.rmtree(tmp_path / "old")
    shutil.rmtree(tmp_path / "models")
    status, output = run("restore", "-c", path := tmp_path / "new/etc/door.yaml", backup)
    config = load_config(path).config
    assert (status, backup.stat().st_mode & 0o777, output.count("the config now names")) == (0, 0o600, 2)
    assert config.models["m"].path.read_text() == "model"
    assert config.models["m"].path.with_name("labels.txt").read_text() == "cat"
    assert config.mqtt.password.get_secret_value() == "s3cret"
    assert config.on_event.file.with_name("relay.py").exists()
    assert sorted(contents(config.state_dir)) == ["any.sqlite3", "media/door/käse.jpg"]
    assert (config.state_dir / "media/door/käse.jpg").stat().st_mtime == 1.8e9
    with closing(sqlite3.connect(config.state_dir / "any.sqlite3")) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(7,)]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["b.tar", "new"]


def test_what_was_there_is_set_aside_and_not_backed_up_again(backup, tmp_path):
    old, config = tmp_path / "old", (tmp_path / "old/edged.yaml").read_text()
    (old / "edged.yaml").write_text("newer")
    (old / "state/any.sqlite3-wal").write_text("newer log")
    status, output = run("restore", "-c", old / "edged.yaml", backup)
    (beside,), (within,) = old.glob("before-restore-*"), old.glob("state/before-restore-*")
    assert (status, str(beside) in output, str(within) in output) == (0, True, True)
    assert (contents(beside)["edged.yaml"], contents(within)["any.sqlite3-wal"]) == (b"newer", b"newer log")
    assert (old / "edged.yaml").read_text() == config
    assert not (old / "state/any.sqlite3-wal").exists()
    run("backup", "-c", old / "edged.yaml", backup)
    with tarfile.open(backup) as tar:
        assert not any("before-restore" in name for name in tar.getnames())


def test_a_backup_that_is_cut_or_damaged_anywhere_is_refused(backup, tmp_path):
    whole, chance, bad = backup.read_bytes(), random.Random(0), tmp_path / "bad.tar"
    end = len(whole.rstrip(b"\0"))
    for length in range(0, end, 512):
        bad.write_bytes(whole[:length])
        status, output = run("restore", "-c", tmp_path / "new/edged.yaml", bad)
        assert (status, "cut short" in output or length < 1024) == (1, True)
    # In tar, the blank after a header's checksum and the newline after a long name mean nothing.
    places = [place for place in range(end) if whole[place] not in b"\0\n" and place % 512 != 155]
    for place in chance.sample(places, 100):
        bad.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        assert run("restore", "-c", tmp_path / "new/edged.yaml", bad)[0] == 1
    assert not (tmp_path / "new").exists()


def test_foreign_and_newer_files_and_names_that_lead_outside_are_refused(tmp_path):
    with tarfile.open(tmp_path / "other.tar", "w") as tar:
        tar.add(__file__, "notes.txt")
    (tmp_path / "text.tar").write_text("hello")
    with (tmp_path / "newer.tar").open("wb") as file:
        archive.write(file, {"format": 2}, [])
    with (tmp_path / "outside.tar").open("wb") as file:
        archive.write(file, {}, [("state/../../x", (tmp_path / "text.tar").open("rb"))])
    expected = {"other": "not a backup", "text": "not a backup", "newer": "upgrade", "outside": "damaged"}
    for name, words in expected.items():
        status, output = run("restore", "-c", tmp_path / "new/edged.yaml", tmp_path / f"{name}.tar")
        assert (status, words in output) == (1, True)
    assert len(list(tmp_path.iterdir())) == 4


def test_other_peoples_files_are_neither_overwritten_nor_moved(backup, tmp_path):
    (notes := tmp_path / "new/state/notes.txt").parent.mkdir(parents=True)
    notes.write_text("mine")
    assert "holds other files" in run("restore", "-c", tmp_path / "new/edged.yaml", backup)[1]
    assert "is no backup" in run("backup", "-c", tmp_path / "old/edged.yaml", notes)[1]
    assert contents(tmp_path / "new") == {"state/notes.txt": b"mine"}


@pytest.mark.slow
def test_a_locked_database_is_an_error_that_leaves_the_last_backup(backup, tmp_path):
    before = backup.read_bytes()
    with closing(sqlite3.connect(tmp_path / "old/state/any.sqlite3")) as database:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; INSERT INTO t VALUES (8);")
        done = process.edged("backup", "-c", tmp_path / "old/edged.yaml", backup)
    assert (done.returncode, "database is locked" in done.stderr, backup.read_bytes()) == (1, True, before)


def from_a_failing_card(folder, end, fault, elsewhere):
    board, config = Board(folder, NOON), Path(elsewhere) / "edged.yaml"
    sent = board.cross(3)
    getattr(board, end)()
    (folder / "events.sqlite3-shm").unlink(missing_ok=True)
    fill(folder) if fault == "full" else remount(folder, "ro")
    config.write_text(f"state_dir: {folder}\nmodels: {{m: {{path: m.tflite}}}}")
    backup = config.with_name("b.tar")
    assert (done := run("backup", "-c", config, backup))[0] == 0, done
    with tarfile.open(backup) as tar:
        config.with_name("events.sqlite3").write_bytes(tar.extractfile("state/events.sqlite3").read())
    assert listed(Reader(config.parent)) == sent


@pytest.mark.parametrize(("end", "fault"), [("stop", "read-only"), ("kill", "full")])
def test_a_card_that_takes_no_more_writes_can_be_backed_up(tmp_path, end, fault):
    (card := tmp_path / "card").mkdir()
    on_own_disk(from_a_failing_card, card, "2m", end, fault, tmp_path)


@pytest.mark.parametrize(("name", "offset"), [("events.sqlite3", 0), ("events.sqlite3-wal", 17)])
def test_the_backup_of_a_damaged_log_has_the_events_of_its_write_ahead_log(tmp_path, name, offset):
    board, config = Board(tmp_path / "old/state", NOON), tmp_path / "old/edged.yaml"
    sent = [event for _ in range(5) for event in board.cross(3)]
    board.kill()
    with (tmp_path / "old/state" / name).open("r+b") as file:
        file.seek(offset)
        file.write(b"spoilt")
    config.write_text("state_dir: state\nmodels: {m: {path: m.tflite}}")
    assert run("backup", "-c", config, tmp_path / "b.tar")[0] == 0
    assert run("restore", "-c", tmp_path / "new/edged.yaml", tmp_path / "b.tar")[0] == 0
    assert listed(Reader(tmp_path / "new/state")) == sent


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_the_service_owns_its_state_and_can_read_its_config(backup, tmp_path, monkeypatch):
    monkeypatch.setattr(account, "SERVICE_USER", "nobody")
    monkeypatch.setattr(installed, "SERVICE_USER", "nobody")
    monkeypatch.setattr(installed, "SERVICE_CONFIG", path := tmp_path / "etc/edged.yaml")
    monkeypatch.setattr(installed, "SERVICE_STATE", state := tmp_path / "var/edged")
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "old/state"))
    (old := tmp_path / "old/edged.yaml").write_text(old.read_text().replace("state_dir: state", ""))
    old.chmod(0o600)
    (tmp_path / "old/environment").chmod(0o600)
    assert run("backup", "-c", old, backup)[0] == 0
    monkeypatch.delenv("STATE_DIRECTORY")
    assert run("restore", "-c", path, backup)[0] == 0
    user = pwd.getpwnam("nobody")
    assert [each.stat().st_uid for each in (state, *state.rglob("*"))] == [user.pw_uid] * 5
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (0, user.pw_gid, 0o640)
    assert path.with_name("environment").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_running_daemons_backup_has_all_its_events_and_runs_elsewhere(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path, save={"pictures": True}), broker.subscribe()
    config["state_dir"], config["models"]["parts"]["path"] = "state", "parts.tflite"
    daemon, file, new = Daemon(tmp_path / "old", config), tmp_path / "b.tar", tmp_path / "new"
    shutil.copy(MODEL, tmp_path / "old/parts.tflite")
    with daemon:
        left = heard.wait("belt/event", lambda event: event["type"] == "left")
        before = {event["id"] for event in heard.values("belt/event")}
        assert process.edged("backup", "-c", daemon.path, file).returncode == 0
        refusal = process.edged("restore", "-c", daemon.path, file)
    assert (refusal.returncode, "systemctl stop edged" in refusal.stderr) == (1, True)
    shutil.rmtree(tmp_path / "old")
    restored = Daemon(new, "")
    assert process.edged("restore", "-c", restored.path, file).returncode == 0
    assert (new / "state/media" / left["picture"]).exists()
    with restored:
        restored.health(lambda health: health["state"] == "ok")
        lines = process.edged("events", "-c", restored.path, "--json").stdout.splitlines()
    assert before <= {json.loads(line)["id"] for line in lines}

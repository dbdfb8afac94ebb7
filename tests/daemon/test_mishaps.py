"""The daemon among late files, hanging decoders, other users' processes and broken standard streams."""

import fcntl
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import yaml

from edged.cli import logs
from edged.config.loader import load_config
from edged.core.errors import ConfigError
from edged.core.frame import Picture
from edged.daemon import control
from edged.daemon.reload.loaded_config import prepare
from edged.daemon.reload.reloader import Reloader
from edged.decoders import custom
from edged.runtime.workers import Workers
from scripts.conveyor.scene import MODEL
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import edged
from tests.support.waiting import wait_for

NOBODY = 65534
DECODER = (
    "import time\n{top}\nclass Mine:\n  task = 'detect'\n  def decode(self, _):\n    {body}\n    return []\n"
)


@pytest.fixture
def workers():
    with Workers() as workers:
        yield workers


def write(folder, mqtt=None, **model):
    config = {"state_dir": "state", "mqtt": mqtt, "models": {"parts": {"path": str(MODEL), **model}}}
    (folder / "edged.yaml").write_text(yaml.safe_dump(config))
    return folder / "edged.yaml"


def next_outcome(reloader):
    return wait_for(lambda: reloader.advance(None) or reloader.take_outcome())


@pytest.mark.parametrize("mqtt", [{"username": "me", "password_file": "late"}, {"tls": {"ca": "late"}}])
def test_a_config_is_applied_when_the_file_that_it_lacked_appears(tmp_path, workers, mqtt):
    reloader = Reloader(write(tmp_path, mqtt), workers)
    assert "cannot read" in next_outcome(reloader).error
    (tmp_path / "late").write_text("secret")
    assert next_outcome(reloader).error is None


def test_a_config_is_applied_when_its_hook_appears(tmp_path, workers):
    with (path := write(tmp_path)).open("a") as config:
        config.write("on_event: late.py:handle\n")
    reloader = Reloader(path, workers)
    assert "cannot read" in next_outcome(reloader).error
    (tmp_path / "late.py").write_text("def handle(event): pass")
    assert next_outcome(reloader).error is None


@pytest.mark.parametrize("key", ["path", "fallback", "labels", "decoder"])
def test_the_key_of_the_broken_file_is_blamed_whatever_the_files_are_called(tmp_path, workers, key):
    files = {"path": "edgetpu_ssd.py", "fallback": "ssd.py", "labels": "sd.py", "decoder": "d.py"}
    for name in ("path", "fallback"):
        shutil.copy(MODEL, tmp_path / files[name])
    (tmp_path / "sd.py").write_text("a\nb\nc\n")
    (tmp_path / "d.py").write_text(DECODER.format(top="", body="pass"))
    (tmp_path / files[key]).write_bytes(bytes(100))
    with pytest.raises(ConfigError, match=f"models.parts.{key}: ") as caught:
        prepare(load_config(write(tmp_path, **files | {"decoder": "d.py:Mine"})), workers)
    assert caught.value.key == ("models", "parts", key)


@pytest.mark.slow
@pytest.mark.parametrize("hang", ["while True: pass", "time.sleep(600)"])
@pytest.mark.parametrize(("place", "limit"), [("top", "MAX_IMPORT_S"), ("body", "MAX_DECODE_S")])
def test_a_decoder_that_hangs_is_refused_and_mending_it_recovers(
    tmp_path, workers, monkeypatch, hang, place, limit
):
    sound = {"top": "", "body": "pass"}
    (tmp_path / "mine.py").write_text(DECODER.format(**sound | {place: hang}))
    with monkeypatch.context() as hurried:
        hurried.setattr(custom, limit, 0.1)
        reloader = Reloader(write(tmp_path, decoder="mine.py:Mine"), workers)
        outcome = next_outcome(reloader)
    assert outcome.loaded is None
    assert "models.parts.decoder: " in outcome.error and "longer than the limit of 0.1 s" in outcome.error
    (tmp_path / "mine.py").write_text(DECODER.format(**sound))
    assert next_outcome(reloader).error is None


def test_a_decoder_that_hangs_later_fails_each_frame_and_no_threads_pile_up(tmp_path, workers, monkeypatch):
    text = DECODER.format(top="naps = [600, 0]", body="time.sleep(naps.pop())")
    (tmp_path / "mine.py").write_text(text)
    model = prepare(load_config(write(tmp_path, decoder="mine.py:Mine")), workers).models["parts"]
    monkeypatch.setattr(custom, "MAX_DECODE_S", 0.1)
    before = set(threading.enumerate())
    for _ in range(5):
        with pytest.raises(custom.DecoderHung):
            model.predict(Picture((np.zeros((8, 8, 3), np.uint8),)), 0.5)
    assert len(set(threading.enumerate()) - before) == 1


@contextmanager
def held_by_another_user(path):
    """A socket of the daemon's name that says yes to everything. The kernel notes the user at `listen`."""

    def agree():
        try:
            while True:
                with holder.accept()[0] as caller:
                    if caller.recv(64):
                        caller.sendall(json.dumps({}).encode())
        except OSError:
            return

    needs.root()
    with socket.socket(socket.AF_UNIX) as holder:
        holder.bind(f"\0{control._name(path)}")
        listen = f"import socket, os; os.setuid({NOBODY}); socket.socket(fileno={holder.fileno()}).listen()"
        subprocess.run([sys.executable, "-c", listen], pass_fds=[holder.fileno()], check=True)
        threading.Thread(target=agree, daemon=True).start()
        yield
        holder.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_another_user_with_the_control_socket_neither_stops_nor_speaks_for_edged(tmp_path, broker, clip):
    with held_by_another_user(path := tmp_path / "edged.yaml"):
        done = edged("reload", "-c", path)
        assert (done.returncode, done.stdout, f"the user {NOBODY}" in done.stderr) == (1, "", True)
        with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
            daemon.health()
            assert "already runs" in edged("run", "-c", path).stderr
            daemon.write("")
            assert "models: this key is required" in daemon.reload()


@pytest.mark.slow
@pytest.mark.parametrize("streams", ["2>&-", "<&- >&-", "blocked"])
def test_edged_runs_on_with_closed_or_blocked_standard_streams(tmp_path, broker, clip, streams):
    config = conveyor_config(broker, clip.path) | {"state_dir": "state"}
    (path := tmp_path / "edged.yaml").write_text(yaml.safe_dump(config))
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    redirect, stderr = ("", full) if streams == "blocked" else (streams, subprocess.DEVNULL)
    heard = broker.subscribe()
    command = ["sh", "-c", f'exec "$0" -m edged run -c "$1" {redirect}', sys.executable, path]
    with subprocess.Popen(command, stderr=stderr) as daemon:
        try:
            heard.wait("result")
            assert control.ask(path, "reload") == {}
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    os.close(unread)
    os.close(full)


def test_log_lines_that_a_blocked_stream_cannot_take_are_dropped_and_counted(monkeypatch):
    written, blocked, unblocked = [], threading.Event(), threading.Event()

    class Stream:
        @staticmethod
        def write(_, data):
            blocked.set()
            unblocked.wait()
            written.append(data)
            return len(data)

    monkeypatch.setattr(logs, "os", Stream)
    handler = logs.BackgroundHandler()
    handler.write("first")
    blocked.wait()
    for _ in range(logs.MAX_WAITING_LINES + 7):
        handler.handle(logging.makeLogRecord({"msg": "more"}))
    unblocked.set()
    wait_for(lambda: len(written) == 1 + logs.MAX_WAITING_LINES)
    handler.write("last")
    wait_for(lambda: written[-1] == b"7 log lines were dropped: standard error was blocked\nlast\n")


@pytest.mark.slow
def test_a_second_daemon_leaves_the_first_ones_state_folder_alone(tmp_path, broker, clip):
    def files():
        return set(record.parent.rglob("*"))

    config = conveyor_config(broker, clip.path, threshold=1) | {"state_dir": str(tmp_path / "state")}
    record, heard = tmp_path / "state/last-good/config.json", broker.subscribe()
    with Daemon(tmp_path / "first", config):
        wait_for(lambda: record.exists() and '"broker_worked": true' in record.read_text())
        before = record.read_bytes(), files()
        with Daemon(tmp_path / "second", config | {"device": "second"}) as second:
            assert "another edged is using" in second.problem("outbox")
            heard.wait("second/health", lambda health: health["uptime_s"] >= 2)
        assert (record.read_bytes(), files()) == before

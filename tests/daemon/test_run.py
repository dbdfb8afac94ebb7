"""The main job, from a source to a subscriber."""

import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from edged.daemon.control import ask
from scripts.conveyor.scene import MODEL
from tests.support.daemon import Daemon, conveyor_config
from tests.support.needs import ROOT
from tests.support.process import edged
from tests.support.waiting import wait_for


def test_a_file_is_counted_exactly_and_then_the_daemon_exits(tmp_path, broker, clip):
    heard, parts = broker.subscribe(), len(clip.scene.parts)
    with Daemon(tmp_path, conveyor_config(broker, clip.path, loop=False, snapshots=True)) as daemon:
        assert daemon.process.wait(120) == 0, daemon.log
    heard.wait("box/status", lambda status: status == "offline")

    events = heard.values("belt/event")
    assert Counter(event["type"] for event in events) == {"appeared": parts, "crossed": parts, "left": parts}
    assert [event["seq"] for event in events] == list(range(1, 3 * parts + 1))
    state = heard.values("belt/state")[-1]
    assert (state["lines"]["middle"]["right"], set(state["objects"].values())) == (parts, {0})
    result = heard.wait("belt/result", lambda result: result["detections"])
    assert (result["camera"], result["model"], result["size"]) == ("belt", "parts", [640, 360])
    snapshot = cv2.imdecode(np.frombuffer(heard.wait("belt/snapshot"), np.uint8), cv2.IMREAD_COLOR)
    assert snapshot.shape == (360, 640, 3)


def test_cameras_share_one_load_of_the_model_and_none_starves(tmp_path, broker, clip):
    config = conveyor_config(broker, clip.path, fps="max", motion=False)
    config["cameras"] = dict.fromkeys("abcd", config["cameras"]["belt"])
    heard = broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        wait_for(lambda: all(len(heard.values(f"{name}/result")) >= 20 for name in "abcd"), "20 results each")
        health = daemon.health()
        assert (health["models"]["parts"]["loads"], len(daemon.workers())) == (1, 1)
        assert health["system"]["memory_mb"] > 20
        assert all(camera["latency_ms"]["p50"] > 0 for camera in health["cameras"].values())


@pytest.mark.slow
def test_a_plain_daemon_imports_nothing_that_its_config_does_not_need(tmp_path, broker, clip, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, snapshots=True)) as daemon:
        heard.wait("snapshot")
        imported = set(re.findall(r"^import time:.*\| +(\S+)$", daemon.log, re.MULTILINE))
    libraries = {"aiohttp", "asyncio", "chardet", "PIL", "prometheus_client", "rich"}
    packages = {f"edged.{name}" for name in ("api", "media", "offline", "serving", "web.server")}
    assert "edged.daemon.daemon" in imported
    assert not imported & {*libraries, *packages, "ai_edge_litert", "flatbuffers"}


@pytest.mark.slow
def test_the_config_and_the_labels_are_read_outside_the_daemon(tmp_path, broker, clip):
    spy = (
        "import signal, sys\nsignal.signal(signal.SIGUSR2, lambda *_: print('has', *sys.modules, flush=True))"
    )
    (tmp_path / "sitecustomize.py").write_text(spy)
    names = ["红色的零件", "绿色的零件", "蓝色的零件"]
    (tmp_path / "labels.txt").write_bytes("\r\n".join(names).encode("gbk"))
    config = conveyor_config(broker, clip.path)
    config["models"]["parts"]["labels"] = "labels.txt"
    text = "# Камера над конвейером\n" + yaml.safe_dump(config)
    heard = broker.subscribe()
    with Daemon(tmp_path, text, {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}) as daemon:
        wait_for(lambda: heard.values("event"), "an event")
        assert heard.values("event")[0]["label"] in names
        daemon.path.write_bytes(text.encode("cp1251"))
        assert daemon.reload() is None
        daemon.process.send_signal(signal.SIGUSR2)
        modules = set(wait_for(lambda: re.search("(?m)^has (.*)\n", daemon.log), "its modules")[1].split())
    assert "edged.daemon.daemon" in modules
    assert not modules & {"chardet", "yaml"}


def test_the_workers_of_two_models_share_memory(tmp_path, broker, clip):
    config = conveyor_config(broker, clip.path, model="parts")
    config["models"]["second"] = dict(config["models"]["parts"])
    heard = broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("result")
        heaps = [
            part for worker in daemon.workers() for part in worker.memory_maps() if part.path == "[heap]"
        ]
    assert [heap.shared_dirty > 2**20 for heap in heaps] == [True, True]


def test_sigterm_ends_open_tracks_and_says_offline(tmp_path, broker, clip):
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, tracking={"gone_s": 600})) as daemon:
        heard.wait("event", lambda event: event["type"] == "appeared")
        workers = daemon.workers()
        assert daemon.stop() == 0
    assert heard.wait("event", lambda event: event["type"] == "left")["reason"] == "interrupted"
    assert not any(worker.is_running() for worker in workers)
    later = broker.subscribe()
    assert (later.wait("box/status"), later.wait("belt/status")) == ("offline", "offline")
    assert set(later.wait("belt/state")["objects"].values()) == {0}


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_worker_is_replaced(tmp_path, broker, clip, fault):
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, motion=False)) as daemon:
        heard.wait("result")
        daemon.workers()[0].send_signal(fault)
        daemon.health(lambda health: health["models"]["parts"]["loads"] == 2 and health["state"] == "ok")
        heard.clear()
        heard.wait("result")


def test_an_image_model_publishes_its_picture(tmp_path, broker, clip):
    config = conveyor_config(broker, clip.path, lines={})
    config["models"]["parts"]["path"] = str(ROOT / "tests/data/made/image_to_image.tflite")
    heard = broker.subscribe()
    with Daemon(tmp_path, config):
        picture = cv2.imdecode(np.frombuffer(heard.wait("belt/image"), np.uint8), cv2.IMREAD_COLOR)
    assert picture.mean() == pytest.approx(255 - clip.scene.picture(0).mean(), abs=5)


@pytest.mark.slow
def test_a_bad_first_config_exits_78_with_its_line(tmp_path):
    (path := tmp_path / "edged.yaml").write_text("models:\n  parts:\n    path: missing.tflite\n")
    for command in ("run", "check"):
        done = edged(command, "-c", path)
        assert done.returncode == 78
        assert done.stderr.startswith(f"{path}:3: models.parts.path: ")


def test_check_warns_of_a_config_that_does_nothing(tmp_path):
    (path := tmp_path / "edged.yaml").write_text(f"models: {{parts: {{path: {MODEL}}}}}\n")
    done = edged("check", "-c", path)
    assert (done.returncode, "nothing uses the models" in done.stderr) == (0, True)
    assert "models.parts: detect, decoder yolo, 3 labels" in done.stdout


@pytest.mark.slow
def test_a_second_daemon_on_one_config_is_refused(tmp_path, broker, clip):
    with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
        daemon.health()
        second = edged("run", "-c", daemon.path)
    assert (second.returncode, "already runs" in second.stderr) == (1, True)


@pytest.mark.slow
def test_an_idle_daemon_writes_nothing(tmp_path, broker, clip):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in daemon.state_dir.rglob("*")}

    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, threshold=1, motion=False)) as daemon:
        record = Path(daemon.state_dir, "last-good/config.json")
        wait_for(lambda: record.exists() and '"broker_worked": true' in record.read_text())
        wait_for((daemon.state_dir / "views/belt.json").exists)  # Once it is learnt, and then hourly.
        ask(daemon.path, "history")  # Its first write is done; the next is half an hour away.
        before = stamps()
        heard.clear()
        wait_for(lambda: len(heard.values("health")) >= 5 and len(heard.values("result")) >= 10)
        assert stamps() == before


@pytest.mark.slow
def test_a_guess_about_a_model_is_a_problem_until_its_key_is_set(tmp_path, broker):
    heard, path = broker.subscribe(), str(ROOT / "tests/data/made/gray_rank4.tflite")
    models = {"guessed": {"path": path}, "told": {"path": path, "normalize": {"std": 255}}}
    with Daemon(tmp_path, conveyor_config(broker, "unused.mp4") | {"models": models, "cameras": {}}):
        health = heard.wait("box/health", lambda health: health["problems"])
    [problem] = health["problems"]
    assert (health["state"], problem["part"], "`normalize`" in problem["message"]) == (
        "degraded",
        "models.guessed",
        True,
    )

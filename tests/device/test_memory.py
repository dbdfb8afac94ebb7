"""A 512 MB board: the daemon under a real memory limit, and the warning of `edged check`."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import yaml

from scripts.conveyor.scene import MODEL
from tests.support import needs
from tests.support.cgroup import memory_cap
from tests.support.commands import run
from tests.support.daemon import Daemon
from tests.support.process import free_port, listens
from tests.support.waiting import wait_for
from tests.web.client import Client, encoded

CAP_MIB = 300


def burst():
    """Paths and bodies: tensors as JSON, a phone's photo, and large pictures that are small files."""
    rng = np.random.default_rng(0)
    tensors = json.dumps({"instances": rng.integers(0, 256, (1, 300, 300, 3)).tolist()}).encode()
    slope = np.broadcast_to(np.linspace(0, 255, 4000, dtype=np.uint8)[None, :, None], (3000, 4000, 3))
    photo, drawing = encoded(slope + rng.integers(0, 9, slope.shape, np.uint8)), encoded(slope, "PNG")
    calls = [(":predict", tensors)] * 4 + [(":infer", photo), (":infer", drawing)]
    return [(f"/v1/models/ssd{verb}", body) for verb, body in calls * 8]


@pytest.mark.slow
def test_a_camera_the_live_page_and_a_burst_of_calls_fit_300_mib(tmp_path, broker, rtsp):
    rtsp.publish(needs.shared("data/clips/busy720.mp4"))
    http, heard, calls = Client(free_port(), "sesame"), broker.subscribe(), burst()
    config = {
        "mqtt": {"host": "127.0.0.1", "port": broker.port},
        "http": {"listen": f"127.0.0.1:{http.port}", "token": http.token},
        "models": {"ssd": {"path": str(needs.shared(needs.SSD))}},
        "cameras": {"room": {"source": rtsp.url(), "objects": ["person"]}},
    }
    daemon = Daemon(tmp_path / "run", config)
    with memory_cap(CAP_MIB) as cap:
        daemon.command = cap.around(daemon.command)
        with daemon:
            daemon.health(lambda health: health["cameras"]["room"]["state"] == "online")
            wait_for(lambda: listens(http.port))
            workers = daemon.workers()
            with http.stream("room") as pictures, ThreadPoolExecutor(len(calls)) as pool:
                answers = [pool.submit(http.ask, *call) for call in calls]
                while not all(answer.done() for answer in answers):
                    next(pictures)
            statuses = [answer.result().status for answer in answers]
            assert set(statuses) <= {200, 429} and 200 in statuses, statuses
            assert [http.ask(*call).status for call in calls[3:6]] == [200] * 3
            heard.wait("room/event", lambda event: event["type"] == "appeared", timeout=120)
            assert (cap.kills, daemon.workers()) == (0, workers)
            assert daemon.health()["models"]["ssd"]["loads"] == 1


def config_with(folder, cameras, **camera):
    path = folder / "edged.yaml"
    sources = {f"camera{number}": {"source": "clip.mp4"} | camera for number in range(cameras)}
    path.write_text(yaml.safe_dump({"models": {"parts": {"path": str(MODEL)}}, "cameras": sources}))
    return path


@pytest.mark.slow
def test_check_warns_under_a_real_limit(tmp_path):
    def check(cameras):
        command = cap.around([sys.executable, "-m", "edged", "check", "-c", config_with(tmp_path, cameras)])
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    with memory_cap(CAP_MIB) as cap:
        assert "memory" not in check(cameras=1)
        assert "its cgroup allows 300 MiB" in check(cameras=16)


def test_check_warns_of_a_small_machine_and_of_a_limit_on_a_cgroup_above(tmp_path, monkeypatch):
    path = config_with(tmp_path, cameras=16)
    assert "memory: " not in run("check", "-c", path).stdout

    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=416 << 20))  # A Zero 2 W.
    result = run("check", "-c", path)
    assert (result.exit_code, "this machine can spare 316 MiB" in result.stdout) == (0, True)

    files = {
        "proc/self/cgroup": "0::/small.slice/edged.service\n",
        "sys/fs/cgroup/small.slice/memory.max": f"{200 << 20}\n",
        "sys/fs/cgroup/small.slice/edged.service/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("EDGED_DEVICE_ROOT", str(tmp_path))
    assert "its cgroup allows 200 MiB" in run("check", "-c", path).stdout


def test_check_counts_the_buffers_of_a_pi_camera(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=128 << 20))
    path = config_with(tmp_path, cameras=1, source="picamera")
    assert " 43 for the cameras" in run("check", "-c", path).stdout


@pytest.mark.parametrize(("save", "mib"), [(False, 12), ({"clips": True}, 24), (True, 46)])
def test_check_counts_a_detail_stream_that_is_saved(tmp_path, monkeypatch, save, mib):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=128 << 20))
    path = config_with(tmp_path, cameras=1, detail="large.mp4", save=save)
    assert f" {mib} for the cameras" in run("check", "-c", path).stdout

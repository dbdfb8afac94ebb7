import ast
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edged.config.model import ModelConfig
from edged.core import watchdog
from edged.core.errors import ModelError, ModelUnavailable, Overloaded
from edged.runtime import worker
from edged.runtime.runner import MAX_CALLER_REQUESTS
from edged.tflite.model_file import read_model
from tests.runtime import tiny
from tests.support.waiting import wait_for

X = {"x": np.float32([[1, -2, 3, -4]])}
NEGATED = [[-1, 2, -3, 4]]


@pytest.fixture
def negate(tmp_path):
    return tiny.save(tiny.one_op("NEG"), tmp_path / "negate.tflite")


def answer(runner, inputs=X):
    return runner.submit(inputs).result().tensors["y"].tolist()


def frozen_at_work(runner, process):
    """Stops the worker with one request in hand, so that later ones wait in the queue."""
    process.suspend()
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
    future = runner.submit(X)
    wait_for(future.running)
    return future


def test_threads_share_one_load_and_each_gets_its_own_answer(load, negate):
    runner = load(negate, threads=2)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: runner.submit({"x": np.full((1, 4), n, "f")}).result(), range(200)))
    assert [result.tensors["y"][0, 0] for result in results] == [-n for n in range(200)]
    assert results[0].tensors["y"].flags.writeable
    expected = {"state": "ready", "delegate": "cpu", "threads": 2, "loads": 1, "inferences": 200, "errors": 0}
    assert runner.health().items() >= expected.items()
    assert runner.problem is None


def test_killed_idle_worker_is_replaced_with_the_bytes_first_read(load, negate, processes):
    runner = load(negate)
    tiny.save(tiny.one_op("ABS"), negate)
    assert answer(runner) == NEGATED
    processes()[0].kill()
    wait_for(lambda: runner.health()["loads"] == 2 and runner.ready)
    assert answer(runner) == NEGATED
    assert runner.problem is None


def test_file_changed_since_it_was_read_is_refused(workers, negate):
    info = read_model(negate)
    tiny.save(tiny.one_op("ABS"), negate)
    with pytest.raises(ModelError, match="changed while"):
        workers.open(info, ModelConfig(path=negate))


@pytest.mark.slow
def test_hung_worker_is_replaced_and_every_waiting_request_ends(load, negate, processes):
    runner = load(negate)
    [process] = processes()
    futures = [frozen_at_work(runner, process), runner.submit(X), runner.submit(X, caller=True)]
    for future in futures:
        with pytest.raises(ModelUnavailable, match="stopped answering"):
            future.result()
    wait_for(lambda: runner.ready)
    assert answer(runner) == NEGATED
    assert not process.is_running()


def test_supervisor_is_watched_and_may_wait_as_long_as_its_workers_timeout(
    load, negate, processes, monkeypatch
):
    def stalled_after(seconds):
        with monkeypatch.context() as patch:
            patch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + seconds))
            return "supervisor" in watchdog.stalled()

    runner = load(negate)
    frozen_at_work(runner, processes()[0])
    wait_for(lambda: not stalled_after(watchdog.MAX_STALL_S + 1))
    assert stalled_after(600)
    runner.close()
    assert not stalled_after(600)


def test_death_on_an_odd_shape_costs_only_that_request(load, negate, processes):
    runner = load(negate)
    [process] = processes()
    process.suspend()
    odd = runner.submit({"x": np.zeros((9, 4), "f")}, caller=True)
    wait_for(odd.running)
    usual = runner.submit(X)
    process.kill()
    assert "failed on this input" in str(odd.exception())
    assert usual.result().tensors["y"].tolist() == NEGATED


def test_callers_are_bounded_and_take_turns_with_cameras(load, negate, processes):
    runner, order = load(negate), []
    frozen_at_work(runner, processes()[0])
    for caller in [True] * MAX_CALLER_REQUESTS + [False] * 3:
        runner.submit(X, caller).add_done_callback(lambda _, caller=caller: order.append(caller))
    with pytest.raises(Overloaded):
        runner.submit(X, caller=True)
    assert runner.submit(X).cancel()
    processes()[0].resume()
    wait_for(lambda: len(order) == MAX_CALLER_REQUESTS + 3)
    assert order[:8] == [True, False, True, False, True, False, True, True]


def test_closing_ends_a_frozen_worker_and_its_requests(load, negate, processes, workers):
    runner = load(negate)
    futures = [frozen_at_work(runner, processes()[0]), runner.submit(X)]
    workers.close()
    assert all(isinstance(future.exception(0), ModelUnavailable) for future in futures)
    assert not processes()
    with pytest.raises(ModelUnavailable):
        runner.submit(X)


def test_opening_and_closing_leaves_nothing_behind(load, negate, processes):
    gc.collect()
    descriptors, threads = psutil.Process().num_fds(), set(threading.enumerate())
    for turn in range(8):
        runner = load(negate, wait=turn % 2)
        runner.close()
        runner.close()
    assert not processes()
    assert psutil.Process().num_fds() <= descriptors
    assert set(threading.enumerate()) <= threads


def test_worker_outlives_the_thread_that_asked_for_it_and_signals_meant_for_the_daemon(
    load, negate, processes
):
    with ThreadPoolExecutor(1) as pool:
        runner = pool.submit(load, negate).result()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        processes()[0].send_signal(number)
    assert answer(runner) == NEGATED
    assert runner.health()["loads"] == 1


def test_frozen_worker_dies_with_its_parent_and_the_parent_imports_no_runtime(negate):
    script = f"""
import json, pathlib, sys
from edged.config.model import ModelConfig
from edged.tflite.model_file import read_model
from edged.runtime.workers import Workers
path = pathlib.Path({str(negate)!r})
Workers().open(read_model(path), ModelConfig(path=path)).wait_ready()
print(json.dumps(list(sys.modules)), flush=True)
input()
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        modules = json.loads(parent.stdout.readline())
        [child] = psutil.Process(parent.pid).children()
        child.suspend()
        parent.kill()
        assert parent.stderr.read() == b""

    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(ended)
    assert not {"ai_edge_litert", "tflite_runtime", "tensorflow", "flatbuffers"} & set(modules)


def test_worker_is_given_no_secrets(load, negate, processes, monkeypatch):
    secrets = {"CAMERA_PASSWORD": "hunter2", "api_token": "hunter2", "DOOR": "rtsp://me:hunter2@camera/"}
    for name, value in (secrets | {"USE_GPU_INFERENCE": "0"}).items():
        monkeypatch.setenv(name, value)
    load(negate)
    environment = processes()[0].environ()
    assert "hunter2" not in str(environment)
    assert environment["USE_GPU_INFERENCE"] == "0"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (None, "No such file"),
        ("echo 'no luck' >&2; exit 3", "ended with status 3: no luck"),
        (f'exec {sys.executable} -S "$@"', "No module named 'numpy'"),
    ],
)
def test_unfit_python_is_named(load, negate, tmp_path, script, expected):
    python = tmp_path / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    with pytest.raises(ModelError, match=expected) as caught:
        load(negate, python=str(python))
    assert str(python) in str(caught.value)
    assert not isinstance(caught.value, ModelUnavailable)


def test_files_beside_the_worker_shadow_no_module(load, negate, tmp_path, monkeypatch):
    copy = tmp_path / "worker.py"
    copy.write_text(Path(worker.__file__).read_text())
    (tmp_path / "socket.py").write_text("raise SystemExit(9)")
    monkeypatch.setattr(worker, "__file__", os.fspath(copy))
    assert answer(load(negate)) == NEGATED


def test_worker_needs_only_python_3_9_and_numpy():
    tree = ast.parse(Path(worker.__file__).read_text(), feature_version=(3, 9))
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"numpy"}

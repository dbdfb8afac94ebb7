"""The workers of several models are forks of one spare. They share memory, and nothing else."""

import signal
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from edged.config.model import ModelConfig
from edged.core.errors import ModelUnavailable
from edged.runtime.process import Died, multiplied, start_spare
from edged.runtime.workers import Workers
from edged.tflite.model_file import read_model
from tests.runtime import tiny
from tests.support.waiting import wait_for

X = {"x": np.float32([[1, -2, 3, -4]])}
ANSWERS = {"NEG": [[-1, 2, -3, 4]], "ABS": [[1, 2, 3, 4]], "SQUARE": [[1, 4, 9, 16]]}


@pytest.fixture
def workers(processes):
    with Workers(start_spare()) as made:
        yield made


@pytest.fixture
def load_all(workers, tmp_path):
    def load_all(expected=3):
        paths = {op: tiny.save(tiny.one_op(op), tmp_path / f"{op}.tflite") for op in ANSWERS}
        with workers.expecting(expected):
            runners = {op: workers.open(read_model(at), ModelConfig(path=at)) for op, at in paths.items()}
        for runner in runners.values():
            runner.wait_ready()
        return runners

    return load_all


def answers(runners):
    return {op: runner.submit(X).result().tensors["y"].tolist() for op, runner in runners.items()}


def shared_heap_mib(process):
    return sum(each.shared_dirty for each in process.memory_maps() if each.path == "[heap]") / 2**20


def test_each_model_has_a_worker_and_they_share_their_heap(load_all, processes, workers):
    assert answers(load_all()) == ANSWERS
    assert [shared_heap_mib(process) > 1 for process in processes()] == [True] * 3
    workers.close()
    assert not processes()


@pytest.mark.parametrize("victim", [0, -1], ids=["the original", "a fork"])
@pytest.mark.parametrize("fault", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_lost_worker_costs_only_its_own_model(load_all, processes, victim, fault):
    runners = load_all()
    lost = sorted(processes(), key=lambda process: process.create_time())[victim]
    lost.send_signal(fault)
    for runner in runners.values():
        with suppress(ModelUnavailable):  # Only a request shows that a worker is frozen.
            runner.submit(X)
    wait_for(lambda: sorted(runner.health()["loads"] for runner in runners.values()) == [1, 1, 2])
    assert answers(runners) == ANSWERS
    assert not lost.is_running()


def test_spares_that_no_model_took_are_ended(load_all, processes):
    load_all(expected=5)
    assert len(processes()) == 3


def test_models_run_although_the_spare_has_died(load_all, processes):
    processes()[0].kill()
    assert answers(load_all()) == ANSWERS
    assert len(processes()) == 3


def test_models_run_on_a_system_that_refuses_adoption(load_all, processes, monkeypatch):
    monkeypatch.setattr("edged.runtime.process._PR_SET_CHILD_SUBREAPER", -1)
    assert answers(load_all()) == ANSWERS
    assert len(processes()) == 3


def test_a_runtime_with_threads_is_not_forked(tmp_path, monkeypatch, processes):
    thread = "import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()"
    (tmp_path / "sitecustomize.py").write_text(thread)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert multiplied(start_spare(), 2) == []
    assert not processes()


def test_a_forks_crash_is_named(processes):
    original, fork = multiplied(start_spare(), 2)
    with closing(fork):
        original.close()
        fork.receive()
        processes()[0].send_signal(signal.SIGABRT)
        with pytest.raises(Died, match=r"crashed \(Aborted\)"):
            fork.receive()


def test_frozen_forks_die_with_their_parent():
    script = """
from edged.runtime.process import multiplied, start_spare
spares = multiplied(start_spare(), 3)
print([spare.receive() for spare in spares], flush=True)
input()
"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        for child in children:
            child.suspend()
        parent.kill()

    def runs(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE
        return False

    assert len(children) == 3
    wait_for(lambda: not any(map(runs, children)))

import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from edged.core import backoff
from edged.runtime import hosted
from edged.runtime.threads import ThreadTuner


@pytest.mark.parametrize(
    ("costs", "cores", "expected"),
    [
        # Threads: (latency, CPU time) of a request in ms.
        ({1: (100, 100), 2: (52, 104), 4: (28, 112)}, 4, 4),
        ({1: (100, 100), 2: (52, 104)}, 2, 2),
        ({1: (100, 100), 2: (52, 104), 4: (48, 120)}, 4, 2),
        ({1: (30, 30), 2: (16, 50)}, 4, 1),
        ({1: (2, 2)}, 4, 1),
        ({1: (100, 100)}, 1, 1),
    ],
)
def test_threads_are_added_while_they_are_faster_and_cheap(costs, cores, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    tuner, cpu_s = ThreadTuner(None), 0
    for _ in range(50):
        latency_ms, cpu_ms = costs[tuner.threads]
        cpu_s += cpu_ms / 1000
        tuner.record(latency_ms, cpu_s, 1000)
    assert (tuner.threads, tuner.converged) == (expected, True)


def test_slow_model_and_large_batch_are_given_their_time():
    quick, slow = hosted.AdaptiveTimeout(), hosted.AdaptiveTimeout()
    quick.record(0.03)
    slow.record(20)
    assert quick.timeout_s() < 5 < 64 * 0.03 * 5 < quick.timeout_s(work=64)
    assert slow.timeout_s() > 100


def test_retries_slow_down_and_start_afresh_after_a_good_spell(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    for module in (hosted, backoff):
        monkeypatch.setattr(module, "time", clock)
    model, delays = hosted.HostedModel(Mock(), Mock(threads=1, library=None), None, None), []
    for _ in range(2000):
        model.back_off()
        delays.append(model.backoff.retry_at - 100)
    assert delays == sorted(delays)
    assert (delays[0], delays[23], delays[24], delays[-1]) == (0.25, 5, 30, 30)
    model._open = model._try = Mock(return_value={"delegated": False})
    model.load(None)
    clock.monotonic = lambda: 200
    model.back_off()
    assert model.backoff.retry_at == 200.25

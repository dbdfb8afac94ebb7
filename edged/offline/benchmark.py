"""How fast a model runs here, under each setting that is worth trying."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edged.config.model import ModelConfig
from edged.core.frame import Picture
from edged.core.model import ModelInfo
from edged.model.model import Model
from edged.offline.readers.arrays import Sample
from edged.offline.samples import prepare, sample_inputs
from edged.runtime.workers import Workers

THREAD_COUNTS = (1, 2, 3, 4, 6, 8)
MIN_RUNS = 3
WORTH_MORE_CORES = 1.2  # The gain in speed for which a setting with more threads is recommended.


@dataclass(frozen=True)
class Measurement:
    """The speed of a model under one setting."""

    config: ModelConfig
    runtime: str
    delegate: str  # Where it really ran.
    load_s: float
    runs: int
    p50_ms: float
    p95_ms: float
    per_second: float  # With fitting and decoding, and the way to the worker and back.


def settings(config: ModelConfig, info: ModelInfo) -> Iterator[ModelConfig]:
    """The configs to time: each thread count on the CPU, after any other delegate.

    Beside another delegate, the CPU runs the fallback if there is one.
    """
    alone = config.model_copy(update={"fallback": None})
    cores = len(os.sched_getaffinity(0))
    counts = [config.threads] if config.threads else [count for count in THREAD_COUNTS if count <= cores]
    on_cpu = alone.model_copy(update={"delegate": "cpu"})
    if info.for_edgetpu or config.delegate not in ("auto", "cpu", "flex"):
        yield alone.model_copy(update={"threads": counts[0]})
        if config.fallback:
            on_cpu = on_cpu.model_copy(update={"path": config.fallback, "python": None})
        elif info.custom_ops:
            return
    else:
        on_cpu = alone
    yield from (on_cpu.model_copy(update={"threads": count}) for count in counts)


def measure(config: ModelConfig, seconds: float) -> Measurement:
    """Loads the model, and runs it on one sample for this long."""
    with Workers() as workers:
        started = time.perf_counter()
        model = Model(config.path.stem, config, workers)
        model.wait_ready()
        load_s, sample = time.perf_counter() - started, _sample(model)
        _infer(model, sample)  # The first runs while caches are cold.
        durations: list[float] = []
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds or len(durations) < MIN_RUNS:
            durations.append(_infer(model, sample))
        health = model.health()
    p50, p95 = map(float, np.percentile(durations, (50, 95)))
    runs = len(durations)
    return Measurement(config, health["runtime"], health["delegate"], load_s, runs, p50, p95, runs / elapsed)


def recommended(measurements: Sequence[Measurement]) -> Measurement:
    """The setting with the fewest threads that no other beats by much."""
    fastest = min(measurement.p50_ms for measurement in measurements)
    return next(each for each in measurements if each.p50_ms <= fastest * WORTH_MORE_CORES)


def _sample(model: Model) -> Sample:
    if model.input_size:
        width, height = model.input_size
        return Picture((np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8),))
    return {info.name: np.zeros(info.shape, np.float32) for info in sample_inputs(model)}


def _infer(model: Model, sample: Sample) -> float:
    return model.predict_batch([prepare(model, sample)], threshold=0.5)[0].inference_ms

"""Chooses `threads: auto` by timing the first real requests, so that start-up pays nothing."""

import os
from statistics import median

SAMPLES = 7
_FAST_ENOUGH_MS = 5.0
_MOST_LATENCY = 0.75  # Of the best so far.
_MOST_CPU = 1.3  # Of one thread's.


class ThreadTuner:
    """Doubles the threads while that is clearly faster and costs little more CPU time."""

    def __init__(self, fixed: int | None) -> None:
        self.threads = fixed or 1
        self._most = min(4, len(os.sched_getaffinity(0)))
        self.converged = fixed is not None or self._most < 2
        self._samples: list[tuple[float, float]] = []
        self._size = 0
        self._best_latency = self._single_cpu = 0.0

    def record(self, latency_ms: float, cpu_total_s: float, size: int) -> None:
        """Notes one inference, and changes `threads` once it has enough of them.

        `cpu_total_s` is the worker's running total, so it counts threads that spin between requests.
        """
        if self.converged:
            return
        if size != self._size or (self._samples and cpu_total_s < self._samples[-1][1]):
            self._size, self._samples = size, []  # Other work, or another worker.
        self._samples.append((latency_ms, cpu_total_s))
        if len(self._samples) > SAMPLES:
            # The first run warms the caches up, and only marks where the CPU time starts.
            latency_ms = median(sample[0] for sample in self._samples[1:])
            cpu_s = cpu_total_s - self._samples[0][1]
            self._samples = []
            self._step(latency_ms, latency_ms / size, cpu_s / size)

    def _step(self, latency_ms: float, latency: float, cpu: float) -> None:
        if self.threads == 1:
            self._single_cpu = cpu
        elif latency > self._best_latency * _MOST_LATENCY or cpu > self._single_cpu * _MOST_CPU:
            self.threads //= 2
            self.converged = True
            return
        self._best_latency = latency
        self.converged = latency_ms < _FAST_ENOUGH_MS or self.threads * 2 > self._most
        if not self.converged:
            self.threads *= 2

"""Gives each model a worker process: one of its own, or that of its Edge TPU."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Self

from edged.config.model import ModelConfig
from edged.core.errors import ModelUnavailable
from edged.core.model import ModelInfo
from edged.runtime import edgetpu
from edged.runtime.hosted import HostedModel, private_copy
from edged.runtime.inputs import check_supported
from edged.runtime.plan import Plan, make_plan
from edged.runtime.process import RUNTIMES, WorkerProcess, multiplied
from edged.runtime.runner import Runner
from edged.runtime.self_check import Probe
from edged.runtime.supervisor import Supervisor


class Workers:
    """The worker processes of all models. Thread-safe.

    `spare` is a worker that was started ahead of need.
    """

    def __init__(self, spare: WorkerProcess | None = None) -> None:
        self._spares = [spare] if spare else []
        self._lock = threading.Lock()
        self._supervisors: dict[Hashable, Supervisor] = {}
        self._keys: dict[Runner, Hashable] = {}
        self._closed = False

    @contextmanager
    def expecting(self, models: int) -> Iterator[None]:
        """For while this many models are opened. Their workers are forks of the spare, and share memory."""
        with self._lock:
            spare = self._spares.pop() if self._spares and models > 1 else None
        if spare:
            self._spares = multiplied(spare, models)  # Not under the lock, since it waits for the runtime.
        try:
            yield
        finally:
            self._end_spares()

    def open(self, info: ModelInfo, config: ModelConfig, probe: Probe | None = None) -> Runner:
        """Starts loading a model. Raises ModelError for what is plainly impossible without trying."""
        check_supported(info)
        plan = make_plan(info, config)
        key, file = _worker_key(plan), private_copy(info)
        with self._lock:
            if self._closed:
                file.close()
                raise ModelUnavailable("edged is stopping")
            if key not in self._supervisors:
                self._supervisors[key] = Supervisor(self._take_spare(plan))
            supervisor = self._supervisors[key]
            runner = Runner(info, supervisor.changed, self._release)
            self._keys[runner] = key
            supervisor.add(HostedModel(runner, plan, file, probe))
        return runner

    def close(self) -> None:
        """Unloads every model, and ends the workers."""
        with self._lock:
            self._closed = True
            runners, supervisors = list(self._keys), list(self._supervisors.values())
        self._end_spares()
        for supervisor in supervisors:  # All at once, so that the waits for hung workers overlap.
            supervisor.stop()
        for runner in runners:
            runner.close()

    def _take_spare(self, plan: Plan) -> WorkerProcess | None:
        """Gives the next spare to a model if it suits that, and else ends it."""
        spare = self._spares.pop() if self._spares else None
        if spare and not (plan.python is None and plan.runtimes == RUNTIMES):
            spare.close()
            return None
        return spare

    def _end_spares(self) -> None:
        with self._lock:
            spares, self._spares = self._spares, []
        for spare in spares:
            spare.close()

    def _release(self, runner: Runner) -> None:
        with self._lock:
            key = self._keys.pop(runner, None)
            if key is None or key in self._keys.values():
                return
            supervisor = self._supervisors.pop(key)
        supervisor.stop()
        supervisor.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _worker_key(plan: Plan) -> Hashable:
    """Gives a key that is equal for models that share a worker, as an Edge TPU serves one process."""
    if plan.edgetpu_device is None:
        return object()
    return edgetpu.position(plan.edgetpu_device), plan.python, plan.runtimes

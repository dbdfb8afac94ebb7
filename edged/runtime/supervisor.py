"""The thread that feeds one worker process, and replaces it when it dies or hangs."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edged.core.errors import ModelError, ModelUnavailable
from edged.core.watchdog import heartbeat, start_thread
from edged.runtime.explain import reason
from edged.runtime.hosted import DEVICE_RETRY_S, AdaptiveTimeout, HostedModel
from edged.runtime.inputs import is_reshaped
from edged.runtime.process import Died, Hung, Lost, Refused, WorkerFailure, WorkerProcess, as_failure
from edged.runtime.runner import Request

_IDLE_CHECK_S = 2.0  # How often it looks whether a worker with nothing to do has died.
_FIRST_LOAD_TRIES = 3  # A death may have come from outside, so one proves nothing about the model.
_DEVICE_TRIES_PER_WORKER = 300  # Whatever a delegate leaks in failing is freed now and then.


class Supervisor:
    """Loads models into one worker process and runs their requests, on a thread of its own."""

    def __init__(self, spare: WorkerProcess | None) -> None:
        self._prestarted = spare
        self.changed = threading.Condition()  # Guards the list of models, and their runners' queues.
        self._models: list[HostedModel] = []
        self._stopping = False
        self._process: WorkerProcess | None = None
        self._runtime: str | None = None
        self._starting = AdaptiveTimeout()
        self._device_tries = 0
        self._thread = start_thread("supervisor", self._run)

    def add(self, model: HostedModel) -> None:
        """Starts loading a model."""
        with self.changed:
            self._models.append(model)
            self.changed.notify()

    def stop(self) -> None:
        """Tells the thread and the worker to end, without waiting."""
        with self.changed:
            self._stopping = True
            if self._process:
                self._process.hang_up()
            self.changed.notify()

    def join(self) -> None:
        """Waits for the thread to end."""
        if threading.current_thread() is not self._thread:  # A future's callback may close its runner.
            self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            heartbeat()
            try:
                self._step()
            except Lost as failure:
                self._lose_worker(failure)
        self._process = self._process or self._prestarted
        self._end_process()
        for model in self._models:
            model.file.close()

    def _step(self) -> None:
        with self.changed:
            task, queued = self._next_task(), None
            if not task and not (queued := self._next_request()) and not self._stopping:
                due = [
                    model.backoff.retry_at - time.monotonic() for model in self._models if not model.loaded
                ]
                self.changed.wait(min([_IDLE_CHECK_S, *due]))
        if task:
            task()
        elif queued:
            self._serve(queued)
        elif self._process:
            self._process.check_alive()

    def _next_task(self) -> Callable[[], None] | None:
        for model in self._models:
            if model.runner.closed:
                return partial(self._remove, model)
        due = [model for model in self._models if not model.loaded and model.backoff.is_due]
        return partial(self._load, min(due, key=lambda model: model.backoff.retry_at)) if due else None

    def _next_request(self) -> tuple[HostedModel, Request] | None:
        for model in self._models:
            if model.loaded and (request := model.runner.next_request()):
                self._models.remove(model)
                self._models.append(model)  # The others come first next time.
                return model, request
        return None

    def _serve(self, queued: tuple[HostedModel, Request] | None) -> None:
        """Runs requests while there are any.

        Each is sent before the last one's outputs are handed over, since that wakes threads which would
        keep this one, and so the worker, waiting.
        """
        process, deliver = self._process, None
        assert process
        while queued:
            model, request = queued
            try:
                try:
                    model.send(process, request.inputs)
                finally:
                    if deliver:
                        deliver()
                deliver = partial(model.runner.finish, request, model.receive(process))
            except Exception as error:
                self._fail_request(model, request, as_failure(error))
                return
            with self.changed:
                queued = None if self._next_task() else self._next_request()
        if deliver:
            deliver()

    def _fail_request(self, model: HostedModel, request: Request, failure: WorkerFailure) -> None:
        error = ModelError(f"{model.runner.info.path.name} failed on this input: {reason(failure)}")
        if model.plan.on_edgetpu or (
            isinstance(failure, Lost) and not is_reshaped(model.runner.info, request.inputs)
        ):
            error = model.outage(failure)
            self._lose_worker(failure)
        elif isinstance(failure, Lost):
            # The shape is the likely cause, so other requests wait for the next worker.
            model.back_off()
            self._end_process()
        model.runner.finish(request, error)

    def _load(self, model: HostedModel) -> None:
        try:
            process = self._process or self._start_process(model)
            model.runner.runtime = self._runtime
            model.load(process, shared=any(other.loaded for other in self._models))
        except Exception as error:
            self._fail_load(model, as_failure(error))

    def _start_process(self, model: HostedModel) -> WorkerProcess:
        model.stage, started = "start", time.monotonic()
        prestarted, self._prestarted = self._prestarted, None
        try:
            process = prestarted or WorkerProcess(model.plan.python)
        except OSError as error:
            raise Lost(error.strerror) from None
        with self.changed:
            self._process, self._device_tries = process, 0
            if self._stopping:
                process.hang_up()
        try:
            if not prestarted:
                process.send({"do": "start", "runtimes": model.plan.runtimes}, self._starting.timeout_s())
            answer, _ = process.receive()
        except Hung:
            self._starting.forget()
            raise
        if not prestarted:
            self._starting.record(time.monotonic() - started)
        self._runtime = answer["runtime"]
        return process

    def _fail_load(self, model: HostedModel, failure: WorkerFailure) -> None:
        error, shared = model.explain(failure), any(other.loaded for other in self._models)
        permanent = not (model.has_worked or isinstance(error, ModelUnavailable))
        # When only the device is away, asking again in the same worker costs next to nothing.
        device_away = model.stage == "delegate" and isinstance(failure, Refused) and not permanent
        self._device_tries += 1
        if device_away:
            model.backoff.postpone(DEVICE_RETRY_S)
        else:
            model.back_off(harmed_others=shared and isinstance(failure, Lost))
        if not permanent:
            self._report_away(model, failure)
        worth_keeping = shared or (device_away and self._device_tries < _DEVICE_TRIES_PER_WORKER)
        if isinstance(failure, Lost) or not worth_keeping:
            self._lose_worker(failure)
        if permanent and not (isinstance(failure, Died) and model.backoff.failures < _FIRST_LOAD_TRIES):
            model.backoff.postpone(math.inf)
            model.runner.set_failed(error)

    def _report_away(self, model: HostedModel, failure: WorkerFailure) -> None:
        model.runner.set_failed(model.outage(failure))
        if isinstance(failure, Hung):  # Those in line for the same device need not each wait to learn of it.
            for other in list(self._models):
                if not other.loaded and other.runner.problem is None:
                    other.runner.set_failed(other.outage(failure, model.stage))

    def _remove(self, model: HostedModel) -> None:
        with self.changed:
            self._models.remove(model)
        model.file.close()
        if model.loaded and self._process:
            with suppress(Refused):
                model.unload(self._process)

    def _lose_worker(self, failure: WorkerFailure) -> None:
        for model in list(self._models):
            if model.loaded and not model.runner.closed:
                model.back_off()
                model.runner.set_failed(model.outage(failure))
        self._end_process()

    def _end_process(self) -> None:
        with self.changed:
            process, self._process = self._process, None
            for model in self._models:
                model.loaded = False
        if process:
            process.close()

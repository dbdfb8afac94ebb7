"""A model as the rest of edged sees it: a queue of requests, and a state."""

import copy
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from edged.core.errors import ModelError, ModelUnavailable, Overloaded
from edged.core.meters import Durations
from edged.core.model import ModelInfo, Tensor, Tensors
from edged.core.payloads import Json
from edged.runtime.inputs import ordered_inputs

MAX_CALLER_REQUESTS = 32
MAX_CAMERA_REQUESTS = 1024


@dataclass(frozen=True)
class Outputs:
    """The outputs of one inference, and the time that it took."""

    tensors: Tensors  # As the model stores them, so still quantized.
    inference_ms: float
    thread_ms: float = 0.0  # The CPU time of its first thread, which waiting for a busy core does not add to.


@dataclass(frozen=True)
class Request:
    """An inference that waits for the worker."""

    inputs: list[Tensor]
    caller: bool
    future: Future[Outputs] = field(default_factory=Future)


class Runner:
    """A model's queue of requests, and its state. Thread-safe, and made by Workers.open."""

    def __init__(
        self, info: ModelInfo, changed: threading.Condition, on_close: Callable[["Runner"], None]
    ) -> None:
        self.info = info
        self.ready = False
        self.closed = False
        self.problem: str | None = None
        self.delegate: str | None = None
        self.runtime: str | None = None
        self.threads: int | None = None
        self.output_values = 0  # How many numbers its first inference gave.
        self._changed, self._on_close = changed, on_close
        self._first_load_ended = threading.Event()
        self._error: ModelError = ModelUnavailable(f"{info.path.name} is still loading")
        self._remark: str | None = None
        self._waiting: dict[bool, deque[Request]] = {False: deque(), True: deque()}  # By `caller`.
        self._callers_turn = False
        self._loads = self._inferences = self._errors = 0
        self._durations = Durations()

    def wait_ready(self) -> None:
        """Waits for the end of the first load and trial. A ModelUnavailable is retried in the background."""
        self._first_load_ended.wait()
        with self._changed:
            if not self.ready:
                raise copy.copy(self._error)  # One that is raised again and again would hoard tracebacks.

    def submit(self, inputs: Tensors, caller: bool = False) -> Future[Outputs]:
        """Queues an inference, and never blocks. Leave the arrays as they are until the future ends."""
        with self._changed:
            if not self.ready:
                raise ModelUnavailable(str(self._error))
            while self._waiting[caller] and self._waiting[caller][-1].future.cancelled():
                self._waiting[caller].pop()
            limit = MAX_CALLER_REQUESTS if caller else MAX_CAMERA_REQUESTS
            if len(self._waiting[caller]) >= limit:
                raise Overloaded(f"{limit} requests are waiting for {self.info.path.name}; try again later")
            try:
                request = Request(ordered_inputs(self.info, inputs), caller)
            except ModelError as error:
                refused: Future[Outputs] = Future()
                refused.set_exception(error)
                return refused
            self._waiting[caller].append(request)
            self._changed.notify()
        return request.future

    def health(self) -> Json:
        """Gives its state and its counts, for `health`."""
        return {
            "state": "ready" if self.ready else "failed" if self._first_load_ended.is_set() else "loading",
            "runtime": self.runtime,
            "delegate": self.delegate,
            "threads": self.threads,
            "loads": self._loads,
            "inferences": self._inferences,
            "errors": self._errors,
            "inference_ms": self._durations.percentiles(),
        }

    def close(self) -> None:
        """Unloads the model, and fails the requests that wait."""
        with self._changed:
            self.closed = True
            self._changed.notify()
        self.set_failed(ModelUnavailable(f"{self.info.path.name} is no longer loaded"))
        self._on_close(self)

    # The rest is for the supervisor.

    def set_ready(self, delegate: str, remark: str | None) -> None:
        """Records that the model has loaded, and where it runs."""
        with self._changed:
            if not self.closed:
                self._loads += 1
                self.delegate, self.problem, self._remark, self.ready = delegate, remark, remark, True
                self._first_load_ended.set()

    def set_failed(self, error: ModelError) -> None:
        """Records that the model cannot run, and fails the requests that wait."""
        with self._changed:
            self._error, self.problem, self.ready, self.delegate = error, str(error), False, None
            self._first_load_ended.set()
            abandoned = list(iter(self.next_request, None))
        for request in abandoned:
            request.future.set_exception(ModelUnavailable(str(error)))

    def next_request(self) -> Request | None:
        """Takes the next request, from cameras and callers alternately. Hold the condition."""
        while queue := self._waiting[self._callers_turn] or self._waiting[not self._callers_turn]:
            request = queue.popleft()
            if request.future.set_running_or_notify_cancel():
                self._callers_turn = not request.caller
                return request
        return None

    def finish(self, request: Request, outcome: Outputs | ModelError) -> None:
        """Hands a request its outputs or its error."""
        with self._changed:
            if self.ready and not request.caller:  # What a caller sends is no problem of the device's.
                self.problem = str(outcome) if isinstance(outcome, ModelError) else self._remark
        if isinstance(outcome, ModelError):
            self._errors += 1
            request.future.set_exception(outcome)
        else:
            self._inferences += 1
            self._durations.add(outcome.inference_ms)
            request.future.set_result(outcome)

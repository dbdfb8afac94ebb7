"""Answers callers, over HTTP and MQTT alike, with the models that the cameras use."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Semaphore

from edged.core.errors import EdgedError, InputError, ModelUnavailable, Overloaded, suggestion
from edged.core.watchdog import run_watched
from edged.model.model import Model
from edged.serving.budget import SMALL_BYTES, Budget, Ticket
from edged.serving.calls import MAX_STEP_S, Call, infer, predict

# Waiting or running. An HTTP caller can wait before it sends more, but a broker hands over a burst at once.
MAX_HTTP_REQUESTS = 64
MAX_MQTT_REQUESTS = 500
MAX_WAIT_S = 30.0
THREADS = 3  # While one waits for the model, the others decode and answer.


class Serving:
    """The one queue of predict requests, and the threads that run them.

    It is thread-safe, and no method waits. Overloaded is raised at once; other errors end the future.
    """

    def __init__(self, models: Callable[[], Mapping[str, Model]]) -> None:
        self.budget = Budget()
        self._models = models
        self._places = {"http": Semaphore(MAX_HTTP_REQUESTS), "mqtt": Semaphore(MAX_MQTT_REQUESTS)}
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="serving")
        # Large JSON is worked on one at a time, so that several do not run out of memory together.
        self._large_json_thread = ThreadPoolExecutor(1, thread_name_prefix="serving-large")

    def submit(self, call: Call, model: str, body: bytes, ticket: Ticket, via: str = "http") -> Future[bytes]:
        """Queues a call. The caller has held the body on the ticket, and closes that at the end."""
        if not self._places[via].acquire(blocking=False):
            raise Overloaded("this device has too many requests waiting; try again later")

        def end(_: object = None) -> None:
            ticket.set_at_work(False)
            self._places[via].release()

        ticket.set_at_work(True)
        threads = self._large_json_thread if call is predict and len(body) > SMALL_BYTES else self._threads
        work = partial(self._run, call, model, body, ticket, time.monotonic())
        try:
            future = threads.submit(run_watched, work, MAX_STEP_S)
        except RuntimeError:
            end()
            raise ModelUnavailable("the device is stopping; try again") from None
        future.add_done_callback(end)
        return future

    def answer(self, model: str, payload: bytes) -> Future[bytes]:
        """Queues a request from MQTT, where only the payload tells JSON from a picture."""
        call: Call = predict if _is_json(payload) else infer
        ticket = Ticket(self.budget, is_json=call is predict)
        try:
            ticket.hold(len(payload))
            future = self.submit(call, model, payload, ticket, via="mqtt")
        except BaseException:
            ticket.close()
            raise
        future.add_done_callback(lambda _: ticket.close())
        return future

    def close(self) -> None:
        """Drops the waiting requests, and takes no more."""
        for threads in (self._threads, self._large_json_thread):
            threads.shutdown(wait=False, cancel_futures=True)

    def _run(self, call: Call, name: str, body: bytes, ticket: Ticket, since: float) -> bytes:
        ticket.hold(0)  # It raises if the caller has left.
        if time.monotonic() - since > MAX_WAIT_S:
            raise Overloaded(f"the request waited {MAX_WAIT_S:g} s for its turn; try again later")
        while model := self._models().get(name):
            try:
                return call(model, body, ticket)
            except EdgedError as error:
                if isinstance(error, ModelUnavailable) and self._models().get(name) is not model:
                    continue  # A reload has replaced the model.
                # Its traceback would keep a parsed body alive after that memory is given back.
                kind, message = type(error), str(error)
            raise kind(message)
        raise InputError(f"this device has no model {name[:100]!r}{suggestion(name[:100], self._models())}")


def _is_json(payload: bytes) -> bool:
    """Whether it starts with a bracket, as no picture does. JSON may have a BOM, and may be UTF-16."""
    return payload[:4096].lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith((b"{", b"["))

"""Answers predict requests that come over MQTT 5."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial

from edged.core.errors import EdgedError
from edged.core.payloads import dumps
from edged.outputs.mqtt.throttle import RareLog
from edged.outputs.mqtt.topics import Message, Topics

MAX_REQUEST_BYTES = 8 * 2**20
MAX_HELD_BYTES = 16 * 2**20  # Of all requests, waiting or running.
MAX_WAITING = 500
MAX_RUNNING = 2  # One is decoded while the other is inferred.
MAX_WAIT_S = 30.0
MAX_ADDRESS_LENGTH = 1024  # Of the response topic, and of the correlation data.

# A broker hangs up on whoever publishes to a wildcard, a control character or too many levels.
_PLAIN_LEVELS = re.compile(r"[^+#/]*(/[^+#/]*){0,31}")
_OVERLOADED = "this device has too many requests waiting; try again later"

log = logging.getLogger(__name__)

OnPredict = Callable[[str, bytes], Future[bytes]]


class PredictService:
    """Queues predict requests and runs a few at a time, since a broker hands over a burst all at once."""

    def __init__(self, topics: Topics, on_predict: OnPredict, reply: Callable[[Message], None]) -> None:
        self._topics, self._on_predict, self._reply = topics, on_predict, reply
        self._lock = threading.Lock()
        self._waiting: deque[tuple[float, Message]] = deque()
        self._running = self._held_bytes = 0
        self._log = RareLog("ignored a predict request")

    def read(self, request: Message) -> None:
        """Queues a request, answers it with an error, or logs why it cannot be answered."""
        if request.retain:
            self._log.warn("it is retained; send it without retain")
        elif not self._can_answer(request):
            self._log.warn(f"it needs a plain MQTT 5 response topic under {self._topics.replies}")
        elif len(request.payload) > MAX_REQUEST_BYTES:
            self._answer(request, _error(f"the request is larger than {MAX_REQUEST_BYTES // 2**20} MiB"))
        elif not self._admit(request):
            self._answer(request, _error(_OVERLOADED))

    def advance(self) -> None:
        """Starts as many requests as may run. Each answer wakes the network thread, which calls this."""
        while self._waiting and self._running < MAX_RUNNING:
            since, request = self._waiting.popleft()
            with self._lock:
                self._running += 1
            if time.monotonic() - since > MAX_WAIT_S:
                self._finish(request, _error(_OVERLOADED))
                continue
            try:
                future = self._on_predict(request.topic.removeprefix(self._topics.predict), request.payload)
            except Exception as error:
                self._finish(request, _failure(error))
            else:
                future.add_done_callback(partial(self._on_done, request))

    def _can_answer(self, request: Message) -> bool:
        topic = request.response_topic or ""
        own_part = topic.removeprefix(self._topics.replies)
        return (
            own_part not in ("", topic)
            and own_part.isprintable()
            and _PLAIN_LEVELS.fullmatch(own_part) is not None
            and max(len(topic), len(request.correlation or b"")) <= MAX_ADDRESS_LENGTH
        )

    def _admit(self, request: Message) -> bool:
        with self._lock:
            if len(self._waiting) >= MAX_WAITING or self._held_bytes + len(request.payload) > MAX_HELD_BYTES:
                return False
            self._held_bytes += len(request.payload)
            self._waiting.append((time.monotonic(), request))
            return True

    def _on_done(self, request: Message, future: Future[bytes]) -> None:
        try:
            answer = future.result()
        except Exception as error:
            answer = _failure(error)
        self._finish(request, answer)

    def _finish(self, request: Message, answer: bytes) -> None:
        with self._lock:
            self._running -= 1
            self._held_bytes -= len(request.payload)
        self._answer(request, answer)

    def _answer(self, request: Message, answer: bytes) -> None:
        assert request.response_topic
        self._reply(Message(request.response_topic, answer, qos=1, correlation=request.correlation))


def _failure(error: Exception) -> bytes:
    if isinstance(error, EdgedError):
        return _error(str(error))
    if isinstance(error, CancelledError):
        return _error("the device is stopping; try again")
    log.error("mqtt: a predict request failed", exc_info=error)
    return _error("the request met a fault in edged; see the device's log")


def _error(words: str) -> bytes:
    return dumps({"error": words}).encode(errors="replace")

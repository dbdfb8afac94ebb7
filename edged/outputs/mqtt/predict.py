"""Answers predict requests that come over MQTT 5."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from edged.core.errors import EdgedError, TooLarge
from edged.core.payloads import dumps
from edged.outputs.mqtt.throttle import RateLimitedLog
from edged.outputs.mqtt.topics import Message, Topics
from edged.outputs.output import Device

MAX_REQUEST_BYTES = 8 * 2**20
MAX_ADDRESS_LENGTH = 1024  # Of the response topic, and of the correlation data.

# A broker hangs up on whoever publishes to a wildcard, a control character or too many levels.
_PLAIN_LEVELS = re.compile(r"[^+#/]*(/[^+#/]*){0,31}")

log = logging.getLogger(__name__)


class PredictService:
    """Checks predict requests, queues them at the predict service, and sends the answers."""

    def __init__(self, topics: Topics, device: Device, reply: Callable[[Message], None]) -> None:
        self._topics, self._device, self._reply = topics, device, reply
        self._log = RateLimitedLog("ignored a predict request")

    def read(self, request: Message) -> None:
        """Queues a request, answers it with an error, or logs why it cannot be answered."""
        if request.retain:
            self._log.warn("it is retained; send it without retain")
        elif not self._can_answer(request):
            self._log.warn(f"it needs a plain MQTT 5 response topic under {self._topics.replies}")
        else:
            reply = Message(request.response_topic or "", b"", qos=1, correlation=request.correlation)
            self._submit(request).add_done_callback(
                lambda future: self._reply(replace(reply, payload=_payload(future)))
            )

    def _submit(self, request: Message) -> Future[bytes]:
        try:
            if len(request.payload) > MAX_REQUEST_BYTES:
                raise TooLarge(f"the request is larger than {MAX_REQUEST_BYTES // 2**20} MiB")
            return self._device.serving.answer(
                request.topic.removeprefix(self._topics.predict), request.payload
            )
        except Exception as error:
            refused: Future[bytes] = Future()
            refused.set_exception(error.with_traceback(None) if isinstance(error, EdgedError) else error)
            return refused

    def _can_answer(self, request: Message) -> bool:
        topic = request.response_topic or ""
        own_part = topic.removeprefix(self._topics.replies)
        return (
            own_part not in ("", topic)
            and own_part.isprintable()
            and _PLAIN_LEVELS.fullmatch(own_part) is not None
            and max(len(topic), len(request.correlation or b"")) <= MAX_ADDRESS_LENGTH
        )


def _payload(future: Future[bytes]) -> bytes:
    """A request's answer, or its error as JSON."""
    if future.cancelled():
        message = "the device is stopping; try again"
    elif (error := future.exception()) is None:
        return future.result()
    elif isinstance(error, EdgedError):
        message = str(error)
    else:
        log.error("mqtt: a predict request failed", exc_info=error)
        message = "the request met a fault in edged; see the device's log"
    return dumps({"error": message}).encode(errors="replace")

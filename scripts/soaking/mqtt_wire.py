"""Reads, from the bytes between edged and the broker, which events the broker has accepted.

A subscriber could not tell: a broker that is killed forgets what it had accepted and not yet passed on.
"""

import json
from collections.abc import Callable, Iterator

_CONNECT, _PUBLISH, _PUBACK = 1, 3, 4
_FIRST_REFUSAL = 0x80


class MqttWire:
    def __init__(self, on_accepted: Callable[[dict], None]) -> None:
        self._on_accepted = on_accepted
        self._sent, self._answered = bytearray(), bytearray()
        self._unanswered: dict[bytes, dict] = {}
        self._version = 0

    def to_server(self, data: bytes) -> bytes:
        for kind, body in _packets(self._sent, data):
            if kind == _CONNECT:
                self._version = body[6]
            elif kind == _PUBLISH:
                self._read_publish(body)
        return data

    def to_client(self, data: bytes) -> bytes:
        for kind, body in _packets(self._answered, data):
            event = self._unanswered.pop(body[:2], None) if kind == _PUBACK else None
            if event and (len(body) == 2 or body[2] < _FIRST_REFUSAL):
                self._on_accepted(event)
        return data

    def _read_publish(self, body: bytes) -> None:
        topic_end = 2 + int.from_bytes(body[:2])
        if body[:topic_end].endswith(b"/event"):
            packet_id, start = body[topic_end : topic_end + 2], topic_end + 2
            if self._version == 5:
                _, start = _sized_part(body, start)  # The properties.
            self._unanswered[packet_id] = json.loads(body[start:])


def _packets(pending: bytearray, data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each packet that `data` completes."""
    pending += data
    while (span := _sized_part(pending, 1)) and span[1] <= len(pending):
        yield pending[0] >> 4, bytes(pending[span[0] : span[1]])
        del pending[: span[1]]


def _sized_part(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """The start and end of what follows a length of seven bits a byte."""
    size = 0
    for count, byte in enumerate(data[at : at + 4]):
        size |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return at + count + 1, at + count + 1 + size
    return None

"""The messages that the broker has not yet confirmed, and the link's speed as its confirmations show it."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from edged.outputs.mqtt.client.refusals import Outcome
from edged.outputs.mqtt.topics import Message

BACKLOG_S = 3.0  # Results and pictures may fill the link this far ahead of an event.
PICTURE_S = 2.0  # The part of that which one picture may take.
FIRST_BYTES_PER_S = 4000.0
MIN_BYTES_PER_S = 250.0

Done = Callable[[Outcome], None]


class Bandwidth:
    """A lower bound on the link's speed, with its round trip included. It outlives connections.

    The socket cannot tell the speed, since a tunnel or proxy takes bytes faster than it passes them on.
    """

    def __init__(self) -> None:
        self.bytes_per_s = FIRST_BYTES_PER_S

    @property
    def backlog_bytes(self) -> float:
        """How much may be unconfirmed before results have to wait."""
        return self.bytes_per_s * BACKLOG_S

    @property
    def picture_bytes(self) -> float:
        """How large a picture may be."""
        return self.bytes_per_s * PICTURE_S

    @property
    def idle_bytes(self) -> float:
        """How much may be unconfirmed with room left for a picture."""
        return self.backlog_bytes - self.picture_bytes

    def confirmed(self, bytes_per_s: float, latency_s: float) -> None:
        """Takes one measurement. It lowers the estimate only if it was late: small messages prove little."""
        if latency_s > BACKLOG_S or bytes_per_s > self.bytes_per_s:
            self.bytes_per_s = max(MIN_BYTES_PER_S, bytes_per_s)

    def timed_out(self, size: int, waited_s: float) -> None:
        """Notes that so many bytes did not arrive in this time, so that the next try waits longer."""
        self.bytes_per_s = max(MIN_BYTES_PER_S, min(self.bytes_per_s, size / waited_s))


@dataclass(eq=False)
class Sent:
    """What is kept of a message until it is confirmed."""

    topic: str
    size: int  # Of the payload.
    packet_size: int
    retained: bool
    reliable: bool  # It was meant for QoS 1, whatever the broker allows.
    done: Done | None
    at: float
    backlog: int  # The bytes that were unconfirmed once it was sent, and since when.
    backlog_since: float
    asked_at: float | None  # When an answer that will confirm it was asked for.
    mid: int | None = None  # The packet identifier, at QoS 1.
    overtaken_at: float | None = None  # When a later message was confirmed before it.


class Unconfirmed:
    """The unconfirmed messages of one connection, oldest first. Each confirmation measures the link."""

    def __init__(self, bandwidth: Bandwidth) -> None:
        self.bytes = 0
        self.reliable = 0  # How many were meant for QoS 1.
        self.awaited = 0  # How many have someone waiting for their outcome.
        self.unasked_bytes = 0  # Of the newest ones, which no answer on its way will confirm.
        self.unasked_since = 0.0
        self._bandwidth = bandwidth
        self._sent: deque[Sent] = deque()

    def __iter__(self) -> Iterator[Sent]:
        return iter(self._sent)

    def __len__(self) -> int:
        return len(self._sent)

    def add(self, message: Message, reliable: bool, done: Done | None) -> Sent:
        """Takes a message that is about to be sent."""
        now, size = time.monotonic(), packet_size(message)
        self.bytes += size
        self.reliable += reliable
        self.awaited += done is not None
        if not self.unasked_bytes:
            self.unasked_since = now
        self.unasked_bytes = 0 if message.qos else self.unasked_bytes + size
        self._sent.append(
            Sent(
                message.topic,
                len(message.payload),
                size,
                message.retain,
                reliable,
                done=done,
                at=now,
                backlog=self.bytes,
                backlog_since=self._sent[0].at if self._sent else now,
                asked_at=now if message.qos else None,
            )
        )
        return self._sent[-1]

    def ask(self) -> Sent:
        """Notes that a receipt is being asked for, and returns the newest message that it will confirm."""
        self.unasked_bytes = 0
        self._sent[-1].asked_at = time.monotonic()
        return self._sent[-1]

    def confirm(self, last: Sent) -> list[Sent]:
        """Removes and returns what an answer confirms: its own message, and those of QoS 0 before it."""
        if last not in self._sent:
            return []
        now = time.monotonic()
        confirmed, overtaken = [], []
        while (sent := self._sent.popleft()) is not last:
            if sent.mid is None:
                confirmed.append(sent)
            else:
                sent.overtaken_at = sent.overtaken_at or now
                overtaken.append(sent)
        confirmed.append(last)
        self._sent.extendleft(reversed(overtaken))
        self.bytes -= sum(sent.packet_size for sent in confirmed)
        self.reliable -= sum(sent.reliable for sent in confirmed)
        self.awaited -= sum(sent.done is not None for sent in confirmed)
        speed = max(last.packet_size / (now - last.at), last.backlog / (now - last.backlog_since))
        self._bandwidth.confirmed(speed, latency_s=now - (last.asked_at or last.at))
        return confirmed


def packet_size(message: Message) -> int:
    """The size of its MQTT 5 packet, with the longest that its two length fields can be."""
    correlation = 0 if message.correlation is None else 3 + len(message.correlation)
    return 13 + len(message.topic.encode()) + correlation + len(message.payload)

"""Carries messages from any thread to the network thread, and sends them by priority.

Statuses come first, then the outbox's events, then state and health, replies, results and last pictures.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from edged.outputs.mqtt.client.link import Link
from edged.outputs.mqtt.client.refusals import Outcome
from edged.outputs.mqtt.client.unconfirmed import Done
from edged.outputs.mqtt.topics import Message

MAX_QUEUED = 1000  # Of results, of pictures, and of replies.
MAX_LIVE_BYTES = 4 * 2**20  # Of results, and of pictures.
MAX_REPLY_BYTES = 16 * 2**20
LIVE_FOR_S = 2.0
REPLIES_FOR_S = 60.0
FIRST_CONNECTION_S = 10.0  # How much longer live messages wait for the first connection.
CLEAR_FOR_S = 60.0  # How long the clearing of a topic is tried. An ACL may never allow an old name again.
YIELD_TO_EVENTS_S = 2.0  # After this, state and health go ahead even of a long queue of events.


class _Queue:
    """A queue that drops its oldest message when it is full, and whatever is past its time."""

    def __init__(self, max_bytes: int) -> None:
        self.entries: deque[tuple[float, Message]] = deque()
        self.losses = 0
        self._max_bytes, self._bytes = max_bytes, 0

    def put(self, message: Message, good_for_s: float) -> None:
        self._bytes += len(message.payload)
        while self.entries and (len(self.entries) >= MAX_QUEUED or self._bytes > self._max_bytes):
            self._pop(lost=True)
        self.entries.append((time.monotonic() + good_for_s, message))

    def send(self, take: Callable[[Message], bool]) -> None:
        while self.entries:
            good_until, message = self.entries[0]
            stale = time.monotonic() > good_until
            if not (stale or take(message)):
                return
            self._pop(lost=stale)

    def clear(self) -> None:
        self.entries.clear()
        self._bytes = 0
        self.losses += 1

    def _pop(self, lost: bool) -> None:
        self._bytes -= len(self.entries.popleft()[1].payload)
        self.losses += lost


@dataclass
class _Retained:
    message: Message
    then: Callable[[], None] | None
    refused_since: float | None = None

    @property
    def is_status(self) -> bool:
        return self.message.topic.endswith("/status")

    def is_worth_retrying(self) -> bool:
        self.refused_since = self.refused_since or time.monotonic()
        return bool(self.message.payload) or time.monotonic() - self.refused_since < CLEAR_FOR_S


class SendQueue:
    """All that waits to be sent, except events. Thread-safe; each kind has its own policy and bound."""

    def __init__(self) -> None:
        self.wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self.takes_live = True
        self._lock = threading.Lock()
        self._closed = False
        self._first_connection = True
        self._retained: dict[str, _Retained] = {}
        self._unsent: dict[str, float] = {}  # Retained topics in order, with when each goes ahead of events.
        self._outcomes: deque[tuple[_Retained, Outcome]] = deque()
        self._live, self._pictures = _Queue(MAX_LIVE_BYTES), _Queue(MAX_LIVE_BYTES)
        self._replies = _Queue(MAX_REPLY_BYTES)
        self._snapshots: dict[str, Message] = {}  # By topic.
        self._in_flight: dict[str, Message] = {}  # Those of them that are sent and not yet confirmed.

    @property
    def empty(self) -> bool:
        """Whether nothing waits."""
        queues = (self._live, self._pictures, self._replies)
        with self._lock:
            return not (self._unsent or self._outcomes or self._snapshots or any(q.entries for q in queues))

    @property
    def losses(self) -> int:
        """A number that rises whenever live messages may have been lost."""
        return self._live.losses + self._pictures.losses

    @property
    def pictures_lag(self) -> bool:
        """Whether a live picture has waited for half its time, so that one more would only be dropped."""
        with self._lock:
            waiting = self._pictures.entries
            return bool(waiting) and waiting[0][0] - time.monotonic() < LIVE_FOR_S / 2

    def retain(self, message: Message, then: Callable[[], None] | None = None, again: bool = False) -> None:
        """Sends a retained message if it is new, and on every connect. `then` runs once it is answered."""
        with self._lock:
            held = self._retained.get(message.topic)
            if again or not held or held.message != message:
                self._retained[message.topic] = _Retained(message, then)
                self._mark_unsent(message.topic)
                self._wake()

    def repeat(self, prefix: str) -> None:
        """Sends the retained messages of QoS 1 under a prefix again."""
        with self._lock:
            for topic, held in self._retained.items():
                if held.message.qos and topic.startswith(prefix):
                    self._mark_unsent(topic)
            self._wake()

    def forget(self, topic: str) -> None:
        """Stops sending a retained topic."""
        with self._lock:
            self._retained.pop(topic, None)
            self._unsent.pop(topic, None)

    def live(self, message: Message) -> None:
        """Queues a result, which is dropped unless it can go soon."""
        self._put_live(self._live, message)

    def live_picture(self, message: Message) -> None:
        """Queues a result's picture, which is dropped unless the link soon has room for it."""
        self._put_live(self._pictures, message)

    def reply(self, message: Message) -> None:
        """Queues an answer, which also waits for a new connection."""
        with self._lock:
            self._replies.put(message, REPLIES_FOR_S)
            self._wake()

    def snapshot(self, message: Message) -> None:
        """Queues a snapshot in place of any on its topic. It also waits for a new connection."""
        with self._lock:
            self._snapshots[message.topic] = message
            self._wake()

    def drop_pictures(self) -> None:
        """Drops the snapshots and the results' pictures that wait."""
        with self._lock:
            self._snapshots.clear()
            self._in_flight.clear()
            self._pictures.clear()

    def connected(self, last: str) -> None:
        """Makes everything retained due at once, with the topic `last` at the end."""
        with self._lock:
            self._unsent = dict.fromkeys(sorted(self._retained, key=lambda topic: topic == last), 0.0)
            self.takes_live, self._first_connection = True, False

    def disconnected(self) -> None:
        """Drops the live messages, and takes no more until the next connection."""
        with self._lock:
            self._live.clear()
            self._pictures.clear()
            # No broker retains a snapshot, so an unconfirmed one is queued again.
            self._snapshots = self._in_flight | self._snapshots
            self._in_flight = {}
            self.takes_live = self._first_connection = False

    def send_urgent(self, link: Link) -> None:
        """Sends the retained messages that go ahead of events.

        A status takes along all that was given before it, so that `online` never vouches for an old state.
        """
        if not (self._outcomes or self._unsent):
            return
        self._take_outcomes()
        with self._lock:
            for topic in self._retained_by_urgency()[0]:
                if not self._send_retained(link, topic):
                    break

    def send(self, link: Link, events_wait: bool = False) -> None:
        """Sends as much of the rest as the link takes now. Nothing blocks, or calls back under the lock."""
        with self._lock:
            if self._unsent:
                for topic in self._retained_by_urgency()[1]:
                    self._send_retained(link, topic)
            if self._replies.entries:
                self._replies.send(lambda message: not link.is_full and link.send(message))
            self._live.send(
                lambda message: not (link.is_busy if events_wait else link.is_full) and link.send(message)
            )
            if self._snapshots or self._pictures.entries:
                self._send_pictures(link, events_wait)

    def wake(self) -> None:
        """Makes `wake_fd` readable."""
        with self._lock:
            self._wake()

    def reset_wake(self) -> None:
        """Undoes `wake`."""
        with suppress(BlockingIOError):
            os.eventfd_read(self.wake_fd)

    def close(self) -> None:
        """Closes `wake_fd`."""
        with self._lock:
            self._closed = True
            os.close(self.wake_fd)

    def _put_live(self, queue: _Queue, message: Message) -> None:
        with self._lock:
            if self.takes_live:
                queue.put(message, LIVE_FOR_S + FIRST_CONNECTION_S * self._first_connection)
                self._wake()

    def _mark_unsent(self, topic: str) -> None:
        yields_s = 0.0 if self._retained[topic].is_status else YIELD_TO_EVENTS_S
        self._unsent.setdefault(topic, time.monotonic() + yields_s)

    def _retained_by_urgency(self) -> tuple[list[str], list[str]]:
        """The unsent topics: up to the last that is due, and the rest."""
        now, topics = time.monotonic(), list(self._unsent)
        urgent = max((n for n, topic in enumerate(topics, 1) if self._unsent[topic] <= now), default=0)
        return topics[:urgent], topics[urgent:]

    def _send_pictures(self, link: Link, events_wait: bool) -> None:
        def take(message: Message, done: Done | None = None) -> bool:
            must_yield = events_wait or link.is_busy or self._replies.entries or self._live.entries
            return not must_yield and link.send(message, done)

        for snapshot in list(self._snapshots.values()):
            self._in_flight[snapshot.topic] = snapshot
            # With `done`, the link asks for a receipt, which also measures it.
            if take(snapshot, partial(self._on_snapshot_outcome, snapshot)):
                del self._snapshots[snapshot.topic]
        self._pictures.send(take)

    def _on_snapshot_outcome(self, snapshot: Message, _: Outcome) -> None:
        if self._in_flight.get(snapshot.topic) is snapshot:
            self._in_flight.pop(snapshot.topic, None)

    def _send_retained(self, link: Link, topic: str) -> bool:
        held = self._retained[topic]
        if sent := link.send(held.message, partial(self._on_outcome, held)):
            del self._unsent[topic]
        return sent

    def _on_outcome(self, held: _Retained, outcome: Outcome) -> None:
        if held.then or outcome is Outcome.REFUSED:
            self._outcomes.append((held, outcome))

    def _take_outcomes(self) -> None:
        while self._outcomes:
            held, outcome = self._outcomes.popleft()
            if outcome is Outcome.REFUSED and held.is_worth_retrying():
                with self._lock:
                    if held.message.topic in self._retained:
                        self._mark_unsent(held.message.topic)
            elif held.then:
                held.then()

    def _wake(self) -> None:
        if not self._closed:
            os.eventfd_write(self.wake_fd, 1)

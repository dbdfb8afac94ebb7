"""Sends the events that the broker is owed, acknowledges those that it accepts, and times the rest."""

import math
import time
from collections import deque
from dataclasses import dataclass

from edged.core.payloads import dumps
from edged.events.cursor import Cursor
from edged.outputs.mqtt.client.link import Link
from edged.outputs.mqtt.client.refusals import Outcome
from edged.outputs.mqtt.topics import Message, Topics

MAX_WAIT_S = 60.0
CHECK_EVERY_S = 1.0


@dataclass
class _Attempt:
    position: int
    message: Message
    outcome: Outcome | None = None

    def answer(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Delivery:
    """Sends events over one link, in order.

    A refused event stays owed and is tried again. Its topic's later events wait behind it, and
    those of other topics go on. `delivered` has the position that each topic has reached on earlier links.
    """

    def __init__(self, cursor: Cursor, topics: Topics, link: Link, delivered: dict[str, int]) -> None:
        self.is_behind = False  # Whether events are waiting for the link to take them.
        self._cursor, self._topics, self._link = cursor, topics, link
        self._delivered = delivered
        self._sent = dict(delivered)
        self._attempts: deque[_Attempt] = deque()
        self._refused: dict[str, _Attempt] = {}  # The oldest of each topic.
        self._position = self._acknowledged = 0  # The first is how far it has read.
        self._too_large = 0

    def send(self) -> bool:
        """Sends what the link takes now. True if there may be more that could go at once."""
        if not (self._cursor.waiting or self._attempts or self._refused):
            self.is_behind = False
            return False
        self.acknowledge()
        for topic, refused in list(self._refused.items()):
            if not any(attempt.message.topic == topic for attempt in self._attempts):
                self._try(refused.position, refused.message)
        room = self._link.room
        self.is_behind = bool(self._cursor.waiting) and not room
        rows = self._cursor.read(self._position, room) if self._cursor.waiting and room else []
        for position, row in rows:
            topic, payload = self._topics.event(row.published())
            message = Message(topic, dumps(payload).encode(), qos=1)
            is_due = topic not in self._refused and position > self._sent.get(topic, 0)
            if is_due and not self._try(position, message):
                self.is_behind = True
                return False
            self._position = position
        self.is_behind |= len(rows) == room and bool(rows)
        return bool(rows) and (not self._attempts or self._attempts[0].outcome is not None)

    def acknowledge(self) -> None:
        """Takes the broker's answers, and moves the cursor up to the oldest event that has not passed."""
        while self._attempts and self._attempts[0].outcome is not None:
            self._take_answer(self._attempts.popleft())
        pending = (attempt.position - 1 for attempt in (*self._attempts, *self._refused.values()))
        through = min([self._position, *pending])
        if through > self._acknowledged or self._too_large:
            self._cursor.acknowledge(through, self._too_large)
            self._acknowledged, self._too_large = through, 0

    def _try(self, position: int, message: Message) -> bool:
        attempt = _Attempt(position, message)
        if not self._link.send(message, attempt.answer):
            return False
        self._attempts.append(attempt)
        self._sent[message.topic] = position
        return True

    def _take_answer(self, attempt: _Attempt) -> None:
        topic = attempt.message.topic
        refused = self._refused.get(topic)
        if refused and attempt.position > refused.position:
            return  # It was on its way when an earlier one was refused, and will be sent again after that.
        if attempt.outcome is Outcome.REFUSED:
            self._refused[topic] = attempt
            return
        self._delivered[topic] = attempt.position
        self._too_large += attempt.outcome is Outcome.TOO_LARGE
        if self._refused.pop(topic, None):
            self._position = min(self._position, attempt.position)


class OverdueEvents:
    """Times the oldest waiting event on the monotonic clock, since the wall clock may step.

    Only for an event from before the start is its own `time` used as well.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._marks: deque[tuple[int, float]] = deque()  # The newest position, and when it was first seen.
        self._inherited: int | None = None  # The newest position at the start.
        self._oldest_since = math.inf
        self._checked_at = -math.inf

    @property
    def found(self) -> bool:
        """Whether an event has waited for longer than MAX_WAIT_S. Any thread may ask."""
        return bool(self._cursor.waiting) and time.monotonic() - self._oldest_since > MAX_WAIT_S

    def check(self) -> None:
        """Looks at the oldest event, unless that has just been done."""
        now, waiting = time.monotonic(), self._cursor.waiting
        if not waiting:
            self._marks.clear()
            self._inherited, self._oldest_since = 0, math.inf
            return
        if now - self._checked_at < CHECK_EVERY_S or not (rows := self._cursor.read(0, 1)):
            return
        self._checked_at = now
        oldest, row = rows[0]
        newest = oldest + waiting - 1
        if self._inherited is None:
            self._inherited = newest
        self._marks.append((newest, now))
        # Of the marks that are overdue, the newest says all that is needed.
        while len(self._marks) > 1 and (self._marks[0][0] < oldest or now - self._marks[1][1] > MAX_WAIT_S):
            self._marks.popleft()
        since = self._marks[0][1]
        if oldest <= self._inherited:
            age_s = time.time() - row.time
            since = min(since, now - age_s)
        self._oldest_since = since

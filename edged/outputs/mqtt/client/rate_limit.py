"""Spaces messages out for a broker that limits their rate. No broker announces such a limit."""

import logging
import math
import time

from edged.outputs.mqtt.topics import Message

RELAX_AFTER_S = 3600.0
# For each step: the least time between retained messages on one topic, and on any topics.
RETAINED_GAPS_S = ((0.0, 0.0), (1.1, 0.0), (1.1, 1.1))
MESSAGE_GAPS_S = (0.0, 0.011, 0.11, 1.1)
HANG_UPS_TO_SPACE_ALL = 3

log = logging.getLogger(__name__)


class RateLimit:
    """Slows down by a step whenever the broker objects, and speeds up by one after an hour of peace."""

    def __init__(self) -> None:
        self._retained_step = self._message_step = 0
        self._changed_at = self._sent_at = self._retained_at = -math.inf
        self._topic_sent_at: dict[str, float] = {}  # Of the retained messages of the last moments.
        self._hang_ups = 0

    @property
    def spaces_all(self) -> bool:
        """Whether messages that are not retained are spaced out too."""
        return self._message_step > 0

    def delay_s(self, message: Message) -> float:
        """How long the message must still wait. Zero or less if it may go now."""
        now = time.monotonic()
        if now - self._changed_at > RELAX_AFTER_S:
            self._step_to(max(0, self._retained_step - 1), max(0, self._message_step - 1))
        due = self._sent_at + MESSAGE_GAPS_S[self._message_step]
        if message.retain:
            topic_gap_s, gap_s = RETAINED_GAPS_S[self._retained_step]
            on_topic = self._topic_sent_at.get(message.topic, -math.inf)
            due = max(due, on_topic + topic_gap_s, self._retained_at + gap_s)
        return due - now

    def sent(self, message: Message) -> None:
        """Notes that the message has just gone out."""
        self._sent_at = now = time.monotonic()
        if message.retain:
            oldest = now - RETAINED_GAPS_S[-1][0]
            self._topic_sent_at = {topic: at for topic, at in self._topic_sent_at.items() if at > oldest}
            self._topic_sent_at[message.topic] = self._retained_at = now

    def exceeded(self, retained: bool, sent_at: float) -> bool:
        """Slows down because of a message that the broker throttled. False if there is no slower step."""
        if sent_at < self._changed_at and (self._retained_step or self._message_step):
            return True  # It went out at the old rate.
        if retained and self._retained_step + 1 < len(RETAINED_GAPS_S):
            self._step_to(self._retained_step + 1, self._message_step)
        elif self._message_step + 1 < len(MESSAGE_GAPS_S):
            self._step_to(self._retained_step, self._message_step + 1)
        else:
            return False
        log.info("mqtt: the broker limits the rate of messages; slowing down")
        return True

    def hung_up(self) -> None:
        """Notes a hang-up at a small retained message, which is how an MQTT 3.1.1 broker may throttle."""
        self._hang_ups += 1
        step = 2 if self._hang_ups >= HANG_UPS_TO_SPACE_ALL else 1
        self._step_to(max(step, self._retained_step), self._message_step)

    def steady(self) -> None:
        """Notes that a connection has lasted, so earlier hang-ups had another cause."""
        self._hang_ups = 0

    def _step_to(self, retained_step: int, message_step: int) -> None:
        self._retained_step, self._message_step = retained_step, message_step
        self._changed_at = time.monotonic()

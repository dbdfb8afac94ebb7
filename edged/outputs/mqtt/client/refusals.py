"""Tracks what the broker refuses, whether it says so or only hangs up."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

HANG_UPS_TO_BLAME = 3
RETRY_S = 3.0  # Until a topic that the broker refused is tried again.
HELD_BACK_S = 120.0  # If it hangs up to refuse, that time doubles with each try, up to this.
SHOWN_S = 600.0
MAX_TOPICS = 256
SMALL_BYTES = 1024  # No broker's limit on size is taken to be lower.
_HANGS_UP = "it hangs up at each; check its ACL and its limit on size"

Value = TypeVar("Value")


class Outcome(Enum):
    """What became of a message. Only ACCEPTED is true."""

    ACCEPTED = auto()
    REFUSED = auto()  # It may pass later, as when an ACL has been mended.
    TOO_LARGE = auto()

    def __bool__(self) -> bool:
        return self is Outcome.ACCEPTED


@dataclass(frozen=True)
class _Suspect:
    size: int
    hang_ups: int  # While it was alone on the wire.
    since: float


class Refusals:
    """The topics and sizes that the broker refuses. It outlives connections.

    An MQTT 3.1.1 broker can refuse only by hanging up, and sending the message again would block all others
    for ever. So what was on the wire at a hang-up is a suspect: it goes alone until it passes or is blamed.
    """

    def __init__(self) -> None:
        self._refused: dict[str, tuple[float, int, str]] = {}  # By topic: when, the size, and why.
        self._suspects: dict[str, _Suspect] = {}
        self._retry_at: dict[str, float] = {}
        self._largest_accepted = SMALL_BYTES

    @property
    def problem(self) -> str | None:
        """A recent refusal, in words for `health`."""
        now = time.monotonic()
        for topic, (since, _, why) in self._refused.copy().items():
            if now - since < SHOWN_S:
                return f"the broker refuses messages on {topic}: {why}"
        return None

    def refused(self, topic: str, size: int, why: str) -> None:
        """Notes a refusal for `problem`. A size of 0 stands for any."""
        _put(self._refused, topic, (time.monotonic(), size, why))

    def postpone(self, topic: str) -> None:
        """Holds a topic back for a moment, so that what is sent again does not flood the broker."""
        _put(self._retry_at, topic, time.monotonic() + RETRY_S)

    def accepted(self, topic: str, size: int, acknowledged: bool) -> None:
        """Notes that a message has passed. Unless it was acknowledged, the broker may have dropped it."""
        if acknowledged:
            self._largest_accepted = max(self._largest_accepted, size)
        if topic in self._refused and size >= self._refused[topic][1]:
            del self._refused[topic]
        if self.is_suspect(topic, size):
            del self._suspects[topic]

    def expected(self, topic: str, size: int) -> Outcome | None:
        """The refusal that such a message would get now, or None if it is worth sending."""
        if not (self._suspects or self._retry_at):
            return None
        if self.is_blamed(topic, size):
            self.held_back(topic, size)
            by_size = self._suspects[topic].size > self._largest_accepted
            return Outcome.TOO_LARGE if by_size else Outcome.REFUSED
        return Outcome.REFUSED if time.monotonic() < self._retry_at.get(topic, 0.0) else None

    def is_suspect(self, topic: str, size: int) -> bool:
        """Whether such a message was on the wire at a hang-up, and none has passed since."""
        return topic in self._suspects and size >= self._suspects[topic].size

    def is_blamed(self, topic: str, size: int) -> bool:
        """Whether such a message is known to make the broker hang up, and is not yet due for a new try."""
        if not self.is_suspect(topic, size):
            return False
        suspect = self._suspects[topic]
        tries = suspect.hang_ups - HANG_UPS_TO_BLAME
        held_back_s = min(HELD_BACK_S, RETRY_S * 2 ** min(tries + 1, 10))
        return tries >= 0 and time.monotonic() - suspect.since < held_back_s

    def blame(self, topic: str, size: int) -> None:
        """Notes that such a message makes the broker hang up."""
        hang_ups = max(HANG_UPS_TO_BLAME, self._hang_ups(topic) + 1)
        _put(self._suspects, topic, _Suspect(size, hang_ups, time.monotonic()))

    def held_back(self, topic: str, size: int) -> None:
        """Keeps a blamed topic in `problem`, with the broker's own reason if it gave one."""
        _, size, why = self._refused.get(topic, (0, size, _HANGS_UP))
        self.refused(topic, size, why)

    def hung_up(self, unconfirmed: Sequence[tuple[str, int]]) -> bool:
        """Makes suspects of the topics and sizes that were on the wire. True if one was there alone."""
        alone = len(unconfirmed) == 1 and self.is_suspect(*unconfirmed[0])
        for topic, size in dict(sorted(unconfirmed)).items():  # The largest of each topic.
            earlier = self._hang_ups(topic)
            hang_ups = earlier + 1 if alone else min(earlier, HANG_UPS_TO_BLAME - 1)
            # One that the broker has shown it can take in size is refused for its topic, at any size.
            size = size if size > self._largest_accepted else 0
            _put(self._suspects, topic, _Suspect(size, hang_ups, time.monotonic()))
        return alone

    def _hang_ups(self, topic: str) -> int:
        return self._suspects[topic].hang_ups if topic in self._suspects else 0


def _put(by_topic: dict[str, Value], topic: str, value: Value) -> None:
    by_topic[topic] = value
    if len(by_topic) > MAX_TOPICS:
        del by_topic[next(iter(by_topic))]

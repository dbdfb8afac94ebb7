"""Limits how often others can make edged work, or write to its log."""

import logging
import time
from collections.abc import Callable

MAX_LOG_BURST = 10
LOG_EVERY_S = 60.0

log = logging.getLogger(__name__)


class Allowance:
    """A token bucket: it allows a burst, and then a steady rate."""

    def __init__(self, per_s: float, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_s, self._burst, self._clock = per_s, burst, clock
        self._tokens, self._counted_at = float(burst), clock()

    def take(self) -> bool:
        """Takes a token, or returns False if there is none."""
        now = self._clock()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_s)
        self._counted_at = now
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed


class RareLog:
    """Logs warnings of one kind at a limited rate, and counts the rest."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._allowance = Allowance(1 / LOG_EVERY_S, MAX_LOG_BURST)
        self._skipped = 0

    def warn(self, why: str) -> None:
        """Logs one warning, unless there have been too many."""
        if not self._allowance.take():
            self._skipped += 1
            return
        skipped = f" ({self._skipped} more were not logged)" if self._skipped else ""
        log.warning("mqtt: %s: %s%s", self._what, why, skipped)
        self._skipped = 0

"""Limits how often others can make edged work, or write to its log."""

import logging
import time

MAX_LOG_BURST = 10
LOG_EVERY_S = 60.0

log = logging.getLogger(__name__)


class TokenBucket:
    """A rate limit that allows a burst, and then a steady rate."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._counted_at = float(burst), time.monotonic()

    def take(self) -> bool:
        """Takes a token, or returns False if there is none."""
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_s)
        self._counted_at = now
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed


class RateLimitedLog:
    """Logs warnings of one kind at a limited rate, and counts the rest."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._bucket = TokenBucket(1 / LOG_EVERY_S, MAX_LOG_BURST)
        self._skipped = 0

    def warn(self, why: str) -> None:
        """Logs one warning, unless there have been too many."""
        if not self._bucket.take():
            self._skipped += 1
            return
        skipped = f" ({self._skipped} more were not logged)" if self._skipped else ""
        log.warning("mqtt: %s: %s%s", self._what, why, skipped)
        self._skipped = 0

"""Exponential back-off: when to try again after a failure."""

import math
import time


class Backoff:
    """A wait that grows with each failure in a row, up to a limit."""

    def __init__(self, first_s: float, longest_s: float, factor: float = 2.0) -> None:
        self.retry_at = -math.inf  # On the monotonic clock.
        self.failures = 0  # In a row.
        self._first_s, self._longest_s, self._factor = first_s, longest_s, factor
        self._next_s = first_s

    @property
    def is_due(self) -> bool:
        """Whether the wait is over."""
        return time.monotonic() >= self.retry_at

    def fail(self) -> float:
        """Starts the next wait, and returns its length in seconds."""
        wait_s, self._next_s = self._next_s, min(self._next_s * self._factor, self._longest_s)
        self.failures += 1
        self.postpone(wait_s)
        return wait_s

    def postpone(self, wait_s: float) -> None:
        """Starts a wait of this length, which is no step in the growth."""
        self.retry_at = time.monotonic() + wait_s

    def reset(self) -> None:
        """Ends the wait, and makes the next one the shortest again."""
        self.retry_at, self._next_s, self.failures = -math.inf, self._first_s, 0

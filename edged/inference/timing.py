"""How long to wait for a worker, and how long before trying again."""

import time

FIRST_TIMEOUT_S = 180.0  # Importing TensorFlow from an SD card, or a large model's first run.
LEAST_TIMEOUT_S = 4.0
EDGETPU_TIMEOUT_S = 7.0  # A USB Coral takes about 3 s to open, and a fault must show within 10 s.
DEVICE_RETRY_S = 2.0


class Patience:
    """A timeout that follows how long the same step took before."""

    def __init__(self) -> None:
        self._usual_s: float | None = None

    def timeout_s(self, work: float = 1.0) -> float:
        return FIRST_TIMEOUT_S if self._usual_s is None else LEAST_TIMEOUT_S + 10 * self._usual_s * work

    def record(self, seconds: float) -> None:
        """A slow turn counts at once, and is forgotten slowly."""
        self._usual_s = max(seconds, 0.95 * (self._usual_s or 0))

    def forget(self) -> None:
        """After a timeout, since the machine may only have become slower."""
        self._usual_s = None


class Backoff:
    """Quick after a lone failure, at most 5 s for two minutes or so, and then twice a minute."""

    _RECOVERED_AFTER_S = 5.0

    def __init__(self) -> None:
        self.failures = 0
        self._working_since: float | None = None

    def succeeded(self) -> None:
        self._working_since = time.monotonic()

    def next_delay_s(self) -> float:
        if self._working_since and time.monotonic() - self._working_since > self._RECOVERED_AFTER_S:
            self.failures = 0
        self._working_since = None
        self.failures += 1
        return min(5.0, 0.125 * 2.0**self.failures) if self.failures < 25 else 30.0

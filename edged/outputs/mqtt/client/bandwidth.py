"""Estimates how fast the link to the broker is, from the time that confirmations take."""

BACKLOG_S = 3.0  # Results and pictures may fill the link this far ahead of an event.
PICTURE_S = 2.0  # The part of that which one picture may take.
FIRST_BYTES_PER_S = 4000.0
MIN_BYTES_PER_S = 250.0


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

"""The `infer` commands that wait for one camera's next frame."""

import math
from collections.abc import Callable

from edged.core.errors import EdgedError, Overloaded
from edged.core.frame import Frame
from edged.core.report import Report

MAX_WAITING = 32
MAX_WAIT_S = 10.0

Reply = Callable[[Report | EdgedError], None]


class Triggers:
    """Answers each command with the first inferred frame that arrived after it. Not thread-safe."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, Reply]] = []  # With the monotonic time at which each came.
        self._started_through = -math.inf  # Commands up to this time have a frame in the worker.

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, now: float, reply: Reply) -> None:
        """Takes a command, or raises Overloaded."""
        if len(self._waiting) >= MAX_WAITING:
            raise Overloaded(f"{MAX_WAITING} infer commands are already waiting; try again later")
        self._waiting.append((now, reply))

    def want(self, frame: Frame) -> bool:
        """Whether a command is waiting for just such a frame."""
        return any(self._started_through < since <= frame.arrived for since, _ in self._waiting)

    def started(self, frame: Frame) -> None:
        """Notes that the frame is being inferred."""
        self._started_through = frame.arrived

    def start_over(self) -> None:
        """Notes that the frame being inferred has been given up."""
        self._started_through = -math.inf

    def answer(self, frame: Frame, outcome: Report | EdgedError) -> None:
        """Answers the commands that came before the frame."""
        self._end(frame.arrived, outcome)

    def expire(self, now: float) -> None:
        """Answers the commands that have waited too long with an error."""
        if self._waiting:
            late = EdgedError(
                f"no frame was inferred in {MAX_WAIT_S:g} s; see the camera and model in health"
            )
            self._end(now - MAX_WAIT_S, late)

    def fail(self, error: EdgedError) -> None:
        """Answers every command with an error."""
        self._end(math.inf, error)

    def _end(self, through: float, outcome: Report | EdgedError) -> None:
        while self._waiting and self._waiting[0][0] <= through:
            self._waiting.pop(0)[1](outcome)

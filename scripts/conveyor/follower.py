"""Prints messages as they come, until it is time to end."""

import math
import queue
import subprocess
import sys
import time

from paho.mqtt.client import MQTTMessage

from scripts.conveyor.daemon import TOPICS
from scripts.conveyor.transcript import Transcript

FIRST_RESULT_S = 30  # How long a run of a set length waits for one.
MAX_UNREAD = 1000  # Messages. Past it the subscriber waits, as while the terminal is paused.


class Follower:
    def __init__(self, seconds: int | None) -> None:
        self.inbox: queue.Queue[MQTTMessage] = queue.Queue(MAX_UNREAD)
        self.transcript = Transcript()
        self.interrupted = False
        self._seconds = seconds
        self._stream_began = math.inf

    def interrupt(self, *_: object) -> None:
        self.interrupted = True

    def follow(self, daemon: subprocess.Popen[bytes]) -> float | None:
        """Gives the stream's time at the end, or None if no result came."""
        started = time.monotonic()
        while not self.interrupted and time.monotonic() < self._deadline(started):
            self._show_next(0.1)
            if daemon.poll() is not None:
                self.drain()
                if not self.interrupted:  # Ctrl-C reaches the daemon too.
                    sys.exit(max(1, daemon.returncode))  # It has said why.
        return None if self.transcript.position_s is None else time.monotonic() - self._stream_began

    def drain(self) -> None:
        while self._show_next(0.5):
            pass

    def _deadline(self, started: float) -> float:
        if self._seconds is None:
            return math.inf
        if self.transcript.position_s is None:
            return started + FIRST_RESULT_S
        return self._stream_began + self._seconds

    def _show_next(self, timeout_s: float) -> bool:
        try:
            message = self.inbox.get(timeout=timeout_s)
        except queue.Empty:
            return False
        self.transcript.show(message.topic.removeprefix(TOPICS), message.payload)
        if self.transcript.position_s is not None:  # The least delayed result tells it best.
            self._stream_began = min(self._stream_began, time.monotonic() - self.transcript.position_s)
        return True

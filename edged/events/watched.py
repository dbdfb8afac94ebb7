"""The stretches of time in which each line was watched, gathered in memory since they grow all the time."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence

from edged.events.clock import Epoch
from edged.events.rows import MAX_SPAN_S, SpanRow

MAX_UNWRITTEN = 10_000  # Past it the oldest are lost to the history.
ADJOINING_S = 0.05


class WatchedTime:
    """Spans that the log's file lacks. Until they are written, their times are of uptime. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended: deque[SpanRow] = deque(maxlen=MAX_UNWRITTEN)
        self._growing: dict[tuple[str, str], SpanRow] = {}

    def add(self, camera: str, lines: Iterable[str], epoch: int, since_s: float, until_s: float) -> None:
        """Adds a stretch, to the span before it if the two adjoin."""
        with self._lock:
            for line in lines:
                span = self._growing.get((camera, line))
                adjoins = span and span.epoch == epoch and abs(since_s - span.end) < ADJOINING_S
                if span and adjoins and until_s - span.start <= MAX_SPAN_S:
                    self._growing[camera, line] = span._replace(end=until_s)
                else:
                    self._ended += [span] if span else []
                    self._growing[camera, line] = SpanRow(since_s, camera, line, epoch, until_s)

    def unwritten(self) -> list[SpanRow]:
        """All the spans, in uptime."""
        with self._lock:
            return [*self._ended, *self._growing.values()]

    def forget(self, written: Iterable[SpanRow], ended_before_s: float) -> None:
        """Drops the spans that are on disk, apart from those that may still grow."""
        with self._lock:
            done = set(written)
            self._ended = deque((span for span in self._ended if span not in done), MAX_UNWRITTEN)
            self._growing = {
                key: span
                for key, span in self._growing.items()
                if span not in done or span.end > ended_before_s
            }


def dated(spans: Iterable[SpanRow], epochs: Sequence[Epoch]) -> list[SpanRow]:
    """Spans with dates in place of uptimes."""
    offsets = {epoch.number: epoch.dated_by_s for epoch in epochs}
    return [
        span._replace(start=round(span.start + offsets[span.epoch], 3), end=span.end + offsets[span.epoch])
        for span in spans
        if span.epoch in offsets
    ]

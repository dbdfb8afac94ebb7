"""The way out of the cameras: events go to the log, and the output thread tells the outputs of everything."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.meters import Rate
from edged.core.problems import PASSING_S, Problems
from edged.core.report import Report
from edged.core.watchdog import heartbeat, start_thread
from edged.events.log import EventLog
from edged.events.writer import Writer
from edged.outputs.output import Output

MAX_REPORTS = 8  # Waiting, for each camera.
MAX_FRAME_BYTES = 32 * 2**20  # Of all waiting reports. Past it, each camera keeps only one.
MAX_DROPS_PER_S = 1.0  # More than this is no passing burst.

_DROPPING = "results come faster than they can be drawn and encoded, so some are dropped; lower fps"
_FAULT = "an output met a fault in edged; see the log, and please report it"

log = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    report: Report
    config: CameraConfig
    frame_bytes: int


class Dispatcher:
    """The output thread and its queue. Thread-safe, and no method but `close` waits.

    Only events pass through the log's writer, so a slow disk holds up no result.
    """

    def __init__(self, outputs: Sequence[Output], event_log: EventLog, problems: Problems) -> None:
        self.outputs = outputs
        self.dropped = 0  # Reports.
        self._problems = problems
        self._changed = threading.Condition()
        self._queue: deque[_Waiting | Callable[[], None]] = deque()
        self._drops = Rate()
        self._logged_at = -math.inf
        self._busy = self._closing = False
        problems.watch("output", lambda: _DROPPING if self._drops.per_second() > MAX_DROPS_PER_S else None)
        self._thread = start_thread("output", self._run)
        self.writer = Writer(
            event_log,
            problems,
            lambda events: self._call(partial(self._tell, lambda out: out.stored(events))),
        )

    @property
    def full(self) -> bool:
        """Whether too many events are waiting for the disk."""
        return self.writer.full

    @property
    def idle(self) -> bool:
        """Whether every output has been given everything, and has passed it on."""
        is_given = self.writer.idle and not self._queue and not self._busy
        return is_given and all(output.idle for output in self.outputs)

    def report(self, report: Report, config: CameraConfig) -> None:
        """Queues a report. Past the bounds the camera's oldest ones are dropped, but never their events."""
        if (events := self._annotated(report.events, report)) is not report.events:
            report = replace(report, events=tuple(events))
        with self._changed:
            self._queue.append(_Waiting(report, config, sum(p.nbytes for p in report.frame.picture.planes)))
            while self._drop_one(report.camera):
                self.dropped += 1
                self._drops.tick()
            self._changed.notify()
        self.writer.put(report.events)

    def events(self, events: Sequence[Event], about: Report | None = None) -> None:
        """Queues one camera's events that are part of no report. They may be `about` the frame of one."""
        self.writer.put(self._annotated(events, about and replace(about, events=tuple(events))))

    def after_events(self, work: Callable[[], None]) -> None:
        """Runs something once the events and notes so far are on disk, and the outputs have been told."""
        self.writer.then(partial(self._call, work))

    def close(self, deadline: float) -> None:
        """Stores and hands on what is waiting, and closes the outputs, as far as the time allows."""
        told = threading.Event()
        self.after_events(told.set)
        told.wait(deadline - time.monotonic())
        with self._changed:
            self._closing = True
            self._changed.notify()
        for output in self.outputs:
            output.close(deadline)
        self.writer.close(max(0.5, deadline + 0.5 - time.monotonic()))  # Last, for the outputs' cursors.

    def _annotated(self, events: Sequence[Event], report: Report | None) -> Sequence[Event]:
        for output in self.outputs:
            events = output.annotate(events, report)
        return events

    def _drop_one(self, camera: str) -> bool:
        reports = [each for each in self._queue if isinstance(each, _Waiting)]
        own = [each for each in reports if each.report.camera == camera]
        is_too_large = len(own) > 1 and sum(each.frame_bytes for each in reports) > MAX_FRAME_BYTES
        if is_over := is_too_large or len(own) > MAX_REPORTS:
            self._queue.remove(min(own[:-1], key=lambda each: bool(each.report.events)))
        return is_over

    def _call(self, work: Callable[[], None]) -> None:
        with self._changed:
            self._queue.append(work)
            self._changed.notify()

    def _run(self) -> None:
        while not self._closing:
            self._do_next()

    def _do_next(self) -> None:
        with self._changed:
            self._busy = False
            heartbeat(math.inf)
            self._changed.wait_for(lambda: self._queue or self._closing)
            heartbeat()
            if self._closing:
                return
            self._busy, item = True, self._queue.popleft()
        if isinstance(item, _Waiting):
            self._tell(lambda output: output.report(item.report, item.config))
        else:
            self._guarded(item)

    def _tell(self, give: Callable[[Output], None]) -> None:
        for output in self.outputs:
            self._guarded(partial(give, output))

    def _guarded(self, work: Callable[[], None]) -> None:
        """One output's fault must not stop the others."""
        try:
            work()
        except Exception:
            self._problems.report("output", _FAULT, "fault", PASSING_S)
            if time.monotonic() - self._logged_at >= PASSING_S:
                self._logged_at = time.monotonic()
                log.exception("an output failed")

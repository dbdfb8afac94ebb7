"""The thread that shares one model among its cameras."""

import threading
import time
from collections.abc import Sequence

from edged.pipeline.live import LiveCamera, Turn
from edged.pipeline.model import Model

ACTIVE_WEIGHT = 2  # Under overload, a camera with something in view gets this many turns for another's one.
SETTLE_INTERVAL_S = 0.25


class Loop:
    """While the worker runs one frame, the last is finished and the next is prepared."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._cameras: Sequence[LiveCamera] = ()
        self._next: Turn | None = None
        self._running: Turn | None = None
        self._wake = threading.Event()
        self._stopping = False
        self._advanced = self._settled = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="pipeline", daemon=True)
        self._thread.start()

    def serve(self, cameras: Sequence[LiveCamera]) -> None:
        for camera in cameras:
            camera.wake = self._wake.set
        self._cameras = cameras
        self._wake.set()

    def stalled_s(self) -> float:
        return time.monotonic() - self._advanced

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(0.5)

    def _run(self) -> None:
        while not self._stopping:
            self._wake.wait(SETTLE_INTERVAL_S)
            self._wake.clear()
            self._advance()
            self._advanced = time.monotonic()
            if self._advanced - self._settled >= SETTLE_INTERVAL_S:
                self._settle()

    def _advance(self) -> None:
        if (done := self._running) and all(future.done() for future in done.futures):
            self._running = None
            self._start_next()
            done.camera.finish(done)
        self._prepare_next()
        if self._running is None and self._next:
            self._start_next()
            self._wake.set()

    def _prepare_next(self) -> None:
        if (waiting := self._next) and waiting.camera.has_frame and not waiting.job.frame.backlog:
            self._next = waiting.camera.prepare(self._model)  # The newest frame wins, even now.
        if self._next is None:
            now = time.monotonic()
            ready = [camera for camera in self._cameras if camera.has_frame]
            ready.sort(key=lambda camera: (camera.served_at - now) * (ACTIVE_WEIGHT if camera.active else 1))
            self._next = next(filter(None, (camera.prepare(self._model) for camera in ready)), None)

    def _start_next(self) -> None:
        turn, self._next = self._next, None
        if turn:
            turn.camera.start(turn)
            for future in turn.futures:
                future.add_done_callback(lambda _: self._wake.set())
            self._running = turn if turn.futures else None

    def _settle(self) -> None:
        self._settled = time.monotonic()
        busy = [turn.camera for turn in (self._next, self._running) if turn]
        for camera in self._cameras:
            if camera not in busy:
                camera.settle()

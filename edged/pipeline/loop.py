"""The thread that drives a model's scheduler in real time."""

import threading
import time
from collections.abc import Sequence

from edged.core import watchdog
from edged.model.model import Model
from edged.pipeline.camera import Camera
from edged.pipeline.scheduler import Scheduler

TICK_S = 1.0  # How often it attends to the cameras that send nothing.


class Loop:
    """Advances the scheduler whenever a frame arrives or an inference ends."""

    def __init__(self, model: Model) -> None:
        self._scheduler = Scheduler(model, ())
        self._wake = threading.Event()
        self._stopping = False
        self._thread = watchdog.start_thread(f"models.{model.name}", self._run)

    def serve(self, cameras: Sequence[Camera]) -> None:
        """Sets the cameras that share the model."""
        for camera in cameras:
            camera.wake = self._wake
        self._scheduler.cameras = cameras
        self._wake.set()

    def stop(self) -> None:
        """Ends the thread, and waits for it briefly."""
        self._stopping = True
        self._wake.set()
        self._thread.join(0.5)

    def _run(self) -> None:
        scheduler, ticked = self._scheduler, time.monotonic()
        while not self._stopping:
            watchdog.heartbeat()
            self._wake.wait(TICK_S)
            self._wake.clear()
            before = scheduler.running
            if before and all(future.done() for future in before.futures):
                scheduler.finish(before)
            scheduler.advance()
            scheduler.queue_ahead()
            if (started := scheduler.running) and started is not before:
                for future in started.futures:
                    future.add_done_callback(lambda _: self._wake.set())
            if time.monotonic() - ticked >= TICK_S:
                ticked = time.monotonic()
                scheduler.tick()

"""Chooses which frame a model infers next. The daemon and `replay` both drive it."""

from collections.abc import Sequence

from edged.model.model import Model
from edged.pipeline.camera import Camera, InferenceRequest

# Under overload, a camera with something in view gets this many inferences for another's one.
ACTIVE_WEIGHT = 2


class Scheduler:
    """Shares one model among its cameras by weighted fair queueing. It has no thread and no clock.

    A camera's next frame is gated only after its last one has updated the tracks. Meanwhile another camera's
    frame is prepared, so that the worker does not wait.
    """

    def __init__(self, model: Model, cameras: Sequence[Camera]) -> None:
        self.cameras = cameras
        self.running: InferenceRequest | None = None
        self._model = model
        self._waiting: dict[Camera, InferenceRequest] = {}
        self._lead: dict[Camera, float] = {}  # How many inferences each has had beyond its share.

    def advance(self) -> None:
        """Prepares and starts all that it can. Call it when a frame arrives, and after `finish`."""
        self._prepare_next()
        while self.running is None and self._waiting:
            self._start_next()
            self._prepare_next()

    def finish(self, running: InferenceRequest) -> None:
        """Ends the running request. The next starts first, so that the worker is busy meanwhile."""
        self.running = None
        self._start_next(ahead_of=running.camera)
        running.camera.finish(running)

    def queue_ahead(self) -> None:
        """Lets the worker go straight on. With several cameras, it is too early to choose."""
        if self.running and len(self.cameras) == 1:
            for request in self._waiting.values():
                if not request.plan.gated:
                    request.camera.submit(request)

    def tick(self) -> None:
        """Lets each camera follow the time. Call it often, also while no frames come."""
        busy = {*self._waiting, self.running and self.running.camera}
        for camera in self.cameras:
            camera.tick(camera in busy)

    def _prepare_next(self) -> None:
        """Prepares no further than the first in line, since the others' frames would be old by then."""
        for camera in sorted(self.cameras, key=self._lead_of):
            waiting = self._waiting.get(camera)
            if camera.has_frame and self._may_gate(camera) and (waiting is None or _withdraw(waiting)):
                self._waiting.pop(camera, None)
                if request := camera.prepare(self._model):
                    self._waiting[camera] = request
            if camera in self._waiting:
                return

    def _may_gate(self, camera: Camera) -> bool:
        running = self.running
        return running is None or running.camera is not camera or not running.plan.gated

    def _start_next(self, ahead_of: Camera | None = None) -> None:
        """Starts the first in line, unless the camera `ahead_of` has a frame and is owed an inference."""
        if not self._waiting:
            return
        camera = min(self._waiting, key=self._lead_of)
        if ahead_of and ahead_of.has_frame and self._lead_of(ahead_of) < self._lead_of(camera):
            return
        request = self._waiting.pop(camera)
        camera.submit(request)
        if request.futures:
            camera.accept(request)
            self.running = request
            self._charge(request)

    def _lead_of(self, camera: Camera) -> float:
        return self._lead.get(camera, 0.0)

    def _charge(self, request: InferenceRequest) -> None:
        """Counts leads from the camera that is served, so that an idle camera builds up no credit."""
        served = self._lead_of(request.camera)
        self._lead = {camera: max(0.0, self._lead_of(camera) - served) for camera in self.cameras}
        self._lead[request.camera] = len(request.futures) / (ACTIVE_WEIGHT if request.camera.active else 1)


def _withdraw(request: InferenceRequest) -> bool:
    """Cancels a request so that a newer frame can replace it. False if it has started or is of a backlog."""
    return not request.frame.backlog and all(future.cancel() for future in request.futures)

"""A camera's whole pipeline on a recording, on the recording's own clock."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.source import Source
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.report import Report
from edged.core.tally import Tally
from edged.core.view import ViewStatus
from edged.model.model import Model
from edged.pipeline.camera import Camera
from edged.pipeline.scheduler import InferenceRequest, Scheduler
from edged.pipeline.view_check import ViewCheck
from edged.sources.feed import MAX_CATCH_UP_S
from edged.sources.reader import Reader
from edged.sources.video import read_to_end

ON_COMMAND_FPS = 5.0  # A recording holds no commands.


@dataclass(frozen=True)
class Step:
    """What one inferred frame of a recording gave, or one answer of a second model."""

    position_s: float
    report: Report | None  # None at the end of the recording.
    events: tuple[Event, ...]
    view: ViewStatus = field(default_factory=ViewStatus)


def replay(
    name: str,
    config: CameraConfig,
    model: Model,
    video: Path,
    inference_ms: float = 0.0,
    classifiers: Mapping[str, Model] | None = None,
) -> Iterator[Step]:
    """A step for each frame that is inferred, and a last one that ends what is still open.

    Each inference takes `inference_ms` of the recording's time, so frames are dropped as on a slower board.
    """
    fps = ON_COMMAND_FPS if config.on_command else config.fps
    config = config.model_copy(update={"source": Source("file", str(video)), "fps": fps})
    reader, camera, started = Reader(config), Camera(name, config, model, Tally(), classifiers), time.time()
    recorded = RecordedCamera(camera, reader, inference_ms / 1000)
    for frame in read_to_end(reader, video, recorded.is_behind):
        recorded.offer(replace(frame, time=started + frame.position_s))
        yield from recorded.take_steps()
    recorded.run_until(math.inf)
    yield from recorded.take_steps()
    yield Step(reader.timeline.newest_s, None, camera.interrupt(), recorded.view.status)


class RecordedCamera:
    """Drives the scheduler on a recording's clock, in place of a live camera's feed and loop."""

    def __init__(self, camera: Camera, reader: Reader, inference_s: float) -> None:
        self._camera, self._reader, self._inference_s = camera, reader, inference_s
        self.view = ViewCheck()
        self._scheduler = Scheduler(camera.model, [self])
        self._slot: Frame | None = None
        self._steps: deque[Step] = deque()
        self._now_s = self._inference_ends_s = self._catch_up_until_s = 0.0

    def offer(self, frame: Frame) -> None:
        """Lets time pass until the frame arrives, and puts it into the slot."""
        self.run_until(frame.position_s)
        if not frame.backlog:
            self._catch_up_until_s = self._now_s + MAX_CATCH_UP_S
        while self._slot and self._slot.backlog and self._inference_ends_s <= self._catch_up_until_s:
            self.run_until(self._inference_ends_s)
        self._slot = frame
        self._scheduler.advance()
        self.run_until(self._now_s)

    def run_until(self, position_s: float) -> None:
        """Ends each inference that would be over by then."""
        while (request := self._scheduler.running) and self._inference_ends_s <= position_s:
            self._now_s = self._inference_ends_s
            for simulated, real in zip(request.futures, self._camera.submit(request.job), strict=True):
                simulated.set_result(real.result())
            self._scheduler.advance()
        self._now_s = max(self._now_s, position_s)

    def is_behind(self) -> bool:
        """Whether a frame is still waiting when the newest packet arrives."""
        self.run_until(self._reader.timeline.newest_s)
        return self.has_frame

    def take_steps(self) -> Iterator[Step]:
        """The steps that have been finished since the last call."""
        while self._steps:
            yield self._steps.popleft()

    @property
    def has_frame(self) -> bool:
        """Whether a frame is waiting in the slot."""
        return self._slot is not None

    @property
    def active(self) -> bool:
        """Whether something is in view."""
        return bool(self._camera.scene.tracks)

    def prepare(self, model: Model) -> InferenceRequest | None:
        """Takes the waiting frame, and makes a request of it unless the gate skips it."""
        frame, self._slot = self._slot, None
        if frame is None:
            return None
        if self._camera.config.check_view:
            self.view.observe(frame)
        job = self._camera.prepare(frame)
        self._keep(*self._camera.classifiers.answers(wait=True))
        self._reader.decode_mode = self._camera.decode_mode
        return InferenceRequest(self, job) if job else None

    def submit(self, request: InferenceRequest) -> None:
        """Gives the request futures that `run_until` will end."""
        request.futures = request.futures or [Future() for _ in request.job.inputs]

    def accept(self, request: InferenceRequest) -> None:
        """Starts the request's time."""
        self._camera.gate.accept(request.job.look)
        self._inference_ends_s = self._now_s + len(request.futures) * self._inference_s

    def finish(self, request: InferenceRequest) -> None:
        """Updates the scene, and keeps the step."""
        report = self._camera.finish(request.job, [future.result() for future in request.futures])
        self._keep(report, *self._camera.classifiers.answers(wait=True))

    def _keep(self, *reports: Report) -> None:
        self._steps += [
            Step(report.frame.position_s, report, report.events, self.view.status) for report in reports
        ]

"""A camera's whole pipeline on a recording, on the recording's own clock."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.source import Source
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.report import Report
from edged.core.view import ViewStatus
from edged.events.marks import Mark
from edged.events.tally import Tally
from edged.model.model import Model
from edged.pipeline.camera import Camera
from edged.pipeline.coverage import CoverageStatus
from edged.pipeline.scheduler import Scheduler
from edged.sources.feed import MAX_CATCH_UP_S, RecordedFeed
from edged.sources.reader import read_to_end

ON_COMMAND_FPS = 5.0  # A recording holds no commands, so it is given this many a second.


@dataclass(frozen=True)
class Step:
    """What one inferred frame of a recording gave, or one answer of a second model."""

    position_s: float
    report: Report | None  # None for events that belong to no frame, as at the end of the recording.
    events: tuple[Event, ...]
    view: ViewStatus
    coverage: CoverageStatus
    watched_s: float  # So far.
    doubted_since_s: float = math.inf  # From where the view check may yet take the watching back.
    suppressed: int = 0  # Detections of marked things, so far.

    @property
    def watched_share(self) -> float:
        """Of the recording up to here."""
        return min(1.0, self.watched_s / self.position_s) if self.position_s > 0 else 0.0


def replay(
    name: str,
    config: CameraConfig,
    model: Model,
    video: Path,
    inference_ms: float = 0.0,
    classifiers: Mapping[str, Model] | None = None,
    marks: Sequence[Mark] = (),
) -> Iterator[Step]:
    """A step for each inferred frame and each change of coverage, and a last that ends what is open.

    Each inference takes `inference_ms` of the recording's time, so frames are dropped as on a slower board.
    """
    fps = ON_COMMAND_FPS if config.on_command else config.fps
    config = config.model_copy(update={"source": Source("file", str(video)), "fps": fps})
    models = {**(classifiers or {}), config.model or "": model}
    return _Replay(name, config, models, inference_ms).play(video, marks)


class _Replay:
    """Drives a camera and its scheduler on a recording's clock, and is that camera's output."""

    full = False

    def __init__(self, name: str, config: CameraConfig, models: Mapping[str, Model], inference_ms: float):
        self._camera = Camera(name, config, models, Tally(), self, None, feed := RecordedFeed(config))
        self._feed, self._scheduler = feed, Scheduler(self._camera.model, [self._camera])
        self._steps: list[Step] = []
        self._told = self._camera.coverage.status
        self._inference_s, self._inference_ends_s, self._catch_up_until_s = inference_ms / 1000, 0.0, 0.0

    def play(self, video: Path, marks: Sequence[Mark]) -> Iterator[Step]:
        self._camera.set_marks(marks)
        started = time.time()
        for frame in read_to_end(self._feed.reader, video, self._is_behind):
            self._offer(replace(frame, time=started + frame.position_s, arrived=frame.position_s))
            yield from self._steps
            self._steps.clear()
        self._run_until(math.inf)
        self._camera.coverage.conclude()
        self._run_until(self._feed.now_s)
        self._feed.ended = True
        self._camera.pause("offline")
        self._keep(self._feed.reader.timeline.newest_s, None, ())
        yield from self._steps

    def report(self, report: Report, config: CameraConfig) -> None:
        self._keep(report.frame.position_s, report, report.events)

    def events(self, events: Sequence[Event]) -> None:
        self._keep(self._feed.reader.timeline.newest_s, None, tuple(events))

    def _keep(self, position_s: float, report: Report | None, events: tuple[Event, ...]) -> None:
        coverage, view = self._camera.coverage, self._camera.view
        if not self._feed.ended:  # The end of a recording is no outage.
            self._told = coverage.status
        so_far = coverage.watched_s, view.doubted_since_s, self._camera.marks.total
        self._steps.append(Step(position_s, report, events, view.status, self._told, *so_far))

    def _offer(self, frame: Frame) -> None:
        """Lets time pass until the frame arrives, and hands it to the camera."""
        feed = self._feed
        self._run_until(frame.position_s)
        if not frame.backlog:
            self._catch_up_until_s = feed.now_s + MAX_CATCH_UP_S
        while feed.has_backlog and self._inference_ends_s <= self._catch_up_until_s:
            self._run_until(self._inference_ends_s)
        if self._camera.config.on_command:
            with suppress(EdgedError):  # It is refused where the daemon would refuse it.
                self._camera.infer(lambda _: None)
        feed.put(frame)
        self._advance()
        self._run_until(feed.now_s)

    def _is_behind(self) -> bool:
        """Whether a frame is still waiting when the newest packet arrives."""
        self._run_until(self._feed.reader.timeline.newest_s)
        return self._feed.has_frame

    def _run_until(self, position_s: float) -> None:
        """Ends each inference that would be over by then."""
        while self._scheduler.running and self._inference_ends_s <= position_s:
            self._feed.now_s = self._inference_ends_s
            self._advance(finish=True)
        if position_s < math.inf:
            self._feed.now_s = max(self._feed.now_s, position_s)
            self._scheduler.tick()
        if self._camera.coverage.status != self._told:
            self._keep(self._feed.now_s, None, ())

    def _advance(self, finish: bool = False) -> None:
        """Second models take no time here, and a frame that fails ends the replay."""
        before = self._scheduler.running
        if before and finish:
            self._scheduler.finish(before)
            self._camera.collect_classifications(wait=True)
        self._scheduler.advance()
        self._camera.collect_classifications(wait=True)
        if self._camera.error:
            raise self._camera.error
        if (started := self._scheduler.running) and started is not before:
            self._inference_ends_s = self._feed.now_s + len(started.futures) * self._inference_s

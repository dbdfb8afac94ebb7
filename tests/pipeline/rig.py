"""A real camera and scheduler, to which a test hands the frames."""

import time

from edged.config.camera import CameraConfig
from edged.core.frame import Frame, Picture
from edged.events.tally import Tally
from edged.pipeline.camera import Camera
from edged.pipeline.scheduler import Scheduler
from edged.sources.feed import RecordedFeed


class Rig:
    full = False

    def __init__(self, model, /, tally=None, **keys):
        config = CameraConfig.model_validate({"source": "0", **keys})
        self.feed, self.tally, self.told, self.reports = RecordedFeed(config), tally or Tally(), [], []
        models = {config.model or "": model}
        self.camera = Camera("door", config, models, self.tally, self, None, self.feed)
        self._scheduler, self._count = Scheduler(model, [self.camera]), 0

    @property
    def state(self):
        return self.tally.state(self.camera.config, self.camera.model.task)

    def report(self, report, _config):
        self.reports.append(report)
        self.events(report.events)

    def events(self, events):
        self.told += events
        for event in events:
            self.tally.apply(event)

    def show(self, rgb, frames=1):
        """Hands over the next of a stream's five frames a second, and gives any report of it.

        With more `frames`, the others are lost.
        """
        now_s, before = self._count / 5, len(self.reports)
        self.feed.now_s, self.feed.reader.last_frame = now_s, time.monotonic()
        self.feed.put(Frame(self._count, now_s, now_s, now_s, lambda: Picture((rgb,))))
        self._count += frames
        self.feed.reader.timeline.count = self._count
        self._scheduler.advance()
        if self._scheduler.running:
            self._scheduler.finish(self._scheduler.running)
        self.camera.collect_classifications(wait=True)
        self._scheduler.tick()
        return self.reports[-1] if len(self.reports) > before else None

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

    def __init__(self, model, tally=None, models=None, **keys):
        config = CameraConfig.model_validate({"source": "0", **keys})
        self.feed, self.tally, self.told, self.reports = RecordedFeed(config), tally or Tally(), [], []
        models = {config.model or "": model, **(models or {})}
        self.camera = Camera("door", config, models, self.tally, self, False, self.feed)
        self._scheduler, self._count = Scheduler(model, [self.camera]), 0

    def report(self, report, _config):
        self.reports.append(report)
        self.events(report.events)

    def events(self, events):
        self.told += events
        for event in events:
            self.tally.apply(event)

    def show(self, rgb):
        """Hands over the next frame, a fifth of a second after the last, and gives any report of it."""
        now_s, before = self._count / 5, len(self.reports)
        self.feed.now_s, self.feed.reader.last_frame = now_s, time.monotonic()
        self.feed.put(Frame(self._count, now_s, now_s, now_s, lambda: Picture((rgb,))))
        self._count += 1
        self._scheduler.advance()
        if self._scheduler.running:
            self._scheduler.finish(self._scheduler.running)
        self.camera.collect_classifications(wait=True)
        return self.reports[-1] if len(self.reports) > before else None

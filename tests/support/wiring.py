"""The event log and some outputs, joined as the daemon's `Service` joins them, with a test for a camera."""

import threading
import time
from functools import partial
from types import SimpleNamespace

from edged.core.problems import Problems
from edged.core.view import ViewStatus
from edged.daemon.commands import REMOTE
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.outputs.dispatcher import Dispatcher
from edged.outputs.output import Device
from edged.pipeline.coverage import Coverage


class Wiring:
    """`kinds` make the outputs from the device. Nothing is supervised unless the test does it."""

    task = "detect"  # Of every model.

    def __init__(self, config, *kinds):
        self.problems, self.commands, self._closed = Problems(), [], False
        self.log = EventLog(config, self.problems, SystemClocks())
        self.device = Device(config, None, self.log, self.problems, dict, self.commands.append, REMOTE)
        self.outputs = [kind(self.device) for kind in kinds]
        self.dispatcher = Dispatcher(self.outputs, self.log, self.problems)
        self.apply(config)

    def apply(self, config):
        model = SimpleNamespace(task=self.task)
        self.device.config, self.device.models = config, dict.fromkeys(config.models, model)
        self.dispatcher.writer.then(partial(self.log.configure, config))
        unseeing = {"status": "offline", "view": SimpleNamespace(status=ViewStatus()), "coverage": Coverage()}
        self.device.cameras = {
            name: SimpleNamespace(name=name, config=camera, model=model, **unseeing)
            for name, camera in config.cameras.items()
        }
        for output in self.outputs:
            output.configure()

    def events(self, events):
        """Waits until the outputs have been told of these, and returns the payloads of the last hundred."""
        told = threading.Event()
        self.dispatcher.events(events)
        self.dispatcher.after_events(told.set)
        assert told.wait(60)
        return self.log.recent(len(events))

    def problem(self, part):
        return self.problems.current().get(part)

    def close(self, within_s=30):
        if not self._closed:
            self._closed = True
            self.device.stop_serving()
            self.dispatcher.close(time.monotonic() + within_s)

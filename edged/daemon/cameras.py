"""The running cameras, and a loop for each model that they use. A new config changes only what differs."""

import time
from concurrent.futures import Executor
from datetime import datetime
from functools import partial

from edged.config.camera import CameraConfig
from edged.daemon.views import CameraViews
from edged.events.clock import EARLIEST_TRUE_TIME
from edged.model.model import Model
from edged.outputs.output import Device
from edged.pipeline.camera import Camera, CameraOutput
from edged.pipeline.loop import Loop

MAX_GAP_S = 60.0  # A longer time between two calls of `supervise` was not watched.


class Cameras:
    """Keeps the device's cameras in step with its config, its pauses and their hours. For the main thread."""

    def __init__(self, device: Device, output: CameraOutput, disk: Executor) -> None:
        self._device, self._output = device, output
        self._views = CameraViews(device.config.state_dir, disk)
        self._loops: dict[Model, Loop] = {}
        self._supervised_at = time.monotonic()

    @property
    def finished(self) -> bool:
        """Whether every camera is a file that has ended."""
        cameras = self._device.cameras
        return bool(cameras) and all(camera.finished for camera in cameras.values())

    def configure(self) -> None:
        """Makes, changes and removes cameras. A new one infers nothing until `serve` is called."""
        device, cameras = self._device, {}
        for name in device.cameras.keys() - device.config.cameras.keys():
            device.cameras[name].pause()
            device.problems.forget(f"cameras.{name}")
        view_checks = self._views.configure(device.config.cameras)
        for name, config in device.config.cameras.items():
            if camera := device.cameras.get(name):
                camera.configure(config, device.models)
            else:
                paused = self._should_pause(name, config)
                camera = Camera(name, config, device.models, device.log.tally(name), self._output, paused)
                device.problems.watch(f"cameras.{name}", partial(getattr, camera, "problem"))
            cameras[name], camera.view = camera, view_checks[name]
        device.cameras = cameras

    def serve(self) -> None:
        """Gives each model's loop its cameras."""
        cameras, old = self._device.cameras.values(), self._loops
        self._loops = {model: old.get(model) or Loop(model) for model in {each.model for each in cameras}}
        for model, loop in self._loops.items():
            loop.serve([camera for camera in cameras if camera.model is model])
        for model in old.keys() - self._loops.keys():
            old[model].stop()

    def supervise(self) -> None:
        """Pauses and resumes the cameras, and saves their views and the time that they watched."""
        log, since, now = self._device.log, self._supervised_at, time.monotonic()
        self._supervised_at = now
        for name, camera in self._device.cameras.items():
            if not self._should_pause(name, camera.config):
                camera.resume()
            elif camera.status != "paused":
                camera.pause()
            can_count = (camera.status, camera.view.status.view, camera.problem) == ("online", "ok", None)
            if can_count and camera.model.ready and now - since < MAX_GAP_S:
                log.add_watched(name, camera.config.lines, since, now)
        if not log.failure:  # Otherwise the state folder is another daemon's, or failing.
            self._views.save_if_due()

    def pause(self) -> None:
        """Ends every track, and lets go of the sources."""
        for camera in self._device.cameras.values():
            camera.pause()

    def join(self, deadline: float) -> None:
        """Waits until that monotonic time for the sources to close."""
        for camera in self._device.cameras.values():
            camera.join(max(0.0, deadline - time.monotonic()))

    def _should_pause(self, name: str, config: CameraConfig) -> bool:
        return self._device.log.is_paused(name) or not is_open(config, time.time())


def is_open(config: CameraConfig, now: float) -> bool:
    """Whether a camera is within its hours. While the date is unknown, it is."""
    if config.hours is None or now < EARLIEST_TRUE_TIME:
        return True
    time.tzset()  # The C library would keep the time zone of the start.
    return datetime.fromtimestamp(now) in config.hours

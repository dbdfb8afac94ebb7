"""The running cameras, and a loop for each model that they use. A new config changes only what differs."""

import hashlib
import logging
import time
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError
from edged.daemon.views import CameraViews
from edged.events.clock import is_open
from edged.events.marks import Mark, read_marks
from edged.model.model import Model
from edged.outputs.output import Device
from edged.pipeline.camera import Camera, CameraOutput
from edged.pipeline.coverage import Reason
from edged.pipeline.loop import Loop
from edged.pipeline.unseen import unseen_settings

log = logging.getLogger(__name__)


class Cameras:
    """Keeps the device's cameras in step with its config, its pauses and their hours. For the main thread."""

    def __init__(self, device: Device, output: CameraOutput, disk: Executor) -> None:
        self._device, self._output = device, output
        self._views = CameraViews(device.config.state_dir, disk)
        self._loops: dict[Model, Loop] = {}

    @property
    def finished(self) -> bool:
        """Whether every camera is a file that has ended."""
        cameras = self._device.cameras
        return bool(cameras) and all(camera.finished for camera in cameras.values())

    def configure(self) -> None:
        """Makes, changes and removes cameras. A new one infers nothing until `serve` is called."""
        device, cameras = self._device, {}
        for name in device.cameras.keys() - device.config.cameras.keys():
            self._stop(device.cameras[name])
            device.problems.forget(f"cameras.{name}")
        view_checks = self._views.configure(device.config.cameras)
        for name, config in device.config.cameras.items():
            if camera := device.cameras.get(name):
                camera.configure(config, device.models)
            else:
                paused = self._pause_reason(name, config)
                camera = Camera(name, config, device.models, device.log.tally(name), self._output, paused)
                camera.coverage.dark_s = 3600 * (device.log.recall(f"dark_hours/{name}") or 0)
                if device.log.recall(f"unseen/{name}") == _unseen_identity(camera):
                    camera.unseen.carry_over()
                _log_pause(name, paused)
                device.problems.watch(f"cameras.{name}", partial(getattr, camera, "problem"))
            cameras[name], camera.view = camera, view_checks[name]
        device.cameras = cameras
        with suppress(EdgedError):
            load_marks(device)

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
        for name, camera in self._device.cameras.items():
            if not (reason := self._pause_reason(name, camera.config)):
                camera.resume()
            elif (camera.status, camera.coverage.status.reason) != ("paused", reason):
                camera.pause(reason)
                _log_pause(name, reason)
            self._save_coverage(camera)
        if not self._device.log.failure:  # Otherwise the state folder is another daemon's, or failing.
            self._views.save_if_due()

    def pause(self) -> None:
        """Ends every track, and lets go of the sources."""
        for camera in self._device.cameras.values():
            self._stop(camera)

    def join(self, deadline: float) -> None:
        """Waits until that monotonic time for the sources to close."""
        for camera in self._device.cameras.values():
            camera.join(max(0.0, deadline - time.monotonic()))

    def _stop(self, camera: Camera) -> None:
        camera.pause("offline")
        self._save_coverage(camera)

    def _save_coverage(self, camera: Camera) -> None:
        """The dark hours are kept too, or a board that is off every night would never find a taped lens."""
        for since, until in camera.coverage.take_watched():
            self._device.log.add_watched(camera.name, camera.config.lines, since, until)
        self._device.log.remember(f"dark_hours/{camera.name}", camera.coverage.dark_s // 3600 or None)
        unseen = _unseen_identity(camera) if camera.unseen.is_raised else None
        self._device.log.remember(f"unseen/{camera.name}", unseen)

    def _pause_reason(self, name: str, config: CameraConfig) -> Reason | None:
        if self._device.log.is_paused(name):
            return "paused"
        return None if is_open(config.hours, self._device.config.location, time.time()) else "closed"


def load_marks(device: Device) -> list[Mark]:
    """Gives the cameras the marks of the state folder. A file that cannot be read is a problem too."""
    try:
        marks = read_marks(device.log.reader.folder)
    except EdgedError as error:
        device.problems.report("marks", str(error))
        raise
    device.problems.report("marks", None)
    for camera in device.cameras.values():
        camera.set_marks(marks)
    return marks


def _unseen_identity(camera: Camera) -> str:
    """Tells whether a stored `unseen` still applies. It is a hash, since a source may hold a secret."""
    config = camera.model.config
    model = camera.model.info.sha256, config.decoder, config.fit, config.normalize, config.channels
    return hashlib.sha256(ascii((model, unseen_settings(camera.config))).encode()).hexdigest()


def _log_pause(name: str, reason: Reason | None) -> None:
    if reason == "paused":
        log.warning("cameras.%s: paused by a command, and not watching; to end that, run: edged resume", name)

"""What runs: the cameras, a loop for each model, and the outputs. A new config changes only what differs."""

import gc
import time
from collections.abc import Iterator
from functools import partial

from edged.config.camera import CameraConfig
from edged.core import watchdog
from edged.core.errors import EdgedError, suggestion
from edged.daemon.memory import return_free_memory
from edged.daemon.outputs import DaemonOutputs
from edged.daemon.reload.loaded_config import LoadedConfig
from edged.daemon.saving import Saving
from edged.daemon.timetable import due_resets, is_open, local_now
from edged.daemon.views import CameraViews
from edged.model.model import Model
from edged.outputs.mqtt.commands import Command
from edged.outputs.mqtt.publisher import CameraEntry
from edged.pipeline.camera import Camera
from edged.pipeline.loop import Loop

FINISH_MEDIA_S = 1.0  # Of the few seconds that a stop may take.
MAX_STALL_S = 15.0


class Parts:
    """The running parts. One thread changes them, and replaces whole dictionaries so that others can read."""

    def __init__(self, candidate: LoadedConfig, broker: DaemonOutputs) -> None:
        self.candidate, self.outputs = candidate, broker
        self.cameras: dict[str, Camera] = {}
        self._views = CameraViews(candidate.config.state_dir)
        self._saving = Saving(
            candidate.config.state_dir,
            broker,
            lambda: sink.history if (sink := broker.history_sink) else None,
        )
        self._loops: dict[Model, Loop] = {}

    def apply(self, candidate: LoadedConfig) -> None:
        """Switches to a loaded config, and keeps the cameras and loops that it leaves unchanged."""
        config, models, outbox = candidate.config, candidate.models, self.outputs.outbox
        for name in self.cameras.keys() - config.cameras.keys():
            self.cameras[name].pause()
        cameras, served = {}, {model: list[Camera]() for model in models.values()}
        view_checks = self._views.configure(config.cameras)
        for name, settings in config.cameras.items():
            outlet = self._saving.outlet(name)
            if camera := self.cameras.get(name):
                self._saving.configure(name, settings, camera.ring)
                camera.configure(settings, models)
            else:
                paused = self._should_pause(name, settings)
                camera = Camera(name, settings, models, outbox.tally(name), outlet, paused)
                self._saving.configure(name, settings, camera.ring)
                outlet.follow(None if paused else settings)
            cameras[name], camera.view = camera, view_checks[name]
            served[camera.model].append(camera)
        old, old_loops = self.candidate, self._loops
        self.candidate, self.cameras = candidate, cameras
        self._loops = {model: old_loops.get(model) or Loop(model) for model in served if served[model]}
        for model, loop in self._loops.items():
            loop.serve(served[model])
        for model in old_loops.keys() - self._loops.keys():
            old_loops[model].stop()
        old.close(but_for=candidate)
        gc.collect()  # A camera and its feed refer to each other, and hold whole frames.
        return_free_memory()

    def infer(self, command: Command) -> None:
        """Passes an `infer` command to its camera, which will answer it."""
        answer = partial(self.outputs.answer, command)
        try:
            names = self._addressed(command)
            if len(names) != 1:
                raise EdgedError(
                    f"infer needs one camera; name it as camera: {', '.join(names) or 'there is none'}"
                )
            self.cameras[names[0]].infer(answer)
        except EdgedError as error:
            answer(error)

    def _addressed(self, command: Command) -> list[str]:
        if command.camera is not None and command.camera not in self.cameras:
            hint = suggestion(command.camera, self.cameras)
            raise EdgedError(f"there is no camera named {command.camera!a:.70}{hint}")
        return [command.camera] if command.camera else list(self.cameras)

    def carry_out(self, command: Command) -> None:
        """Carries out a command for one camera or for all. Raises EdgedError."""
        blind, closed = [], []
        for name in self._addressed(command):
            camera = self.cameras[name]
            if command.name == "reset_counts":
                self.outputs.reset_counts(name)
            elif command.name == "accept_view":
                camera.accept_view()
            elif command.name != "snapshot":
                self.outputs.outbox.set_paused(name, command.name == "pause")
                self.follow_timetable()
                if command.name == "resume" and camera.status == "paused":
                    closed.append(name)
            elif camera.config.private:
                blind.append(f"{name} is private")
            elif frame := camera.frame:
                report = camera.report
                self.outputs.snapshot(name, frame, report.prediction if report else None, camera.config)
            else:
                blind.append(f"{name} is {camera.status}")
        if blind:
            raise EdgedError(f"there is no picture: {', '.join(blind)}")
        if closed:
            raise EdgedError(f"{', '.join(closed)} will run when its hours: begin, and is outside them now")

    def follow_timetable(self) -> None:
        """Pauses and resumes the cameras, and resets the counts that are due. Call it often."""
        for name, camera in self.cameras.items():
            if not self._should_pause(name, camera.config):
                camera.resume()
            elif camera.status != "paused":
                camera.pause()
        self._saving.follow(self.cameras)
        for name, line in due_resets(self.candidate.config.cameras, self.outputs.outbox, local_now()):
            self.outputs.reset_counts(name, line)

    def _should_pause(self, name: str, config: CameraConfig) -> bool:
        return self.outputs.outbox.paused(name) or not is_open(config, local_now())

    def keep_views(self) -> None:
        """Publishes each camera's view, and saves what has been learnt of it. Call it often."""
        if publisher := self.outputs.publisher:
            for name, camera in self.cameras.items():
                publisher.camera_view(name, camera.view.status)
        if self.outputs.outbox.persistent:  # Otherwise the state folder is another daemon's, or failing.
            self._views.save_if_due()

    def watched(self) -> dict[str, CameraConfig]:
        """The cameras that would see and count what came by now."""
        models = self.candidate.models
        return {
            name: camera.config
            for name, camera in self.cameras.items()
            if (camera.status, camera.view.status.view, camera.problem) == ("online", "ok", None)
            and models[camera.config.model or ""].ready
        }

    def problems(self) -> Iterator[tuple[str, str | None]]:
        """Each part's name, with its problem or None."""
        yield from ((f"cameras.{name}", camera.problem) for name, camera in self.cameras.items())
        yield from ((f"models.{name}", model.problem) for name, model in self.candidate.models.items())
        yield from self.outputs.problems()
        yield from self._saving.problems()

    def stalled(self) -> list[str]:
        """The parts whose loops have stopped advancing."""
        return [
            part for part, stalled_s in self.outputs.stalls() if stalled_s > MAX_STALL_S
        ] + watchdog.stalled()

    @property
    def finished(self) -> bool:
        """Whether every camera is a file that has ended."""
        return bool(self.cameras) and all(camera.finished for camera in self.cameras.values())

    def close(self) -> None:
        """Stops the cameras and the outputs."""
        for camera in self.cameras.values():
            camera.pause()
        self._saving.close(time.monotonic() + FINISH_MEDIA_S)
        self.outputs.close()
        deadline = time.monotonic() + 0.5
        for camera in self.cameras.values():
            camera.join(max(0.0, deadline - time.monotonic()))


def camera_entries(candidate: LoadedConfig) -> dict[str, CameraEntry]:
    """Each camera's settings and task, as the outputs need them."""
    return {
        name: CameraEntry(camera, candidate.models[camera.model or ""].task)
        for name, camera in candidate.config.cameras.items()
    }

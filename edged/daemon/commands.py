"""The daemon's commands, whether they come over MQTT or through the control socket."""

import base64
import time
from collections import ChainMap
from collections.abc import Callable
from functools import partial

from edged.core.commands import Command
from edged.core.errors import ConfigError, EdgedError, suggestion
from edged.core.events import Event
from edged.core.payloads import Json, report_json
from edged.core.report import Report
from edged.daemon import undrawn
from edged.daemon.cameras import load_marks
from edged.daemon.reload.page_save import start_saving
from edged.daemon.reload.reloader import Reloader
from edged.events.marks import CHANGES
from edged.outputs.alerts.output import AlertsOutput
from edged.outputs.dispatcher import Dispatcher
from edged.outputs.mqtt.output import MqttOutput
from edged.outputs.output import Device
from edged.outputs.web.credentials import token_of
from edged.pipeline.camera import Camera


class Commands:
    """Carries out commands on the main thread. Each method replies, now or later, or raises EdgedError."""

    def __init__(
        self,
        device: Device,
        dispatcher: Dispatcher,
        mqtt: MqttOutput,
        alerts: AlertsOutput,
        reloader: Reloader,
        supervise: Callable[[], None],
    ) -> None:
        self._device, self._dispatcher, self._mqtt = device, dispatcher, mqtt
        self._alerts, self._reloader, self._supervise = alerts, reloader, supervise

    def run(self, command: Command) -> None:
        """Carries out a command of the table."""
        try:
            if command.name not in TABLE:
                raise EdgedError(f"the running daemon has no command {command.name!a:.70}", fix="restart it")
            TABLE[command.name](self, command)
        except EdgedError as error:
            self._reply(command, error)

    def _pause(self, command: Command) -> None:
        for camera in self._addressed(command):
            self._device.log.set_paused(camera.name, True)
        self._reply(command, {})

    def _resume(self, command: Command) -> None:
        for camera in self._addressed(command):
            self._device.log.set_paused(camera.name, False)
        self._supervise()
        if closed := [camera.name for camera in self._addressed(command) if camera.status == "paused"]:
            raise EdgedError(f"{', '.join(closed)} will run when its hours: begin, and is outside them now")
        self._reply(command, {})

    def _snapshot(self, command: Command) -> None:
        blind = []
        for camera in self._addressed(command):
            if camera.config.private:
                blind.append(f"{camera.name} is private")
            elif not camera.config.snapshots:
                blind.append(f"{camera.name} has snapshots off; set its snapshots: on_command")
            elif not self._mqtt.snapshot_now(camera):
                blind.append(f"{camera.name} is {camera.status}")
        if blind:
            raise EdgedError(f"there is no picture: {', '.join(blind)}")
        self._reply(command, {})

    def _reset_counts(self, command: Command) -> None:
        for camera in self._addressed(command):
            self._dispatcher.writer.then(partial(self._device.log.reset_counts, camera.name))
        self._reply(command, {})

    def _reload(self, command: Command) -> None:
        self._reloader.request(lambda error: self._reply(command, ConfigError(error) if error else {}))

    def _infer(self, command: Command) -> None:
        """It changes nothing, so its reply does not wait for the disk."""
        if len(cameras := self._addressed(command)) != 1:
            names = ", ".join(camera.name for camera in cameras) or "there is none"
            raise EdgedError(f"infer needs one camera; name it as camera: {names}")

        def answer(seen: Report | EdgedError) -> None:
            command.reply(seen if isinstance(seen, EdgedError) else {"result": report_json(seen)})
            if cameras[0].config.record_commands:
                event = _inferred(command, cameras[0].name, seen)
                self._dispatcher.events([event], seen if isinstance(seen, Report) else None)

        try:
            cameras[0].infer(answer)
        except EdgedError as error:
            answer(error)

    def _accept_view(self, command: Command) -> None:
        for camera in self._addressed(command):
            camera.accept_view()
        self._reply(command, {})

    def _health(self, command: Command) -> None:
        command.reply(self._device.health())

    def _history(self, command: Command) -> None:
        """Writes all that is known, for a program that is about to read the file."""

        def flush() -> None:
            (log := self._device.log).flush()
            command.reply({"state_dir": str(self._device.config.state_dir), "problem": log.failure})

        self._dispatcher.writer.then(flush)

    def _page(self, command: Command) -> None:
        config = self._device.config
        if config.http is None:
            raise EdgedError("the live page is off", fix="turn it on with: edged set http true")
        command.reply({"listen": config.http.listen, "token": token_of(config.http, config.state_dir)})

    def _save(self, command: Command) -> None:
        start_saving(self._device, command)

    def _picture(self, command: Command) -> None:
        subject = undrawn.find_subject(self._device.config, command.subject or "")
        camera = self._device.cameras[subject.camera]
        frame, report, jpegs = camera.frame, camera.report, []
        if frame and command.name == "picture":
            jpegs = [subject.jpeg(frame)]
        elif frame and report:
            jpegs = undrawn.object_jpegs(report)
        command.reply({"jpegs": frame and [base64.b64encode(each).decode() for each in jpegs]})

    def _test_alert(self, command: Command) -> None:
        self._reply(command, self._alerts.test(command.subject or ""))

    def _marks(self, command: Command) -> None:
        """Lists the marks, after making or undoing that of an event."""

        def carry_out() -> Json | EdgedError:
            try:
                if change := CHANGES.get(command.name):
                    change(self._device.log.reader, command.subject or "")
                marks = load_marks(self._device)
            except EdgedError as error:
                return error
            counts = ChainMap(*(camera.marks.suppressed for camera in self._device.cameras.values()))
            return {"marks": [mark.payload(counts.get(mark.id)) for mark in marks]}

        self._dispatcher.writer.then(lambda: command.reply(carry_out()))

    def _addressed(self, command: Command) -> list[Camera]:
        cameras = self._device.cameras
        if command.subject is not None and command.subject not in cameras:
            raise EdgedError(
                f"there is no camera named {command.subject!a:.70}{suggestion(command.subject, cameras)}"
            )
        return [cameras[command.subject]] if command.subject else list(cameras.values())

    def _reply(self, command: Command, outcome: Json | EdgedError) -> None:
        """Replies once the statuses that the command changed are published, and its changes are on disk."""
        self._supervise()
        self._dispatcher.after_events(partial(command.reply, outcome))


def _inferred(command: Command, camera: str, seen: Report | EdgedError) -> Event:
    """The record of an `infer` command: the first thing in its result, or why it has none."""
    event = partial(Event, "inferred", camera, command_id=command.id)
    if isinstance(seen, EdgedError):
        return event(time.time(), 0.0, "unknown", 0.0, error=str(seen))
    found, event = seen.prediction, partial(event, seen.frame.time, seen.frame.position_s)
    firsts = [
        *(event(each.label, each.score, box=each.box) for each in found.detections[:1]),
        *(event(each.label, each.score) for each in found.classes[:1]),
        *(event(each.label, each.share) for each in found.segments[:1]),
    ]
    return firsts[0] if firsts else event("nothing" if found.task in ("detect", "pose") else "unknown", 0.0)


# These may come over MQTT. None can name a file or change the configuration.
REMOTE: dict[str, Callable[[Commands, Command], None]] = {
    "pause": Commands._pause,
    "resume": Commands._resume,
    "snapshot": Commands._snapshot,
    "reset_counts": Commands._reset_counts,
    "reload": Commands._reload,
    "infer": Commands._infer,
    "accept_view": Commands._accept_view,
}
TABLE = REMOTE | {
    "health": Commands._health,
    "history": Commands._history,
    "picture": Commands._picture,
    "objects": Commands._picture,
    "page": Commands._page,
    "test_alert": Commands._test_alert,
    "save": Commands._save,
    **dict.fromkeys(("marks", *CHANGES), Commands._marks),
}

"""The output that applies the rules, stores each alert with its picture, and has it sent."""

import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import SecretStr

from edged.config.alerts import MAX_RETRY_S
from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.files import make_private_folder, write_atomically
from edged.core.memory import return_free_memory
from edged.core.payloads import Json
from edged.core.problems import PASSING_S
from edged.core.report import Report
from edged.events.log import StoredEvent
from edged.events.queries import MEDIA_FOLDER
from edged.events.tally import Tally
from edged.imaging.draw import draw, encode_jpeg
from edged.outputs.alerts.rules import Observation, Rules
from edged.outputs.alerts.sender import FOLDER, Sender, cursor_name
from edged.outputs.alerts.sightings import Sighting, Sightings, present_sighting
from edged.outputs.dispatcher import Dispatcher
from edged.outputs.output import Device, Output
from edged.pipeline.camera import Camera
from edged.pipeline.privacy import public_frame, series_tag

NOTE = "alerts"
UNSENT = "unsent"  # The folder of the pictures that no history keeps.
TIDY_S = 10.0  # How often it is emptied.
MAX_UNSAVED = 8  # Pictures that wait for the disk. Each holds a frame.


class AlertsOutput(Output):
    """An alert is stored in one commit with the event that caused it, and with the start of its cooldown."""

    def __init__(self, device: Device, dispatcher: Dispatcher) -> None:
        super().__init__(device)
        self._dispatcher, self._lock = dispatcher, threading.RLock()
        self._rules = Rules(
            device.config, lambda: device.log.clock.stamp(), lambda s: device.log.clock.age_s(s)
        )
        self._noted: Json = device.log.recall(NOTE) or {}
        self._rules.restore(self._noted, time.monotonic())
        self._senders: dict[SecretStr, Sender] = {}
        self._sightings: dict[str, Sightings] = {}
        # The log's own tallies wait for the disk, and so can be seconds behind the picture.
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._folder, self._tidy_at = device.config.state_dir / MEDIA_FOLDER, 0.0
        self._has_unsent = device.log.is_usable  # An earlier run may have left some.
        self._room = threading.Semaphore(MAX_UNSAVED)

    @property
    def idle(self) -> bool:
        """Whether each service has its alerts, or has just refused one."""
        return all(sender.idle for sender in self._senders.values())

    def configure(self) -> None:
        """Applies the rules. What waits for an address goes when that is removed."""
        device, old = self._device, self._senders
        alerts = device.config.alerts
        with self._lock:
            for name in self._rules.config.alerts.keys() - alerts.keys():
                device.problems.forget(f"alerts.{name}")
            self._rules.configure(device.config)
            self._sightings = {name: self._sightings.get(name) or Sightings() for name in device.cameras}
        addresses = {address for alert in alerts.values() for address in alert.send}
        self._senders = {each: old.get(each) or Sender(device, each, self._counts) for each in addresses}
        for address in old.keys() - addresses:
            old[address].close()
        for name in set(device.log.outputs) - set(map(cursor_name, addresses)):
            if name.startswith(f"{FOLDER}/"):
                device.log.cursor(name).discard()
        for name in alerts:
            device.problems.watch(f"alerts.{name}", partial(self._problem, name))

    def supervise(self) -> None:
        """Fires what has held for long enough, and wakes the senders that are due."""
        device = self._device
        if not all(alert.when.is_event for alert in device.config.alerts.values()):
            cameras = {name: self._observe(camera) for name, camera in device.cameras.items()}
            problems = device.problems.current()
            with self._lock:
                for alert in list(self._rules.due(cameras, problems, time.monotonic())):
                    self._store(alert)
                self._note()
        if self._has_unsent and time.monotonic() > self._tidy_at:
            self._tidy_at = time.monotonic() + TIDY_S
            self._dispatcher.writer.then(self._delete_sent)
        self.stored(())

    def annotate(self, events: Sequence[Event], report: Report | None) -> Sequence[Event]:
        """Puts each alert after the event that causes it."""
        with self._lock:
            for event in events:
                self._tallies[event.camera].apply(event)
            if not self._rules.config.alerts or any(event.alert for event in events):
                return events
            all_events, sightings, seen = list(self._rules.with_alerts(events)), self._sightings, None
            for index, event in enumerate(all_events):
                if event.alert:
                    all_events[index] = self._fired(event, seen)
                else:
                    seen = sightings[event.camera].of(event, report) if event.camera in sightings else None
            if report and report.camera in sightings:
                sightings[report.camera].follow(report, self._rules.config.alerts.values())
            if len(all_events) == len(events):
                return events
            self._note()
            return all_events

    def stored(self, events: Sequence[StoredEvent]) -> None:
        """Wakes the senders."""
        for sender in self._senders.values():
            sender.wake()

    def health(self) -> Json:
        """How often each alert has fired, and how many deliveries succeeded or were given up."""
        keys, names = ("fired", "sent", "dropped"), self._device.config.alerts
        return (
            {"alerts": {name: {key: self._counts[name, key] for key in keys} for name in names}}
            if names
            else {}
        )

    def close(self, deadline: float) -> None:
        """Gives the senders until then. The rest goes out at the next start."""
        while not self.idle and time.monotonic() < deadline:
            self.stored(())
            time.sleep(0.02)

    def test(self, name: str) -> Json:
        """Stores a test, with the present picture. No sender takes it, and it starts no cooldown."""
        if not (alert := self._device.config.alerts.get(name)):
            raise EdgedError(f"the running daemon has no alert {name!a:.70}", fix="run: edged reload")
        cameras = () if alert.when.problem else alert.when.camera or self._device.cameras
        camera, message = next(iter(cameras), ""), f"This is a test of {name}"
        with self._lock:
            path = self._store(
                Event("alert", camera, time.time(), 0, "", 0, alert=name, message=message)
            ).picture
        return {"id": "", "alert": name, "message": message, "picture": path and str(self._folder / path)}

    def _store(self, alert: Event) -> Event:
        """Stores an alert that no event has caused."""
        if camera := self._device.cameras.get(alert.camera):
            labels = self._device.config.alerts[alert.alert or ""].when.label
            entered = self._tallies[camera.name].entered
            tracks = [each.track for each in entered if each.zone == alert.zone] if alert.zone else None
            alert = replace(alert, position_s=camera.feed.reader.timeline.newest_s)
            alert = self._fired(alert, present_sighting(camera, labels, tracks))
        else:
            alert = self._fired(replace(alert, position_s=0.0), None)
        self._note()
        self._dispatcher.events([alert])
        return alert

    def _fired(self, alert: Event, sighting: Sighting | None) -> Event:
        """Counts an alert, and has its picture saved ahead of it, so that no kill can part the two."""
        name, config = alert.alert or "", self._rules.config.cameras.get(alert.camera)
        self._counts[name, "fired"] += 1
        if not (self._rules.config.alerts[name].picture and sighting and config) or config.private:
            return alert
        if not self._room.acquire(blocking=False):
            self._fail(name, "alerts come faster than their pictures can be saved; give it a cooldown_s")
            return alert
        day = time.strftime("%Y-%m-%d") if self._rules.config.history else UNSENT
        path = (
            f"{alert.camera}/{day}/{time.strftime('%H%M%S')}-{secrets.token_hex(3)}-{series_tag(config)}.jpg"
        )
        self._dispatcher.writer.then(partial(self._save, name, path, sighting, config))
        return replace(alert, picture=path)

    def _save(self, name: str, path: str, sighting: Sighting, config: CameraConfig) -> None:
        file = self._folder / path
        self._has_unsent |= file.parent.name == UNSENT
        try:
            picture = public_frame(sighting.frame, config).picture
            jpeg = encode_jpeg(draw(picture, sighting.prediction, camera=config))
            make_private_folder(file.parent)
            write_atomically(file, jpeg, 0o600)
        except Exception as error:  # The alert must be stored all the same.
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            self._fail(name, f"it goes without its picture, which cannot be saved: {cause}; check the disk")
        self._room.release()
        return_free_memory()

    def _delete_sent(self) -> None:
        """A picture that was saved just now may belong to an alert that is not yet stored."""
        keep_s = MAX_RETRY_S if any(sender.owes_alerts() for sender in self._senders.values()) else TIDY_S
        with suppress(OSError):
            files = list(self._folder.glob(f"*/{UNSENT}/*"))
            self._has_unsent = bool(files)
            for file in files:
                if abs(time.time() - file.stat().st_mtime) > keep_s:
                    file.unlink()

    def _note(self) -> None:
        if (memory := self._rules.memory) != self._noted:
            self._noted = memory
            self._dispatcher.writer.then(partial(self._device.log.remember, NOTE, memory or None))

    def _observe(self, camera: Camera) -> Observation:
        frame, is_watching = camera.feed.latest, not camera.coverage.status.reason
        doubt_s = frame.position_s - camera.view.doubted_since_s if frame else 0.0
        with self._lock:
            state = self._tallies[camera.name].state(camera.config, camera.model.task)
        return Observation(state, is_watching, doubt_s)

    def _problem(self, name: str) -> str | None:
        return next(filter(None, (sender.problem(name) for sender in self._senders.values())), None)

    def _fail(self, name: str, words: str) -> None:
        self._device.problems.report(f"alerts.{name}", words, "picture", PASSING_S)

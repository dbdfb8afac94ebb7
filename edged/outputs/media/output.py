"""The output that saves pictures and clips: it joins each camera's packets and recorder to the writer."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.payloads import Json
from edged.core.report import Report
from edged.events.clock import EARLIEST_TRUE_TIME
from edged.events.queries import MEDIA_FOLDER
from edged.outputs.media.folder import Limits
from edged.outputs.output import Device, Output
from edged.pipeline.camera import Camera
from edged.pipeline.privacy import SERIES_NOTE, follow_series
from edged.sources.feed import Feed
from edged.sources.ring import PacketRing

if TYPE_CHECKING:
    from edged.outputs.media.writer import MediaWriter

FINISH_S = 1.0  # Of the few seconds that a stop may take.


class _Recording:
    """One camera's recorder, and its `detail` stream."""

    def __init__(self, camera: Camera, writer: "MediaWriter") -> None:
        from edged.outputs.media.recorder import Recorder

        self.camera, self.part = camera, f"cameras.{camera.name}.detail"
        self._detail_ring = PacketRing()
        self._detail: tuple[object, Feed] | None = None  # With the settings that it was opened with.
        self.recorder: Recorder = Recorder(camera.name, writer, camera.ring, self._detail_ring)

    def detail_problem(self) -> str | None:
        """Why the `detail` stream gives nothing, if it does not."""
        problem = (detail := self._detail) and detail[1].problem
        return f"detail: {problem}; meanwhile the main stream is saved" if problem else None

    def follow(self, config: CameraConfig | None) -> None:
        """Keeps the `detail` stream open while these settings call for it."""
        wanted = config.detail if config and config.uses_detail else None
        settings = (wanted, config.rotate, config.loop) if config and wanted else None
        if self._detail and self._detail[0] != settings:
            self._detail[1].stop()
            self._detail = None
        self._detail_ring.enable(settings is not None)
        if config and settings and not self._detail:
            # Its packets are kept as they are, and masked when a picture is taken from them.
            feed = Feed(config.model_copy(update={"source": wanted, "mask": ()}), ring=self._detail_ring)
            self._detail, feed.reader.decodes = (settings, feed), False
            feed.start(self.part)


class MediaOutput(Output):
    """Starts the media writer once there is anything to save or prune."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._writer: MediaWriter | None = None
        self._recordings: dict[str, _Recording] = {}  # One stays when saving ends, for the visits under way.

    def configure(self) -> None:
        """Starts the writer, and a recorder for each camera that saves anything."""
        device, before = self._device, self._recordings
        saving = {name for name, config in device.config.cameras.items() if config.saves_files}
        has_pictures = any(alert.picture for alert in device.config.alerts.values())
        has_files = saving or has_pictures or (device.config.state_dir / MEDIA_FOLDER).is_dir()
        device.log.remember(SERIES_NOTE, follow_series(device.log.recall(SERIES_NOTE), device.config.cameras))
        if has_files and not self._writer and device.log.is_usable:
            from edged.outputs.media.writer import MediaWriter

            self._writer = MediaWriter(device.config.state_dir, self._limits, device.problems, self._may_save)
        self._recordings = {
            name: before.get(name) or _Recording(camera, self._writer)
            for name, camera in device.cameras.items()
            if self._writer and (name in saving or name in before)
        }
        for name in before.keys() - self._recordings.keys():
            before[name].follow(None)
            device.problems.forget(before[name].part)
        for recording in self._recordings.values():
            device.problems.watch(recording.part, recording.detail_problem)
        self.supervise()

    def supervise(self) -> None:
        """Follows the cameras' settings and pauses."""
        for recording in self._recordings.values():
            camera = recording.camera
            # Trying a refused login on two streams would lock the account within minutes.
            recording.follow(None if camera.status == "paused" or camera.login_refused else camera.config)

    def annotate(self, events: Sequence[Event], report: Report | None) -> Sequence[Event]:
        """Saves what a frame calls for, and names the files in its events."""
        name = report.camera if report else next((event.camera for event in events), "")
        if not (recording := self._recordings.get(name)):
            return events
        recorder = recording.recorder
        return recorder.mark(report, recording.camera.config).events if report else recorder.mark_ends(events)

    def health(self) -> Json:
        """How much the files take, and how long they last."""
        return {"media": self._writer.health()} if self._writer else {}

    def close(self, deadline: float) -> None:
        """Finishes the pictures and clips that are under way."""
        for recording in self._recordings.values():
            recording.follow(None)  # A camera has few sessions to give, so the `detail` streams hang up too.
        if self._writer:
            self._writer.close(min(FINISH_S, deadline - time.monotonic()))

    def _may_save(self, path: str) -> bool:
        return self._device.still_to_mask(path) == ()

    def _limits(self) -> Limits:
        log = self._device.log
        config, keep_s = log.limits, log.limits.keep_days * 86400
        oldest = log.clock.ago(keep_s)
        keep_since = min(oldest[1], log.clock.now - keep_s) if oldest else 0.0
        now = log.clock.latest_date
        return Limits(log.used_bytes, config, keep_since if now > EARLIEST_TRUE_TIME else None, now)

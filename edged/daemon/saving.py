"""What the daemon saves of each camera: it joins the rings, the recorders and the media writer."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edged.config.camera import CameraConfig
from edged.config.history import HistoryConfig
from edged.core.events import Event
from edged.core.problems import Problems
from edged.core.report import Report
from edged.outputs.media.folder import FOLDER_NAME, Limits
from edged.pipeline.camera import Camera, CameraOutput
from edged.sources.feed import Feed
from edged.sources.ring import PacketRing
from edged.store.history.history import History

if TYPE_CHECKING:
    from edged.outputs.media.recorder import Recorder
    from edged.outputs.media.writer import MediaWriter


class CameraOutlet:
    """One camera's way to the outputs. Where it saves anything, its events pass its recorder first."""

    def __init__(self, name: str, outputs: CameraOutput) -> None:
        self.name, self.detail_ring = name, PacketRing()
        self.saves = False
        self.recorder: Recorder | None = None  # It stays when saving is turned off, for the visits under way.
        self._outputs = outputs
        self._detail: tuple[object, Feed] | None = None  # With the settings that it was opened with.

    @property
    def full(self) -> bool:
        """Whether too many events are waiting for the disk."""
        return self._outputs.full

    @property
    def problem(self) -> str | None:
        """Why the `detail` stream gives nothing, if it does not."""
        problem = self._detail and self._detail[1].problem
        return f"detail: {problem}; meanwhile the main stream is saved" if problem else None

    def report(self, report: Report, config: CameraConfig) -> None:
        """Takes an inferred frame, with its events."""
        self._outputs.report(self.recorder.mark(report, config) if self.recorder else report, config)

    def events(self, events: Sequence[Event]) -> None:
        """Takes events that belong to no frame."""
        self._outputs.events(self.recorder.mark_ends(events) if self.recorder else events)

    def follow(self, config: CameraConfig | None, login_refused: bool = False) -> None:
        """Keeps the packets that these settings call for, or none for a camera that is paused or gone."""
        wanted = config.detail if config and (config.save.clips or config.save.pictures) else None
        if login_refused:  # Trying it on two streams would lock the account within minutes.
            wanted = None
        settings = (wanted, config.rotate, config.loop) if config and wanted else None
        if self._detail and self._detail[0] != settings:
            self._detail[1].stop()
            self._detail = None
        self.detail_ring.enable(settings is not None)
        if config and settings and not self._detail:
            larger = config.model_copy(update={"source": wanted})
            feed = Feed(larger, ring=self.detail_ring)
            self._detail, feed.reader.decodes = (settings, feed), False
            feed.start(f"cameras.{self.name}.detail")


class Saving:
    """Starts the media writer once there is anything to save or prune. For the main thread."""

    def __init__(self, state_dir: Path, outputs: CameraOutput, history: Callable[[], History | None]) -> None:
        self._state_dir, self._outputs, self._history = state_dir, outputs, history
        self._outlets: dict[str, CameraOutlet] = {}
        self._writer: MediaWriter | None = None
        self._problems = Problems()

    def outlet(self, name: str) -> CameraOutlet:
        """A camera's outlet."""
        return self._outlets.setdefault(name, CameraOutlet(name, self._outputs))

    def configure(self, name: str, config: CameraConfig, ring: PacketRing) -> None:
        """Makes a camera's outlet ready for these settings."""
        outlet = self.outlet(name)
        outlet.saves = config.save.anything
        if not self._writer and (outlet.saves or (self._state_dir / FOLDER_NAME).is_dir()):
            from edged.outputs.media.writer import MediaWriter

            self._writer = MediaWriter(self._state_dir, self._limits, self._problems)
        if self._writer and outlet.saves and not outlet.recorder:
            from edged.outputs.media.recorder import Recorder

            outlet.recorder = Recorder(name, self._writer, ring, outlet.detail_ring)

    def follow(self, cameras: Mapping[str, Camera]) -> None:
        """Follows the cameras' settings and pauses. Call it often."""
        for name, outlet in self._outlets.items():
            camera = cameras.get(name)
            if camera and camera.status != "paused":
                outlet.follow(camera.config, camera.login_refused)
            else:
                outlet.follow(None)
        self._outlets = {name: outlet for name, outlet in self._outlets.items() if name in cameras}

    def problems(self) -> Iterator[tuple[str, str | None]]:
        """The name of each part, and what is wrong with it."""
        saves = any(outlet.saves for outlet in self._outlets.values())
        yield "media", self._problems.current().get("media") if saves else None
        yield from ((f"cameras.{name}.detail", outlet.problem) for name, outlet in self._outlets.items())

    def close(self, deadline: float) -> None:
        """Finishes the pictures and clips that are under way, as far as the time allows."""
        self.follow({})  # A camera has few sessions to give, so the `detail` streams hang up too.
        if self._writer:
            self._writer.close(deadline - time.monotonic())

    def _limits(self) -> Limits:
        if not (history := self._history()):
            return Limits(0, HistoryConfig(), None, time.time())
        config, now = history.config, history.trusted_now
        return Limits(history.size_bytes, config, now and now - config.keep_days * 86400, now or time.time())

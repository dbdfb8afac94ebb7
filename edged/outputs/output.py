"""What an output is, and what it sees of the daemon."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edged.config.camera import CameraConfig
from edged.config.schema import Config
from edged.core.commands import Command
from edged.core.events import Event
from edged.core.geometry import Mask
from edged.core.payloads import Json
from edged.core.problems import Problems
from edged.core.report import Report
from edged.events.log import EventLog, StoredEvent
from edged.model.model import Model
from edged.pipeline.camera import Camera
from edged.pipeline.privacy import SERIES_NOTE, still_to_mask

if TYPE_CHECKING:
    from edged.serving.service import Serving


@dataclass
class Device:
    """The running daemon, for any thread. Fields are replaced whole, so a camera may go between reads."""

    config: Config
    config_path: Path
    log: EventLog
    problems: Problems
    health: Callable[[], Json]
    run: Callable[[Command], None]  # It only queues the command.
    remote_commands: Collection[str]  # The names of those that may come from outside the board.
    models: Mapping[str, Model] = field(default_factory=dict)
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    _serving: "Serving | None" = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def serving(self) -> "Serving":
        """The predict service. It is imported at its first use, since most daemons serve nobody."""
        from edged.serving.service import Serving

        with self._lock:
            self._serving = self._serving or Serving(lambda: self.models)
            return self._serving

    def stop_serving(self) -> None:
        """Refuses the predict requests that wait."""
        if self._serving:
            self._serving.close()

    def still_to_mask(self, path: str) -> Mask | None:
        """What must be blanked before a file below media/ is shown. None if it may not be shown at all."""
        return still_to_mask(path, self.log.recall(SERIES_NOTE), self.config.cameras)

    def state(self, camera: str) -> Json:
        """A camera's `state` payload."""
        config = self.config.cameras.get(camera)
        model = self.models.get(config.model or "") if config else None
        return self.log.tally(camera).state(config, model.task) if config and model else {}


class Output:
    """One way out of the daemon. It is always there, and starts what it needs when the config asks for it.

    The main thread calls it, unless a method says otherwise. One that must miss no event reads them through a
    cursor in the log. One that waits for a disk or a network does so on a thread of its own.
    """

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def idle(self) -> bool:
        """Whether it has passed on all that it can."""
        return True

    def claim(self, config: Config) -> None:
        """Takes what a new config needs and may not get, such as a port. An EdgedError refuses the config."""

    def configure(self) -> None:
        """Follows the device's config, which has changed."""

    def supervise(self) -> None:
        """Follows the cameras and the time. It is called at least once a second."""

    def annotate(self, events: Sequence[Event], report: Report | None) -> Sequence[Event]:
        """Adds to one camera's events before they are stored. That camera's thread calls it."""
        return events

    def report(self, report: Report, config: CameraConfig) -> None:
        """Takes an inferred frame on the output thread, before its events are on disk. Some are dropped."""

    def stored(self, events: Sequence[StoredEvent]) -> None:
        """Hears on the output thread that events are in the log. With none, only the state has changed."""

    def health(self) -> Json:
        """Its entries in `health`, on any thread."""
        return {}

    def close(self, deadline: float) -> None:
        """Finishes as much as it can by that monotonic time."""

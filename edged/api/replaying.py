"""`edged.replay`: the messages that a camera would publish for a recording. `edged replay` uses it too."""

import logging
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from edged.api.model import WORKERS, FileName
from edged.config.loader import ConfigFile, load_config
from edged.core.errors import EdgedError, InputError, suggestion
from edged.core.events import published
from edged.core.payloads import event_json, report_json
from edged.daemon.reload.loaded_config import prepare
from edged.events.marks import read_marks
from edged.events.tally import Tally
from edged.outputs.alerts.rules import Observation, Rules
from edged.outputs.mqtt.topics import Topics
from edged.pipeline import replay as pipeline
from edged.pipeline.coverage import CoverageStatus
from edged.pipeline.replay import Step

MAX_INFERENCE_MS = 60_000
TICK_S = 0.25  # Between two looks at the alerts that wait for something to hold.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    """One MQTT message: its whole topic, and its JSON payload as a dict."""

    topic: str
    payload: dict[str, Any]


def replay(
    config: FileName, video: FileName, camera: str | None = None, inference_ms: float = 0.0
) -> Generator[Message, None, None]:
    """Runs a camera's whole pipeline on a recording, and yields what `edged replay --json` prints.

    `camera` says whose settings to use, where the config has several. With `inference_ms`, frames are
    dropped as on a board where an inference takes that long. Nothing is read until the first message is
    asked for.
    """
    if not (isinstance(inference_ms, Real) and 0 <= inference_ms <= MAX_INFERENCE_MS):
        raise InputError(f"inference_ms is a number from 0 to {MAX_INFERENCE_MS}")
    with closing(Replayer(load_config(Path(config)), camera)) as replayer:
        yield from replayer.messages(replayer.steps(Path(video), inference_ms))


class UnknownCamera(InputError):
    """No camera was named where there are several, or the config has none of that name."""


class Replayer:
    """One camera of a config, with its model loaded. It needs no broker and keeps no state."""

    def __init__(self, file: ConfigFile, name: str | None) -> None:
        self.name = _chosen(file, name)
        try:
            self._marks = read_marks(file.state_dir)
        except EdgedError as error:
            log.warning("no marks apply: %s", error)
            self._marks = []
        self._loaded = prepare(file.narrowed(file.config.cameras[self.name].models, [self.name]), WORKERS)
        self._alerts = {
            key: each.model_copy(update={"hours": None}) for key, each in file.config.alerts.items()
        }
        self.camera = self._loaded.config.cameras[self.name]
        self.model = self._loaded.models[self.camera.model or ""]

    def steps(self, video: Path, inference_ms: float = 0.0) -> Iterator[Step]:
        """A step for each frame of the recording that is inferred, and a last one at its end."""
        for model in self._loaded.models.values():
            model.wait_ready()
        models = self._loaded.models
        steps = pipeline.replay(self.name, self.camera, self.model, video, inference_ms, models, self._marks)
        return self._with_alerts(steps) if self._alerts else steps

    def messages(self, steps: Iterable[Step]) -> Iterator[Message]:
        """The messages that the daemon would publish for these steps."""
        config, tally, seq = self._loaded.config, Tally(), 0
        topics = Topics(config.mqtt.prefix, config.device)
        of, cause = partial(topics.camera, self.name), None
        state, view, coverage = None, None, CoverageStatus()
        for step in steps:
            if step.report and step.report.subject is None:
                # How long it took is the one thing in a result that differs from run to run.
                yield Message(of("result"), report_json(step.report) | {"inference_ms": None})
            for event in step.events:
                tally.apply(event)
            for event in published(step.events):
                seq += not event.alert
                payload = event_json(event, uuid.uuid4().hex, config.device, seq)
                cause = cause if event.alert else payload
                yield Message(*topics.event(payload | ({"event": cause} if "event" in payload else {})))
            if state != (state := tally.state(self.camera, self.model.task)):
                yield Message(of("state"), state)
            if self.camera.check_view and view != (view := step.view):
                yield Message(of("view"), step.view.payload)
            if coverage != (coverage := step.coverage):
                yield Message(of("coverage"), coverage.payload)

    def close(self) -> None:
        """Unloads the model."""
        self._loaded.close()

    def _with_alerts(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Adds the alerts. A recording has no time of day, so their `hours` do not apply."""
        now_s, tally, last, started = 0.0, Tally(), None, time.time()
        config = self._loaded.config.model_copy(update={"alerts": self._alerts})
        rules = Rules(config, lambda: now_s, lambda then_s: now_s - then_s)
        for step in steps:
            while last and now_s + TICK_S <= step.position_s:
                now_s += TICK_S
                coverage = step.coverage if step.coverage.position_s <= now_s else last.coverage
                seen = Observation(
                    tally.state(self.camera, self.model.task),
                    not coverage.reason,
                    now_s - step.doubted_since_s,
                )
                if due := [
                    replace(each, time=started + now_s) for each in rules.due({self.name: seen}, {}, now_s)
                ]:
                    yield replace(last, position_s=now_s, report=None, events=tuple(due))
            for event in step.events:
                tally.apply(event)
            yield (last := replace(step, events=tuple(rules.with_alerts(step.events))))


def _chosen(file: ConfigFile, name: str | None) -> str:
    cameras = file.config.cameras
    if not cameras:
        raise file.error([(("cameras",), "replay uses a camera's settings; add a camera")])
    if name is None and len(cameras) > 1:
        raise UnknownCamera(f"choose one of {', '.join(cameras)} with --camera, or in Python with camera=")
    name = name or next(iter(cameras))
    if name not in cameras:
        raise UnknownCamera(f"{file.path} has no camera named {name}{suggestion(name, cameras)}")
    return name

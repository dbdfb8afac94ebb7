"""`edged.replay`: the messages that a camera would publish for a recording. `edged replay` uses it too."""

import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from edged.api.model import WORKERS, FileName
from edged.config.loader import ConfigFile, load_config
from edged.core.errors import InputError, suggestion
from edged.core.events import published
from edged.core.payloads import Json, event_json, report_json
from edged.daemon.reload.loaded_config import prepare
from edged.events.tally import Tally
from edged.outputs.mqtt.topics import Topics
from edged.pipeline import replay as pipeline
from edged.pipeline.coverage import CoverageStatus
from edged.pipeline.replay import Step

MAX_INFERENCE_MS = 60_000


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
        self._loaded = prepare(file.narrowed(file.config.cameras[self.name].models, [self.name]), WORKERS)
        self.camera = self._loaded.config.cameras[self.name]
        self.model = self._loaded.models[self.camera.model or ""]

    def steps(self, video: Path, inference_ms: float = 0.0) -> Iterator[Step]:
        """A step for each frame of the recording that is inferred, and a last one at its end."""
        for model in self._loaded.models.values():
            model.wait_ready()
        return pipeline.replay(self.name, self.camera, self.model, video, inference_ms, self._loaded.models)

    def messages(self, steps: Iterable[Step]) -> Iterator[Message]:
        """The messages that the daemon would publish for these steps."""
        config = self._loaded.config
        topics = Topics(config.mqtt.prefix, config.device)
        return (Message(topics.camera(self.name, leaf), payload) for leaf, payload in self._payloads(steps))

    def close(self) -> None:
        """Unloads the model."""
        self._loaded.close()

    def _payloads(self, steps: Iterable[Step]) -> Iterator[tuple[str, Json]]:
        tally, seq, state, view, coverage = Tally(), 0, None, None, CoverageStatus()
        for step in steps:
            if step.report and step.report.subject is None:
                # How long it took is the one thing in a result that differs from run to run.
                yield "result", report_json(step.report) | {"inference_ms": None}
            for event in step.events:
                tally.apply(event)
            for event in published(step.events):
                seq += 1
                yield "event", event_json(event, uuid.uuid4().hex, self._loaded.config.device, seq)
            if state != (state := tally.state(self.camera, self.model.task)):
                yield "state", state
            if self.camera.check_view and view != (view := step.view):
                yield "view", step.view.payload
            if coverage != (coverage := step.coverage):
                yield "coverage", coverage.payload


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

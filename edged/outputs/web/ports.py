"""What the web server needs of the daemon."""

from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.model import ModelInfo
from edged.core.payloads import Json
from edged.core.prediction import Task
from edged.core.report import Report
from edged.store.history.reader import Reader


class LoadedModel(Protocol):
    """A model that the daemon runs."""

    @property
    def info(self) -> ModelInfo:
        """Its inputs and outputs."""

    @property
    def task(self) -> Task:
        """What it does, such as `detect`."""

    @property
    def ready(self) -> bool:
        """Whether it can infer now."""

    @property
    def problem(self) -> str | None:
        """What is wrong with it, if anything."""


class Device(Protocol):
    """The running daemon. It always shows the config that runs now, so a camera may go between two calls."""

    @property
    def config(self) -> Config:
        """The config that runs."""

    @property
    def config_path(self) -> Path:
        """The absolute path of the config file."""

    @property
    def models(self) -> Mapping[str, LoadedModel]:
        """The loaded models, by name."""

    @property
    def history(self) -> Reader | None:
        """The history, or None with `history: false`."""

    def health(self) -> Json:
        """Returns the `health` payload."""

    def latest(self, camera: str) -> tuple[Frame | None, Report | None]:
        """Returns a camera's newest frame and its newest report, where it has them."""

    def state(self, camera: str) -> Json:
        """Returns a camera's `state` payload."""

    def recent_events(self) -> list[Json]:
        """Returns the payloads of the latest events, oldest first."""


class Ticket(Protocol):
    """A request's share of the memory."""

    def hold(self, more: int) -> None:
        """Takes so many more bytes from the budget. Raises Overloaded when it has none."""

    def close(self) -> None:
        """Gives all of it back."""


class Predictor(Protocol):
    """Answers predict calls. Each takes a ticket of the predictor's own making."""

    def ticket(self, is_json: bool = False) -> Ticket:
        """Returns a ticket for a new request."""

    def predict(self, model: str, body: bytes, ticket: Any) -> Future[bytes]:
        """Starts a :predict call, whose answer is JSON."""

    def infer(self, model: str, body: bytes, ticket: Any, threshold: float, drawn: bool) -> Future[bytes]:
        """Starts an :infer call, whose answer is JSON or, if `drawn`, a JPEG."""

"""What the web server needs of the daemon."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Protocol

from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.model import ModelInfo
from edged.core.payloads import Json
from edged.core.report import Report


class LoadedModel(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    @property
    def ready(self) -> bool: ...

    @property
    def problem(self) -> str | None: ...


class Device(Protocol):
    """Always of the config that runs now, so a camera may go between two calls."""

    @property
    def config(self) -> Config: ...

    @property
    def models(self) -> Mapping[str, LoadedModel]: ...

    def health(self) -> Json: ...

    def latest(self, camera: str) -> tuple[Frame | None, Report | None]: ...

    def state(self, camera: str) -> Json: ...

    def recent_events(self) -> list[Json]: ...


class Ticket(Protocol):
    """A request's share of the memory."""

    def hold(self, more: int) -> None: ...

    def close(self) -> None: ...


class Predictor(Protocol):
    """Each call takes a ticket of the predictor's own making."""

    def ticket(self) -> Ticket: ...

    def predict(self, model: str, body: bytes, ticket: Any) -> Future[bytes]: ...

    def infer(self, model: str, body: bytes, ticket: Any, threshold: float, drawn: bool) -> Future[bytes]: ...

"""What the daemon offers to callers: the HTTP server, and answers to predict requests over MQTT."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from edged.config.network import HttpConfig
from edged.model.model import Model
from edged.outputs.web.ports import Device

if TYPE_CHECKING:
    from edged.outputs.web.server import Server
    from edged.serving.service import Serving


class View(Device, Protocol):
    """The running daemon, with whole models for the predict service. Safe from any thread."""

    @property
    def models(self) -> Mapping[str, Model]:
        """The loaded models by name."""


class Services:
    """Imports and starts each part at its first use, so a daemon that serves nobody pays nothing."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._lock = threading.Lock()
        self._serving: Serving | None = None
        self._server: Server | None = None

    def listen(self, http: HttpConfig | None) -> None:
        """Starts, moves or stops the HTTP server. If that fails with EdgedError, the old one goes on."""
        if http is None:
            self._stop_server()
        elif self._server:
            self._server.configure(http)
        else:
            from edged.outputs.web.server import Server

            self._server = Server(http, self._view, self._predictor())

    def predict(self, model: str, payload: bytes) -> Future[bytes]:
        """Answers a predict request that came over MQTT."""
        return self._predictor().answer(model, payload)

    def close(self) -> None:
        """Stops the server and the predict service."""
        self._stop_server()
        if self._serving:
            self._serving.close()

    def _stop_server(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def _predictor(self) -> "Serving":
        from edged.serving.service import Serving

        with self._lock:
            if self._serving is None:
                self._serving = Serving(lambda: self._view.models)
            return self._serving

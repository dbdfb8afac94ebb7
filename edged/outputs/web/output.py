"""The output that serves the live page, the history and the predict calls over HTTP."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from edged.config.network import HttpConfig
from edged.config.schema import Config
from edged.core.backoff import Backoff
from edged.core.errors import EdgedError, blaming
from edged.events.log import StoredEvent
from edged.outputs.output import Device, Output

if TYPE_CHECKING:
    from edged.outputs.web.server import Server


class WebOutput(Output):
    """Starts, moves and stops the HTTP server. At boot its address may not exist yet, so it tries again."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._server: Server | None = None
        self._retry = Backoff(1.0, 5.0)

    def claim(self, config: Config) -> None:
        """Listens where a new config says. If that fails, the old server goes on."""
        if config.http != self._device.config.http:
            with blaming("http", "listen"):
                self._listen(config.http)

    def configure(self) -> None:
        """Starts the server if it is wanted and does not run."""
        if (http := self._device.config.http) and not self._server and self._retry.is_due:
            try:
                self._listen(http)
            except EdgedError as error:
                self._retry.fail()
                self._device.problems.report("http", str(error))

    supervise = configure

    def stored(self, events: Sequence[StoredEvent]) -> None:
        """Adds the events to the metrics."""
        if server := self._server:
            server.metrics.observe(stored.event for stored in events)

    def close(self, deadline: float) -> None:
        """Stops the server."""
        with suppress(EdgedError):
            self._listen(None)

    def _listen(self, http: HttpConfig | None) -> None:
        if self._server and http:
            self._server.configure(http)
        elif self._server:
            self._server.close()
            self._server = None
        elif http:
            from edged.outputs.web.server import Server

            self._server = Server(http, self._device, self._device.serving)
        self._device.problems.report("http", None)

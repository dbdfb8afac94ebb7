"""The HTTP server, on a thread of its own, with all its routes and /healthz."""

import asyncio
import errno
import logging
import math
import os
import selectors
import socket
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from aiohttp import web

from edged.config.network import HttpConfig
from edged.core.errors import EdgedError
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat, run_watched, start_thread
from edged.outputs.output import Device
from edged.outputs.web.answers import answer_failures, json_response
from edged.outputs.web.camera_routes import CameraRoutes
from edged.outputs.web.connections import Connection
from edged.outputs.web.guard import MAX_FORM_BYTES, Guard, add_headers
from edged.outputs.web.history_routes import HistoryRoutes
from edged.outputs.web.metrics import Metrics
from edged.outputs.web.model_routes import ModelRoutes
from edged.outputs.web.page_routes import PageRoutes
from edged.outputs.web.painter import Painter
from edged.outputs.web.teach_routes import TeachRoutes
from edged.serving.service import Serving

MAX_CALLBACK_S = 120.0  # For the watchdog. A few handlers touch the disk.

_ADVICE = {
    errno.EADDRINUSE: "stop the program that has this port, or choose another",
    errno.EACCES: "choose a port above 1023",
    errno.EADDRNOTAVAIL: "give one of this machine's addresses, or 0.0.0.0 for all",
}

log = logging.getLogger(__name__)


class _WatchedSelector(selectors.DefaultSelector):
    """Shows the watchdog each turn of the event loop, which may wait for ever while it is idle."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        heartbeat(math.inf)
        ready = super().select(timeout)
        heartbeat(MAX_CALLBACK_S)
        return ready


class _WatchedPool(ThreadPoolExecutor):
    """The threads on which the event loop has files and the history read."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(run_watched, partial(work, *args, **kwargs), MAX_DISK_STALL_S)


class Server:
    """The HTTP server. It listens from the moment it is made, or raises EdgedError."""

    def __init__(self, http: HttpConfig, device: Device, serving: Serving) -> None:
        self._guard, self._painter = Guard(http, device.config.state_dir), Painter(device)
        self._connections: set[Connection] = set()
        app, self.metrics = _make_app(device, serving, self._guard, self._painter)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.2)
        self._listener: asyncio.Server | None = None
        self._loop = asyncio.SelectorEventLoop(_WatchedSelector())
        self._loop.set_default_executor(_WatchedPool(thread_name_prefix="http"))
        self._thread = start_thread("http", self._loop.run_forever)
        try:
            self._run(self._runner.setup())
            self._run(self._move(http))
        except BaseException:
            self.close()
            raise

    def configure(self, http: HttpConfig) -> None:
        """Applies a new address or token. If that fails, raises EdgedError and goes on as before."""
        if http != self._guard.http:
            self._run(self._move(http))

    def close(self) -> None:
        """Closes every connection, and ends the thread."""
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _move(self, http: HttpConfig) -> None:
        old, before = self._listener, self._guard.http
        overlaps = old is not None and before.port == http.port  # Then the two cannot be bound at once.
        if old and overlaps:
            old.close()
        try:
            self._listener = await self._bind(http)
        except EdgedError:
            if overlaps:
                self._listener = await self._bind(before)
                await self._listener.start_serving()
            raise
        if old:
            old.close()
        self._hang_up()  # Streams were admitted under the old token.
        self._guard.configure(http)
        await self._listener.start_serving()
        log.info(
            "http: the live page is at http://%s/; `edged page` prints a link that signs in", http.listen
        )

    async def _bind(self, http: HttpConfig) -> asyncio.Server:
        handlers = self._runner.server
        assert handlers
        try:
            return await self._loop.create_server(
                lambda: Connection(handlers, self._connections), http.host, http.port, start_serving=False
            )
        except (socket.gaierror, UnicodeError):
            cause = "no such host; give an IP address"
        except OSError as error:
            number = error.errno or errno.EADDRNOTAVAIL
            cause = f"{os.strerror(number).lower()}; {_ADVICE.get(number, 'choose another address')}"
        raise EdgedError(f"cannot listen on {http.listen}: {cause}")

    async def _stop(self) -> None:
        if self._listener:
            self._listener.close()
        self._hang_up()
        await self._runner.cleanup()
        self._painter.close()

    def _hang_up(self) -> None:
        for connection in list(self._connections):
            connection.hang_up()


def _make_app(
    device: Device, serving: Serving, guard: Guard, painter: Painter
) -> tuple[web.Application, Metrics]:
    """Returns the application and its metrics. A route needs the token unless it is listed as open."""
    cameras, teach = CameraRoutes(device, painter), TeachRoutes(device)
    metrics = Metrics(device, lambda: cameras.viewers, lambda: painter.painted)

    async def health(request: web.Request) -> web.Response:
        whole = device.health()
        shown = whole if guard.admits(request) else {"state": whole["state"]}
        return json_response(shown, 200 if whole["state"] == "ok" else 503)

    app = web.Application(
        middlewares=[metrics.count, answer_failures, guard.check],
        client_max_size=MAX_FORM_BYTES,  # Predict bodies are read apart, as streams.
    )
    app.on_response_prepare.append(add_headers)
    app.on_cleanup.append(teach.close)
    app.add_routes(
        [
            web.post("/", guard.sign_in),
            web.post("/page/sign-out", guard.sign_out),
            *guard.open_on_loopback(
                web.get("/healthz", health),
                web.get("/metrics", metrics.answer),
                *ModelRoutes(device, serving).routes(),
            ),
            *cameras.routes(),
            *PageRoutes(device).routes(),
            *HistoryRoutes(device).routes(),
            *teach.routes(),
        ]
    )
    return app, metrics

"""Bounds connections in number and time, which aiohttp leaves to a proxy in front of it."""

import asyncio
from collections.abc import Callable
from typing import cast

from aiohttp import web

MAX_CONNECTIONS = 128
IDLE_S = 30.0  # For a request's head to arrive, and for a viewer to take a picture.


class Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp, and hangs up at a deadline, which requests move on."""

    def __init__(self, handler: Callable[[], asyncio.Protocol], everyone: set["Connection"]) -> None:
        self._handler, self._everyone = handler(), everyone
        self._timer: asyncio.TimerHandle | None = None
        self.deadline = 0.0

    def allow(self, seconds: float) -> None:
        """Moves the deadline to this long from now."""
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        self.deadline = loop.time() + seconds
        self._timer = loop.call_at(self.deadline, self.hang_up)

    def hang_up(self) -> None:
        """Closes the connection at once."""
        self._everyone.discard(self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Admits the connection. At the limit, the one nearest its deadline is closed."""
        self._transport = cast(asyncio.Transport, transport)
        if len(self._everyone) >= MAX_CONNECTIONS:  # Refusing new ones would let idle ones keep all out.
            min(self._everyone, key=lambda other: other.deadline).hang_up()
        self._everyone.add(self)
        self.allow(IDLE_S)
        self._handler.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        """Forgets the connection, and tells aiohttp."""
        self._everyone.discard(self)
        if self._timer:
            self._timer.cancel()
        self._handler.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Passes bytes on to aiohttp."""
        self._handler.data_received(data)

    def eof_received(self) -> bool | None:
        """Passes the end of the input on to aiohttp."""
        return self._handler.eof_received()

    def pause_writing(self) -> None:
        """Tells aiohttp that the socket's buffer is full."""
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        """Tells aiohttp that the socket's buffer has room again."""
        self._handler.resume_writing()


def allow(request: web.BaseRequest, seconds: float) -> None:
    """Gives the request's connection this long from now."""
    transport = request.transport
    if transport and isinstance(connection := transport.get_protocol(), Connection):
        connection.allow(seconds)

"""Bounds connections in number and time, which aiohttp leaves to a proxy in front of it."""

import asyncio
import logging
from typing import cast

from aiohttp import web

MAX_CONNECTIONS = 128
IDLE_S = 30.0  # For a request's head to arrive, and for a viewer to take a picture.
MAX_HEADERS = 64
READ_BUFFER_BYTES = 32 * 1024

# aiohttp logs each malformed request with a traceback and its bytes, which may hold the token.
_silent_log = logging.Logger("aiohttp", logging.CRITICAL + 1)


class Connection(web.RequestHandler):
    """aiohttp's side of one socket, with a deadline at which it hangs up. Requests move that on."""

    def __init__(self, server: web.Server, everyone: set["Connection"]) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=_silent_log,
            logger=_silent_log,
            auto_decompress=False,
            max_headers=MAX_HEADERS,
            read_bufsize=READ_BUFFER_BYTES,
        )
        self._everyone = everyone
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
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        """Forgets the connection, and tells aiohttp."""
        self._everyone.discard(self)
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)


def allow(request: web.BaseRequest, seconds: float) -> None:
    """Gives the request's connection this long from now, unless it has been lost."""
    if request.transport:
        cast(Connection, request.protocol).allow(seconds)

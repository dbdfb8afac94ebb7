"""The page's buttons that pause and resume a camera and accept its view."""

import asyncio
from concurrent.futures import Future
from threading import Semaphore

from aiohttp import web

from edged.core.commands import Command
from edged.core.errors import EdgedError, Overloaded
from edged.core.payloads import Json
from edged.outputs.output import Device
from edged.outputs.web.answers import json_response

MAX_COMMANDS = 16

_places = Semaphore(MAX_COMMANDS)


def command_route(device: Device) -> web.RouteDef:
    """Returns the route that passes these commands on to the daemon."""

    async def answer(request: web.Request) -> web.Response:
        return json_response(
            await carry_out(device, request.match_info["name"], request.match_info["camera"])
        )

    return web.post("/page/cameras/{camera}/{name:pause|resume|accept_view}", answer)


async def carry_out(device: Device, name: str, subject: str) -> Json:
    """Returns the daemon's reply to a command, or raises its refusal."""
    if not _places.acquire(blocking=False):
        raise Overloaded(f"{MAX_COMMANDS} commands are under way; try again")
    reply: Future[Json | EdgedError] = Future()
    reply.set_running_or_notify_cancel()  # So that it can be given after the caller has hung up.
    reply.add_done_callback(lambda _: _places.release())
    device.run(Command(name, subject, reply.set_result))
    if isinstance(outcome := await asyncio.wrap_future(reply), EdgedError):
        raise outcome
    return outcome

"""The page's buttons that pause and resume a camera, accept its view, save its shapes, and mark a visit."""

import asyncio
from concurrent.futures import Future
from threading import Semaphore

from aiohttp import web

from edged.config.loader import MAX_CONFIG_BYTES
from edged.core.commands import Command
from edged.core.errors import EdgedError, Overloaded
from edged.core.payloads import Json
from edged.outputs.output import Device
from edged.outputs.web import connections
from edged.outputs.web.answers import json_response

MAX_COMMANDS = 16
MAX_SAVE_S = 120.0

_places = Semaphore(MAX_COMMANDS)


def command_routes(device: Device) -> list[web.RouteDef]:
    """Returns the routes that pass these commands on to the daemon."""

    async def answer(request: web.Request) -> web.Response:
        return json_response(
            await carry_out(device, request.match_info["name"], request.match_info["camera"])
        )

    async def save(request: web.Request) -> web.Response:
        body = await request.clone(client_max_size=MAX_CONFIG_BYTES).read()
        connections.allow(request, MAX_SAVE_S)
        return json_response(await carry_out(device, "save", None, body))

    buttons = "/page/cameras/{camera}/{name:pause|resume|accept_view}"
    return [web.post(buttons, answer), web.post("/page/save", save)]


def mark_routes(device: Device) -> list[web.RouteDef]:
    """Returns the routes that do what `edged mark` does. Each answers with all the marks."""

    async def answer(request: web.Request) -> web.Response:
        given = request.match_info
        return json_response(await carry_out(device, given.get("name", "marks"), given.get("id", "")))

    return [web.get("/page/marks", answer), web.post("/page/marks/{id}/{name:mark|unmark}", answer)]


async def carry_out(device: Device, name: str, subject: str | None, body: bytes = b"") -> Json:
    """Returns the daemon's reply to a command, or raises its refusal."""
    if not _places.acquire(blocking=False):
        raise Overloaded(f"{MAX_COMMANDS} commands are under way; try again")
    reply: Future[Json | EdgedError] = Future()
    reply.set_running_or_notify_cancel()  # So that it can be given after the caller has hung up.
    reply.add_done_callback(lambda _: _places.release())
    device.run(Command(name, subject, reply.set_result, body=body))
    if isinstance(outcome := await asyncio.wrap_future(reply), EdgedError):
        raise outcome
    return outcome

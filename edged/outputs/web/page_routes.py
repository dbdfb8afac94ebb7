"""The page's files, the status that it asks for each second, and the commands of its buttons."""

import asyncio
from concurrent.futures import Future
from datetime import datetime
from threading import Semaphore

from aiohttp import web

from edged.config.camera import CameraConfig
from edged.config.loader import MAX_CONFIG_BYTES
from edged.core.commands import Command
from edged.core.errors import EdgedError, Overloaded
from edged.core.payloads import Json
from edged.outputs.output import Device
from edged.outputs.web import connections
from edged.outputs.web.answers import json_response
from edged.outputs.web.guard import STATIC

RECENT_EVENTS = 50
MAX_COMMANDS = 16
MAX_SAVE_S = 120.0

_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SHAPE_KEYS = {"zones", "lines", "ignore", "mask", "region"}

# The keys that the editor offers, by the task of the camera's model. The daemon would refuse the others.
_ANY_TOOLS = ("mask", "region")
_OBJECT_TOOLS = ("zones", "size_m", "lines", "in", "ignore", *_ANY_TOOLS)
_TOOLS = {"detect": _OBJECT_TOOLS, "pose": _OBJECT_TOOLS, "classify": ("ignore", *_ANY_TOOLS)}


class PageRoutes:
    """Serves the page, and passes its commands on to the daemon. `CameraRoutes` serves its pictures."""

    def __init__(self, device: Device) -> None:
        self._device, self._places = device, Semaphore(MAX_COMMANDS)

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        names = [path.name for path in STATIC.iterdir() if path.suffix in _FILE_TYPES]
        return [
            _file("/", "index.html"),
            *(_file(f"/page/{name}", name) for name in names),
            web.get("/page/status", self._status),
            web.post("/page/cameras/{camera}/{name:pause|resume|accept_view}", self._control),
            web.post("/page/save", self._save),
            web.get("/page/marks", self._marks),
            web.post("/page/marks/{id}/{name:mark|unmark}", self._marks),
        ]

    async def _control(self, request: web.Request) -> web.Response:
        return await self._carry_out(request.match_info["name"], request.match_info["camera"])

    async def _save(self, request: web.Request) -> web.Response:
        body = await request.clone(client_max_size=MAX_CONFIG_BYTES).read()
        connections.allow(request, MAX_SAVE_S)
        return await self._carry_out("save", None, body)

    async def _marks(self, request: web.Request) -> web.Response:
        return await self._carry_out(
            request.match_info.get("name", "marks"), request.match_info.get("id", "")
        )

    async def _carry_out(self, name: str, subject: str | None, body: bytes = b"") -> web.Response:
        """Answers with the daemon's reply to a command, or raises its refusal."""
        if not self._places.acquire(blocking=False):
            raise Overloaded(f"{MAX_COMMANDS} commands are under way; try again")
        reply: Future[Json | EdgedError] = Future()
        reply.set_running_or_notify_cancel()  # So that it can be given after the caller has hung up.
        reply.add_done_callback(lambda _: self._places.release())
        self._device.run(Command(name, subject, reply.set_result, body=body))
        if isinstance(outcome := await asyncio.wrap_future(reply), EdgedError):
            raise outcome
        return json_response(outcome)

    async def _status(self, _request: web.Request) -> web.Response:
        health = self._device.health()  # First, so that its sha256 is never newer than the shapes.
        device, config, now = self._device, self._device.config, datetime.now().astimezone()
        return json_response(
            {
                "device": config.device,
                "health": health,
                "cameras": {
                    name: self._camera(name, camera, health) for name, camera in config.cameras.items()
                },
                "events": device.log.recent(RECENT_EVENTS),
                "config_path": str(device.config_path),
                "has_history": device.config.history is not None,
                "keep_days": config.history and config.history.keep_days,
                "today": now.date().isoformat(),
                "utc_offset_s": offset.total_seconds() if (offset := now.utcoffset()) else 0,
            }
        )

    def _camera(self, name: str, camera: CameraConfig, health: Json) -> Json:
        model = self._device.models.get(camera.model or "")
        return {
            "state": self._device.state(name),
            "model": camera.model,
            "private": camera.private,
            "paused": self._device.log.is_paused(name),
            "sha256": health["config"]["sha256"],  # Of the file that holds these shapes.
            "anchor": camera.anchor,
            "tools": _TOOLS.get(model.task, _ANY_TOOLS) if model else (),
            **camera.model_dump(mode="json", include=_SHAPE_KEYS, by_alias=True, exclude_defaults=True),
        }


def _file(route: str, name: str) -> web.RouteDef:
    """The route of a file. It is read now, so an upgrade cannot pair a new page with a running server."""
    path = STATIC / name
    content = path.read_bytes()

    async def answer(_request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_FILE_TYPES[path.suffix], charset="utf-8")

    return web.get(route, answer)

"""The page's files, and the status that it asks for each second."""

from datetime import datetime

from aiohttp import web

from edged.config.camera import CameraConfig
from edged.core.payloads import Json
from edged.outputs.output import Device
from edged.outputs.web.answers import json_response
from edged.outputs.web.guard import STATIC

RECENT_EVENTS = 50

_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SHAPE_KEYS = {"zones", "lines", "ignore", "mask", "region"}

# The keys that the editor offers, by the task of the camera's model. The daemon would refuse the others.
_ANY_TOOLS = ("mask", "region")
_OBJECT_TOOLS = ("zones", "size_m", "lines", "in", "ignore", *_ANY_TOOLS)
_TOOLS = {"detect": _OBJECT_TOOLS, "pose": _OBJECT_TOOLS, "classify": ("ignore", *_ANY_TOOLS)}


class PageRoutes:
    """Serves the page's files and its status. `CameraRoutes` serves its pictures."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        names = [path.name for path in STATIC.iterdir() if path.suffix in _FILE_TYPES]
        return [
            _file("/", "index.html"),
            *(_file(f"/page/{name}", name) for name in names),
            web.get("/page/status", self._status),
        ]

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

"""/media: the saved pictures and clips."""

import asyncio
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from edged.events.queries import MEDIA_FOLDER
from edged.imaging.mask import masked_jpeg
from edged.outputs.output import Device
from edged.outputs.web import connections
from edged.outputs.web.answers import JPEG, Refusal

MAX_TRANSFER_S = 600.0

_TYPES = {".jpg": JPEG, ".mp4": "video/mp4"}


class MediaRoutes:
    """Serves the JPEG and MP4 files below media/ in the state folder, and nothing else."""

    def __init__(self, device: Device) -> None:
        self._device, self._masking = device, asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        return [web.get("/media/{path:.+}", self._file)]

    async def _file(self, request: web.Request) -> web.StreamResponse:
        folder = self._device.config.state_dir / MEDIA_FOLDER
        file = await asyncio.to_thread(_find, folder, request.match_info["path"])
        if file is None:
            raise Refusal(404, "there is no such picture or clip; old ones go as the history's limits say")
        if (mask := self._device.still_to_mask(str(file.relative_to(folder.resolve())))) is None:
            raise Refusal(403, "this is not served: its camera is private or unknown, or has a newer mask")
        headers = {"Content-Type": _TYPES[file.suffix], "Cache-Control": "private, no-cache"}
        if not mask:
            return _File(file, headers=headers)
        async with self._masking:  # A whole picture is large, and the History asks for many.
            return web.Response(body=await asyncio.to_thread(masked_jpeg, file, mask), headers=headers)


class _File(web.FileResponse):
    """A file's answer, with time for a long clip to pass a slow link."""

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        connections.allow(request, MAX_TRANSFER_S)
        try:
            return await super().prepare(request)
        finally:
            connections.allow(request, connections.IDLE_S)


def _find(folder: Path, path: str) -> Path | None:
    """The file, if it is still inside the folder once links and `..` are followed."""
    with suppress(OSError, ValueError, RuntimeError):
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.suffix in _TYPES and file.is_file():
            return file
    return None

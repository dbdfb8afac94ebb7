"""Snapshots and MJPEG streams."""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aiohttp import web

from edged.core.errors import Overloaded, suggestion
from edged.core.payloads import dumps
from edged.outputs.output import Device
from edged.outputs.web import connections
from edged.outputs.web.answers import JPEG, Refusal, switch
from edged.outputs.web.painter import Overlay, Painter, Painting

MAX_VIEWERS = 32
POLL_S = 0.02
HEARTBEAT_S = 2.0
SEND_BUFFER_BYTES = 128 * 1024  # Left to grow, the kernel's buffer would put a slow viewer minutes behind.

_BOUNDARY = b"--picture\r\n"


class _Framing(NamedTuple):
    """How a stream sets its pictures apart."""

    content_type: str
    start: bytes
    part: Callable[[str, Painting], bytes]
    heartbeat: bytes = b""  # It lets the viewer tell a stalled link from a camera with nothing new.


def _mjpeg_part(camera: str, painting: Painting) -> bytes:
    """The boundary comes after the picture, since some players show nothing until they have it."""
    head = f"Content-Type: {JPEG}\r\nContent-Length: {len(painting.jpeg)}\r\nX-Camera: {camera}\r\n\r\n"
    return b"".join((head.encode(), painting.jpeg, b"\r\n", _BOUNDARY))


def _page_part(camera: str, painting: Painting) -> bytes:
    """A line of JSON, and then the picture."""
    head = dumps({"camera": camera, "bytes": len(painting.jpeg), **painting.notes})
    return f"{head}\n".encode(errors="replace") + painting.jpeg


_MJPEG = _Framing("multipart/x-mixed-replace; boundary=picture", _BOUNDARY, _mjpeg_part)
_FOR_THE_PAGE = _Framing("application/octet-stream", b"{}\n", _page_part, heartbeat=b"{}\n")


class CameraRoutes:
    """Serves the cameras' pictures, and counts the open streams."""

    def __init__(self, device: Device, painter: Painter) -> None:
        self.viewers = 0
        self._device, self._painter = device, painter

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        return [
            web.get("/cameras/{camera}/snapshot.jpg", self._snapshot),
            web.get("/cameras/{camera}/stream.mjpg", self._one_camera, allow_head=False),
            web.get("/page/pictures", self._several_cameras, allow_head=False),
        ]

    async def _snapshot(self, request: web.Request) -> web.Response:
        camera = self._known(request.match_info["camera"])
        if self._device.config.cameras[camera].private:
            raise Refusal(403, f"the camera {camera} is private")
        if (painting := await self._painter.painting(camera, _overlay(request))) is None:
            raise Refusal(503, f"the camera {camera} is offline or paused; see /healthz")
        return web.Response(body=painting.jpeg, content_type=JPEG)

    async def _one_camera(self, request: web.Request) -> web.StreamResponse:
        cameras = [self._known(request.match_info["camera"])]
        return await self._stream(request, cameras, _overlay(request), _MJPEG)

    async def _several_cameras(self, request: web.Request) -> web.StreamResponse:
        """Streams them all on one connection, since a browser opens only six to a host."""
        cameras = [self._known(name) for name in dict.fromkeys(request.query.get("cameras", "").split(","))]
        return await self._stream(request, cameras, Overlay.RESULT, _FOR_THE_PAGE)

    async def _stream(
        self, request: web.Request, cameras: Sequence[str], overlay: Overlay, framing: _Framing
    ) -> web.StreamResponse:
        """Sends the newest picture whenever the viewer has taken the last, so that nothing queues."""
        if self.viewers >= MAX_VIEWERS:
            raise Overloaded(f"{MAX_VIEWERS} streams are open; close one and try again")
        self.viewers += 1
        try:
            if sock := request.get_extra_info("socket"):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
            answer = web.StreamResponse(
                headers={"Content-Type": framing.content_type, "X-Accel-Buffering": "no"}
            )
            await answer.prepare(request)
            await answer.write(framing.start)
            sent: dict[str, Painting] = {}
            beat_at = time.monotonic()
            while self._device.config.cameras.keys() >= set(cameras):
                for camera in cameras:
                    connections.allow(request, connections.IDLE_S)
                    painting = await self._painter.painting(camera, overlay)
                    if painting is not None and painting is not sent.get(camera):
                        sent[camera] = painting
                        await answer.write(framing.part(camera, painting))
                if framing.heartbeat and time.monotonic() - beat_at >= HEARTBEAT_S:
                    beat_at = time.monotonic()
                    await answer.write(framing.heartbeat)
                await asyncio.sleep(POLL_S)
            return answer
        except Exception:
            if request.transport:  # It is too late for an error's answer.
                request.transport.abort()
            raise
        finally:
            self.viewers -= 1

    def _known(self, camera: str) -> str:
        if camera not in (cameras := self._device.config.cameras):
            raise Refusal(404, f"there is no camera {camera[:100]!r}{suggestion(camera[:100], cameras)}")
        return camera


def _overlay(request: web.Request) -> Overlay:
    return Overlay.ALL if switch(request, "draw", default=True) else Overlay.NOTHING

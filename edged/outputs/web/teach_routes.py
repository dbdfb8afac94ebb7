"""/page/teach: gathers a camera's frames for the Teach view, and keeps the labels that it gives them."""

import asyncio
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError, InputError
from edged.core.frame import Picture
from edged.core.geometry import WHOLE
from edged.core.payloads import Json
from edged.imaging.draw import draw, encode_jpeg
from edged.imaging.fit import to_rgb
from edged.imaging.frame_picker import INTERVAL_S, FramePicker
from edged.outputs.output import Device
from edged.outputs.web.answers import JPEG, Refusal, json_response
from edged.outputs.web.painter import UNDRAWN_QUALITY
from edged.pipeline.privacy import public_frame, series_tag

if TYPE_CHECKING:
    from edged.offline.teaching.labelling import Labelling

FOLDER = "teach"  # In the state folder.
MAX_GATHERING_S = 3600.0
MAX_SIDE = 1280  # Twice what a taught detector can take.
_PICKED_AT = (256, 192)

Result = TypeVar("Result")


class TeachRoutes:
    """Serves a data set for each camera. It does nothing until it is asked to gather."""

    def __init__(self, device: Device) -> None:
        self._device, self._one_at_a_time = device, asyncio.Lock()
        self._gathering: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, str] = {}  # Why a camera's gathering ended.

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        return [
            web.get("/page/teach/{camera}", self._answer),
            web.post("/page/teach/{camera}/{action:gather|stop|take|clear}", self._answer),
            web.get("/page/teach/{camera}/frames/{frame}", self._picture),
            web.post("/page/teach/{camera}/frames/{frame}/{action:label|delete}", self._answer),
        ]

    async def close(self, _app: web.Application) -> None:
        """Ends all gathering."""
        for task in self._gathering.values():
            task.cancel()
        await asyncio.gather(*self._gathering.values(), return_exceptions=True)

    async def _answer(self, request: web.Request) -> web.Response:
        """Carries out any action, and answers with the data set as it then is."""
        camera, body = request.match_info["camera"], await request.read()
        dataset = self._dataset(camera)
        match request.match_info.get("action"):
            case "gather" | "take" if await asyncio.to_thread(dataset.room) <= 0:
                raise InputError("there is no room for more frames", fix="label or delete some first")
            case "gather" if not self._is_gathering(camera):
                self._config(camera)
                self._failures.pop(camera, None)
                self._gathering[camera] = asyncio.create_task(self._gather(camera))
            case "take" if not await self._on_disk(lambda: self._take(camera, None)):
                raise Refusal(503, f"the camera {camera} is offline or paused")
            case "stop" if self._is_gathering(camera):
                self._gathering.pop(camera).cancel()
            case "clear" if dataset.folder.exists():
                await self._on_disk(lambda: shutil.rmtree(dataset.folder))
            case "label":
                await self._on_disk(lambda: dataset.label(self._frame(request), body))
            case "delete":
                await self._on_disk(lambda: dataset.delete(self._frame(request)))
        return json_response(await self._on_disk(lambda: self._described(camera)))

    async def _picture(self, request: web.Request) -> web.Response:
        jpeg = await self._on_disk(lambda: self._frame(request).read_bytes())
        return web.Response(body=jpeg, content_type=JPEG)

    async def _gather(self, camera: str) -> None:
        picker, ends = FramePicker(), time.monotonic() + MAX_GATHERING_S
        try:
            while time.monotonic() < ends:
                has_taken = await self._on_disk(lambda: self._take(camera, picker))
                if has_taken and await self._on_disk(self._dataset(camera).room) <= 0:
                    return
                await asyncio.sleep(INTERVAL_S)
        except (EdgedError, Refusal) as error:
            self._failures[camera] = str(error)

    def _take(self, camera: str, picker: FramePicker | None) -> bool:
        """Saves what the model is shown of the newest frame, unless the picker passes it over."""
        config, live = self._config(camera), self._device.cameras.get(camera)
        if not (frame := live and live.frame):
            return False
        picture, region = public_frame(frame, config).picture, config.region or WHOLE
        if picker and not picker.wants(Picture((to_rgb(picture, region, _PICKED_AT),))):
            return False
        jpeg = encode_jpeg(draw(Picture((to_rgb(picture, region),)), max_side=MAX_SIDE), UNDRAWN_QUALITY)
        self._dataset(camera).add(jpeg, series_tag(config))
        return True

    def _described(self, camera: str) -> Json:
        dataset = self._dataset(camera)
        shown = [path for path in dataset.frames().values() if self._may_show(camera, path)]
        return {
            "path": str(dataset.file),
            "settings": self._device.config.cameras[camera].model_dump(include={"fps", "objects", "merge"}),
            "frames": dataset.described(shown),
            "withheld": len(dataset.frames()) - len(shown),
            "gathering": self._is_gathering(camera),
            "failure": self._failures.get(camera),
        }

    def _frame(self, request: web.Request) -> Path:
        camera = request.match_info["camera"]
        if not (path := self._dataset(camera).frames().get(request.match_info["frame"])):
            raise Refusal(404, "there is no such frame")
        if not self._may_show(camera, path):
            raise Refusal(403, "this is not served: its camera is private, or has a newer mask")
        return path

    def _may_show(self, camera: str, path: Path) -> bool:
        return self._device.still_to_mask(f"{camera}/{path.name}") == ()

    def _is_gathering(self, camera: str) -> bool:
        return camera in self._gathering and not self._gathering[camera].done()

    def _config(self, camera: str) -> CameraConfig:
        if (config := self._device.config.cameras.get(camera)) is None or config.private:
            raise Refusal(403, f"the camera {camera} is private, or gone")
        return config

    def _dataset(self, camera: str) -> "Labelling":
        from edged.offline.teaching.labelling import Labelling

        if camera not in self._device.config.cameras:
            raise Refusal(404, f"there is no camera {camera[:100]!r}")
        return Labelling(self._device.config.state_dir / FOLDER / camera)

    async def _on_disk(self, work: Callable[[], Result]) -> Result:
        async with self._one_at_a_time:
            try:
                return await asyncio.to_thread(work)
            except OSError as error:
                raise Refusal(507, f"cannot use the state folder: {error.strerror}") from None

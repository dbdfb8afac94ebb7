"""Each camera's current picture as a JPEG: drawn only when asked for, and once however many ask."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from edged.config.camera import CameraConfig
from edged.core.frame import Frame
from edged.core.report import Report
from edged.imaging.draw import draw, encode_jpeg
from edged.web.ports import Device

MAX_FPS = 20
_SLACK_S = 0.2
_EDGE = 0.02


@dataclass(frozen=True)
class _Painting:
    moment: tuple[float, bool]  # When its frame arrived, and whether the boxes are that frame's own.
    begun: float
    jpeg: asyncio.Future[bytes]


class Painter:
    """For the server's loop. One thread draws, so viewers take at most one core."""

    def __init__(self, device: Device) -> None:
        self.painted = 0
        self._device = device
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="painter")
        self._last: dict[str, _Painting] = {}

    async def jpeg(self, camera: str) -> bytes | None:
        """The very same object until there is a newer picture. None while the camera gives none."""
        cameras = self._device.config.cameras
        frame, report = self._device.latest(camera) if camera in cameras else (None, None)
        if frame is None:
            self._last.pop(camera, None)
            return None
        if report and _keeps_up(report, cameras[camera]):
            frame = report.frame  # A little older, but the boxes fit it exactly.
        moment, now = (frame.arrived, report is not None and report.frame is frame), time.monotonic()
        last = self._last.get(camera)
        if last is None or (moment > last.moment and last.jpeg.done() and now - last.begun >= 1 / MAX_FPS):
            work = self._thread.submit(self._paint, camera, cameras[camera], frame, report)
            last = _Painting(moment, now, asyncio.wrap_future(work))
            self._last = {name: kept for name, kept in self._last.items() if name in cameras} | {camera: last}
        return await asyncio.shield(last.jpeg)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _paint(self, camera: str, config: CameraConfig, frame: Frame, report: Report | None) -> bytes:
        self.painted += 1
        prediction, tracks = (report.prediction, report.tracks) if report else (None, ())
        # A track that has left the picture waits at its edge until it ends, and would only be clutter.
        tracks = tuple(track for track in tracks if all(_EDGE < side < 1 - _EDGE for side in track.box))
        state = self._device.state(camera)
        return encode_jpeg(draw(frame.picture, prediction, tracks=tracks, camera=config, state=state))


def _keeps_up(report: Report, camera: CameraConfig) -> bool:
    """Whether frames are being inferred now. While nothing moves they are not."""
    next_is_due_s = 1 / (camera.fps or MAX_FPS) + 2 * report.prediction.inference_ms / 1000
    return time.monotonic() - report.frame.arrived < next_is_due_s + _SLACK_S

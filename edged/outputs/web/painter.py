"""Each camera's current picture as a JPEG: made only when asked for, and once however many ask."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from edged.config.camera import CameraConfig
from edged.core.frame import Frame
from edged.core.payloads import Json, rounded
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.core.watchdog import run_watched
from edged.imaging.draw import draw, encode_jpeg
from edged.imaging.fit import to_rgb
from edged.outputs.output import Device
from edged.pipeline.privacy import public_frame, public_report
from edged.scene.candidates import anchor_point

MAX_FPS = 20
UNDRAWN_QUALITY = 92  # Models are taught from these pictures.
MAX_CLASSES = 3  # Of a classifier, in the notes.
MAX_PAINT_S = 120.0  # For the watchdog.
_SLACK_S = 0.2
_EDGE = 0.02


class Overlay(Enum):
    """What is drawn on a picture."""

    NOTHING = auto()  # The frame as it is, at its own size.
    RESULT = auto()  # For the page, which itself draws the shapes and writes a classifier's classes.
    ALL = auto()  # The model's result, and the camera's zones, lines and ignored areas.


@dataclass(frozen=True)
class Painting:
    """A JPEG, with notes on the result in it: each object's anchor point, and the best classes."""

    jpeg: bytes
    notes: Json


@dataclass(frozen=True)
class _Cached:
    moment: tuple[float, bool]  # When its frame arrived, and whether the boxes are that frame's own.
    begun: float
    config: CameraConfig
    painting: asyncio.Future[Painting]


class Painter:
    """Makes JPEGs for the server's loop. One thread does it, so viewers take at most one core."""

    def __init__(self, device: Device) -> None:
        self.painted = 0
        self._device = device
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="painter")
        self._last: dict[tuple[str, Overlay], _Cached] = {}

    async def painting(self, camera: str, overlay: Overlay) -> Painting | None:
        """Returns the camera's picture, if it has one. It is the very same object until there is a newer."""
        cameras = self._device.config.cameras
        live = self._device.cameras.get(camera) if camera in cameras else None
        frame, report = (live.frame, live.report) if live else (None, None)
        if frame is None:
            self._last.pop((camera, overlay), None)
            return None
        if overlay is Overlay.NOTHING:
            report = None
        elif report and _keeps_up(report, cameras[camera]):
            frame = report.frame  # A little older, but the boxes fit it exactly.
        moment, now = (frame.arrived, report is not None and report.frame is frame), time.monotonic()
        last = self._last.get((camera, overlay))
        if last and last.config is not cameras[camera]:  # The camera may have become private.
            last = None
        if last is None or (
            moment > last.moment and last.painting.done() and now - last.begun >= 1 / MAX_FPS
        ):
            paint = partial(self._paint, camera, cameras[camera], frame, report, overlay)
            work = self._thread.submit(run_watched, paint, MAX_PAINT_S)
            self._last = {key: kept for key, kept in self._last.items() if key[0] in cameras}
            last = self._last[camera, overlay] = _Cached(
                moment, now, cameras[camera], asyncio.wrap_future(work)
            )
        return await asyncio.shield(last.painting)

    def close(self) -> None:
        """Stops the thread without waiting for it."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _paint(
        self, camera: str, config: CameraConfig, frame: Frame, report: Report | None, overlay: Overlay
    ) -> Painting:
        self.painted += 1
        # The camera takes up an edit a moment after the device does.
        frame, report = public_frame(frame, config), report and public_report(report, config)
        if overlay is Overlay.NOTHING:
            return Painting(encode_jpeg(to_rgb(frame.picture), UNDRAWN_QUALITY), {})
        prediction, tracks = (report.prediction, report.tracks) if report else (Prediction("raw"), ())
        # A track that has left the picture waits at its edge until it ends, and would only be clutter.
        tracks = tuple(track for track in tracks if all(_EDGE < side < 1 - _EDGE for side in track.box))
        if overlay is Overlay.RESULT:
            pixels = draw(frame.picture, replace(prediction, classes=()), tracks=tracks)
        else:
            pixels = draw(
                frame.picture, prediction, tracks=tracks, camera=config, state=self._device.state(camera)
            )
        return Painting(encode_jpeg(pixels), _notes(prediction, config))


def _notes(prediction: Prediction, camera: CameraConfig) -> Json:
    anchors = (anchor_point(found.box, camera) for found in prediction.detections)
    return {
        "anchors": [[rounded(x), rounded(y)] for x, y in anchors],
        "classes": [[entry.label, rounded(entry.score)] for entry in prediction.classes[:MAX_CLASSES]],
    }


def _keeps_up(report: Report, camera: CameraConfig) -> bool:
    """Whether frames are being inferred now. While nothing moves they are not."""
    next_is_due_s = 1 / (camera.fps or MAX_FPS) + 2 * report.prediction.inference_ms / 1000
    return time.monotonic() - report.frame.arrived < next_is_due_s + _SLACK_S

"""A conveyor that carries nuts, bolts and washers to the right, and knows where each one is."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edged.core.frame import Pixels
from edged.core.geometry import WHOLE, Box, area, intersection
from scripts.conveyor import artwork

LABELS = ("nut", "bolt", "washer")
MODEL = Path(__file__).with_name("model.tflite")

SPEED = 1 / 3  # Picture widths a second.
STILL_AT_START_S = 1.0
STILL_AT_END_S = 3.0  # Longer than a track takes to end.
_RADII = {"nut": 0.048, "bolt": 0.064, "washer": 0.046}  # Of the width of a 16:9 picture.
_LANES = (0.36, 0.64)


@dataclass(frozen=True)
class Part:
    id: int
    label: str
    crosses_s: float  # When its centre passes x = 0.5.
    y: float
    radius: float
    angle: float

    def x(self, t: float) -> float:
        return 0.5 + (t - self.crosses_s) * SPEED


class Conveyor:
    """It starts and ends empty and still, on the same picture, so that it can be looped."""

    def __init__(
        self, seed: int = 0, seconds: float = 20, size: tuple[int, int] = (640, 360), fps: int = 15
    ) -> None:
        self.seconds, self.size, self.fps = seconds, size, fps
        moving_s = max(0.0, seconds - STILL_AT_START_S - STILL_AT_END_S)
        self._travel = math.floor(moving_s * SPEED * artwork.SLATS + 1e-9) / artwork.SLATS
        self.parts = _load_the_belt(random.Random(seed), self._travel)

    def picture(self, t: float) -> Pixels:
        """RGB."""
        width, height = self.size
        picture = artwork.frame_of_the_belt(self.size).copy()
        top, bottom = round(artwork.BELT_TOP * height), round(artwork.BELT_BOTTOM * height)
        travelled = min(max(0.0, (t - STILL_AT_START_S) * SPEED), self._travel) % self._travel
        picture[top:bottom] = artwork.belt(width, bottom - top, travelled)
        for part, _ in self._in_view(t):
            self._paint(picture, part, t)
        return picture

    def truth(self, t: float) -> list[tuple[int, str, Box]]:
        """The id, label and visible box of each part in the picture."""
        return [(part.id, part.label, box) for part, box in self._in_view(t)]

    def box(self, part: Part, t: float) -> Box:
        """Around the whole part, even where it is outside the picture."""
        x0, y0, x1, y1 = artwork.extent(part.label, part.angle)
        wide, high = (self._radius_px(part) / side for side in self.size)
        return part.x(t) + x0 * wide, part.y + y0 * high, part.x(t) + x1 * wide, part.y + y1 * high

    def write(self, path: Path) -> Path:
        """As a camera would send it: H.264, a keyframe each second, no B-frames."""
        import av  # Training runs without it.

        options = {"preset": "ultrafast", "crf": "21", "bf": "0", "g": str(self.fps), "sc_threshold": "0"}
        with av.open(str(path), "w") as video:
            stream = video.add_stream("libx264", rate=self.fps, options=options)
            stream.width, stream.height = self.size
            stream.pix_fmt = "yuv420p"
            for index in range(round(self.seconds * self.fps)):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(self.picture(index / self.fps), "rgb24")))
            video.mux(stream.encode())
        return path

    def _in_view(self, t: float) -> list[tuple[Part, Box]]:
        near = (part for part in self.parts if abs(part.x(t) - 0.5) < 0.5 + part.radius - 1e-9)
        boxes = ((part, intersection(self.box(part, t), WHOLE)) for part in near)
        return [(part, box) for part, box in boxes if area(box)]

    def _radius_px(self, part: Part) -> float:
        width, height = self.size
        return part.radius * min(width, height * 16 / 9)

    def _paint(self, picture: Pixels, part: Part, t: float) -> None:
        colour, opacity = artwork.sprite(part.label, self._radius_px(part), part.angle)
        width, height = self.size
        x, y = part.x(t) * width - len(colour) / 2, part.y * height - len(colour) / 2
        left, top = max(0, int(x)), max(0, int(y))
        under = picture[top : top + len(colour), left : left + len(colour)]
        shift = np.array([[1, 0, x - left], [0, 1, y - top]])
        colour, opacity = (cv2.warpAffine(layer, shift, under.shape[1::-1]) for layer in (colour, opacity))
        under[:] = (under * (1 - opacity[..., None]) + colour).clip(0, 255)


def _load_the_belt(chance: random.Random, travel: float) -> tuple[Part, ...]:
    """As many parts as can pass right through the picture, the first waiting at its edge."""
    parts: list[Part] = []
    labels: list[str] = []
    behind_edge = max(_RADII.values())
    while behind_edge + 1 + max(_RADII.values()) <= travel:
        labels = labels or chance.sample(LABELS * 2, 2 * len(LABELS))
        label = labels.pop()
        parts.append(
            Part(
                id=len(parts) + 1,
                label=label,
                crosses_s=STILL_AT_START_S + (behind_edge + 0.5) / SPEED,
                y=_LANES[len(parts) % 2] + chance.uniform(-0.025, 0.025),
                radius=_RADII[label] * chance.uniform(0.9, 1),
                angle=chance.uniform(0, math.tau),
            )
        )
        behind_edge += chance.uniform(0.16, 0.3) if len(parts) > 1 else 0.19  # Two fit in 8 seconds.
    if not parts:
        raise ValueError("no part can cross the picture in so short a scene; give it 8 seconds or more")
    return tuple(parts)

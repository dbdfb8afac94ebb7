"""A straight road before a pinhole camera, on which cars drive at known speeds. Lengths are in metres."""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from tests.support import needs

SIZE, FOCAL, FPS = (640, 360), 480, 25
SIZE_M = (20, 6)  # Of the zone: along the road, and across it.
CAR_M = (4.0, 1.7, 1.5)
SPEEDS_KMH = (15, 30, 40, 50, 60, 70)
OUTLINE = [
    (1, 22),
    (12, 12),
    (26, 2),
    (50, 1),
    (62, 10),
    (72, 20),
    (72, 40),
    (50, 46),
    (2, 44),
]  # Of the car.


@dataclass(frozen=True)
class Road:
    """The camera looks at the middle of the zone. With a `turn` of 0° it looks straight across the road."""

    turn: float
    distance: float
    height: float

    def project(self, points):
        """The pixels of some places, each along the road, across it and above it, and their depths."""
        angle = np.radians(self.turn)
        eye = np.array([-self.distance * np.sin(angle), -self.distance * np.cos(angle), self.height])
        ahead, right = -eye / np.linalg.norm(eye), np.array([np.cos(angle), -np.sin(angle), 0])
        seen = (np.array(points, float) - eye) @ np.array([right, np.cross(ahead, right), ahead]).T
        return FOCAL * seen[:, :2] / seen[:, 2:] + np.divide(SIZE, 2), seen[:, 2]

    @property
    def zone(self):
        corners = np.multiply([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], (*SIZE_M, 0)) / 2
        return {"points": (self.project(corners)[0] / SIZE).round(4).tolist(), "size_m": list(SIZE_M)}

    def box(self, along, across=0.0):
        """The box around a block of a car's size, which may reach beyond the frame."""
        corners = np.multiply(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1))), CAR_M)
        pixels = self.project(corners + np.array([along, across, 0]))[0] / SIZE
        return (*pixels.min(axis=0).tolist(), *pixels.max(axis=0).tolist())

    def film(self, path, speeds_kmh=SPEEDS_KMH):
        """Writes a clip in which a car passes at each speed in turn, from alternate sides."""
        ground, (car, cover) = _street(), _cut_out()
        with av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "20", "g": "50"})
            stream.width, stream.height = SIZE
            for index, place in enumerate(_places(speeds_kmh)):
                rgb = ground if place is None else self._with_car(ground, car, cover, *place)
                frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
                frame.pts, frame.time_base = index, Fraction(1, FPS)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    def _with_car(self, ground, car, cover, along, across):
        """The car is a flat picture that faces the camera, and stands on its place."""
        ((x, y),), (depth,) = self.project([(along, across, 0)])
        height, width = cover.shape
        scale = FOCAL * CAR_M[0] / depth / width
        flipped = scale if across > 0 else -scale
        move = np.array([(flipped, 0, x - flipped * width / 2), (0, scale, y - scale * height)])
        share = cv2.warpAffine(cover, move, SIZE)
        return cv2.blendLinear(cv2.warpAffine(car, move, SIZE), ground, share, 1 - share)


ROADS = {"across": Road(0, 20, 5), "aslant": Road(40, 22, 6), "along": Road(75, 24, 7)}


def _places(speeds_kmh):
    for index, kmh in enumerate(speeds_kmh):
        yield from [None] * (3 * FPS + index)  # So that the frames do not always fall on the same places.
        way = -1 if index % 2 else 1
        yield from ((way * along, -1.5 * way) for along in np.arange(-17, 17, kmh / 3.6 / FPS))
    yield from [None] * 3 * FPS


def _street():
    """Asphalt below some houses, since the model takes a car on a plain ground for a kite."""
    picture = Image.open(needs.shared("data/images/parked_cars.bmp")).convert("RGB")
    rgb = np.array(picture.crop((0, 225, 513, 513)).resize(SIZE))
    rgb[:110] = picture.crop((0, 0, 513, 82)).resize((SIZE[0], 110))
    return rgb


def _cut_out():
    car = np.array(Image.open(needs.shared("data/images/traffic.bmp")).convert("RGB"))[151:198, 50:124]
    return car, cv2.fillPoly(np.zeros(car.shape[:2], np.float32), [np.array(OUTLINE, np.int32)], 1)

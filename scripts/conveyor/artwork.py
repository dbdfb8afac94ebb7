"""What the belt and its parts look like."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Pixels

Field = NDArray[np.floating]

BELT_TOP, BELT_BOTTOM = 0.2, 0.8
SLATS = 12  # Across the picture. The belt looks the same again after moving by one.
METALS = {"nut": (196, 203, 212), "bolt": (132, 172, 214), "washer": (226, 180, 84)}
_SPRITE_SPAN = 1.25  # In radii: room for the shadow.


@lru_cache(maxsize=4)
def frame_of_the_belt(size: tuple[int, int]) -> Pixels:
    """The floor and the rails, which never move."""
    width, height = size
    y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    from_belt = np.maximum(BELT_TOP - y, y - BELT_BOTTOM)
    floor = np.array([74, 92, 104]) * np.clip(0.1 + from_belt * 7, 0, 1)[..., None]
    rail = np.array([168, 174, 180]) * (0.6 + 0.4 * np.sin(from_belt / 0.06 * math.pi))[..., None]
    stripes = np.where((x * 24 + y * 13.5)[..., None] % 1 < 0.5, (222, 178, 40), (36, 36, 38))
    picture = np.where((from_belt < 0.06)[..., None], rail, floor)
    picture = np.where((abs(from_belt - 0.072) < 0.012)[..., None], stripes, picture)
    return (picture * (1 - 0.9 * (x - 0.5) ** 2)[..., None]).clip(0, 255).astype(np.uint8)


def belt(width: int, height: int, travelled: float) -> Pixels:
    """Rubber slats, moved to the right by a share of the width."""
    x, y = np.linspace(0, 1, width), np.linspace(-1, 1, height)
    from_seam = abs((x - travelled) * SLATS % 1 - 0.5)
    across = (1 - 0.22 * np.exp(-((from_seam / 0.05) ** 2))) * (1 - 0.9 * (x - 0.5) ** 2)
    light = np.outer(1 - 0.45 * y**8, across).astype(np.float32)
    return np.dstack([(light * level).astype(np.uint8) for level in (46, 52, 56)])


@lru_cache(maxsize=32)
def sprite(label: str, radius_px: float, angle: float) -> tuple[Field, Field]:
    """A part with its shadow, centred in a square: premultiplied colour, and opacity."""
    reach = math.ceil(radius_px * _SPRITE_SPAN)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] / radius_px
    depth, relief = _shape(label, x, y, angle)
    cover = np.clip(depth * radius_px + 0.5, 0, 1)
    slope_y, slope_x = np.gradient(relief * radius_px)
    facing = (0.5 * slope_x + 0.6 * slope_y + 0.62) / np.sqrt(slope_x**2 + slope_y**2 + 1)
    sheen = 0.07 * np.cos(2 * np.arctan2(y, x) - 1.5)
    light = 0.36 + 0.74 * facing.clip(0, 1) + sheen
    shadow = np.roll(cv2.GaussianBlur(cover, (0, 0), radius_px * 0.06), round(radius_px * 0.09), (0, 1))
    colour = (light * cover)[..., None] * METALS[label]
    return colour.astype(np.float32), (cover + 0.6 * shadow * (1 - cover)).astype(np.float32)


@lru_cache(maxsize=64)
def extent(label: str, angle: float) -> tuple[float, float, float, float]:
    """The box around a part, in radii from its centre."""
    y, x = np.mgrid[-1:1:101j, -1:1:101j]
    inside = _shape(label, x, y, angle)[0] >= 0
    return float(x[inside].min()), float(y[inside].min()), float(x[inside].max()), float(y[inside].max())


def _shape(label: str, x: Field, y: Field, angle: float) -> tuple[Field, Field]:
    """How far inside the outline each point is, and how high the metal stands there."""
    along, aside = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    out = np.hypot(x, y)
    if label == "washer":
        depth = np.minimum(1 - out, out - 0.42)
        return depth, depth.clip(0, 0.08)
    if label == "nut":
        flats = np.maximum(abs(aside), abs(aside) / 2 + abs(along) * 0.866)
        depth = np.minimum(0.866 - flats, out - 0.42)
        return depth, np.minimum(depth.clip(0, 0.16), 0.16 - 0.6 * (out - 0.74).clip(0))
    thread = 0.02 * np.sin(along * 42 + aside * 4) * (along > -0.25)
    head = np.minimum(0.17 - abs(along + 0.72), 0.45 - abs(aside))
    shank = np.minimum(0.8 - abs(along - 0.15), 0.24 + thread - abs(aside))
    rounded = np.sqrt((0.07 - aside**2).clip(0)) + thread
    return np.maximum(head, shank), np.where(head > 0, 0.2 + head.clip(0, 0.08), rounded)

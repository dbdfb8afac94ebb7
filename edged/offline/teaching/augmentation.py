"""Varied copies of a picture, from which a detector learns what a few frames alone would not show."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from edged.core.frame import Pixels
from edged.core.model import Tensor


def varied(rgb: Pixels, boxes: Tensor, random: Generator) -> Iterator[tuple[Pixels, Tensor]]:
    """Endless copies of a picture, each with its boxes, which are x, y, width and height in pixels."""
    while True:
        yield _relit(_flecked(rgb, random), random), boxes
        for _ in range(2):
            yield _relit(_clutter(rgb, random), random), boxes[:0]
        for _ in range(5):
            copy, placed = _moved(rgb, boxes, random)
            yield _relit(copy, random), placed


def _moved(rgb: Pixels, boxes: Tensor, random: Generator) -> tuple[Pixels, Tensor]:
    """Flips, turns, zooms and shifts a picture. Clutter fills what it no longer covers."""
    size = np.array(rgb.shape[1::-1])
    quarters = random.integers(4) if random.random() < 0.5 else 0
    zoom = np.exp(random.uniform(-1, 1) * 0.2)
    matrix = cv2.getRotationMatrix2D((0, 0), 90 * quarters + random.uniform(-20, 20), zoom)
    matrix[:, 0] *= random.choice((-1, 1))
    matrix[:, 2] = size * (0.5 + 0.2 * random.uniform(-1, 1, 2)) - matrix[:, :2] @ size / 2
    copy = _clutter(rgb, random)
    cv2.warpAffine(rgb, matrix, rgb.shape[1::-1], copy, borderMode=cv2.BORDER_TRANSPARENT)
    sizes = boxes[:, [3, 2] if quarters % 2 else [2, 3]] * zoom
    return copy, np.hstack([boxes[:, :2] @ matrix[:, :2].T + matrix[:, 2], sizes])


def _relit(rgb: Pixels, random: Generator) -> Pixels:
    """Shows a picture in other light: tinted or gray, brighter or as dim and noisy as at dusk."""
    colours = np.diag(random.uniform(0.8, 1.2, 3))
    if random.random() < 0.3:  # Other clothes, other paint.
        colours = random.permutation(colours)
    if random.random() < 0.4:
        colours = np.tile(random.dirichlet((3, 6, 2)), (3, 1))
    gain = random.uniform(0.2, 0.7) if random.random() < 0.5 else random.uniform(0.7, 1.3)
    levels = (np.arange(256) / 255) ** np.exp(random.uniform(-0.4, 0.4)) * 255 * gain + random.uniform(
        -15, 20
    )
    pixels = cv2.LUT(cv2.transform(rgb, colours), levels.astype(np.float32))
    if random.random() < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.5))
    noise = random.standard_normal((*rgb.shape[:2], 1), np.float32) * 10 * random.random() ** 2
    return np.asarray((pixels + noise).clip(0, 255), np.uint8)


def _clutter(like: Pixels, random: Generator) -> Pixels:
    """Makes a picture of shapes and textures at all scales, with none of the objects in it.

    Shown only one bare floor, a detector would take whatever is not that floor for its object.
    """
    height, width = like.shape[:2]
    canvas = np.full_like(like, random.integers(256))
    for radius in np.sort(3 / random.uniform(0.02, 1, int(2 ** random.uniform(2, 8))))[::-1]:
        centre = random.random(2) * (width, height)
        colour = (random.uniform(0, 255) + random.normal(0, 25, 3)).tolist()
        if random.random() < 0.5:
            axes = 2 * radius * random.uniform(0.2, 1.5, 2)
            cv2.ellipse(
                canvas, (centre.tolist(), axes.tolist(), random.uniform(0, 180)), colour, -1, cv2.LINE_AA
            )
        else:
            corners = centre + 2 * radius * random.normal(size=(4, 2))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour, cv2.LINE_AA)
    pixels = cv2.blur(canvas, np.ceil(8 ** random.uniform(-1, 1, 2)).astype(int).tolist()).astype(np.float32)
    for step in (2, 5, 12, 30):
        grain = random.standard_normal((height // step + 2, width // step + 2), np.float32)
        pixels += cv2.resize(grain * 40 * random.random() ** 2, (width, height))[..., None]
    return _flecked(np.asarray(pixels.clip(0, 255), np.uint8), random)


def _flecked(rgb: Pixels, random: Generator) -> Pixels:
    """Adds soft spots and streaks to one picture in three, as rain, snow and insects near the lens do."""
    if random.random() > 1 / 3:
        return rgb
    veil = np.zeros(rgb.shape[:2], np.uint8)
    for _ in range(int(2 ** random.uniform(0, 6))):
        start = random.random(2) * rgb.shape[1::-1]
        ends = np.array([start, start + random.normal(0, 12, 2)], int).tolist()
        cv2.line(veil, ends[0], ends[1], random.uniform(60, 220), int(2 ** random.uniform(0, 4)))
    share = cv2.blur(veil, (int(random.integers(1, 7)),) * 2)[..., None] / np.float32(255)
    return np.asarray(rgb + share * (np.float32(random.choice((0, 255, 255))) - rgb), np.uint8)

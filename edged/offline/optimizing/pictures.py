"""The pictures that a model is measured on: an even sample of the user's, or else made-up patterns."""

from collections.abc import Iterable, Iterator
from itertools import islice

import cv2
import numpy as np

from edged.core.frame import Picture
from edged.core.geometry import WHOLE, Size
from edged.imaging.fit import fit, to_rgb
from edged.imaging.near_duplicates import NearDuplicates

MAX_PICTURES = 96
MAX_PICTURES_READ = 20_000
MAX_PICTURE_BYTES = 64 * 2**20  # All of them together.
PATTERNS = 16

_SPOTS = 400


def sampled(pictures: Iterable[Picture], size: Size) -> list[Picture]:
    """Gives pictures that differ, from all along a stream, shrunk to what a model of this size can use."""
    kept: list[Picture] = []
    step = 1
    for number, picture in enumerate(islice(pictures, MAX_PICTURES_READ)):
        if number % step == 0:
            scale = min(1.0, max(np.divide(size, picture.size)))
            width, height = (max(1, round(side * scale)) for side in picture.size)
            kept.append(Picture((to_rgb(picture, size=(width, height)),)))
        if len(kept) > MAX_PICTURES or sum(each.planes[0].nbytes for each in kept) > MAX_PICTURE_BYTES:
            kept, step = kept[::2], step * 2
    seen = NearDuplicates()
    return [picture for picture in kept if seen.add(picture)[1]]


def cropped(picture: Picture, size: Size) -> Picture:
    """Gives the middle of a picture in the shape of `size`, as a camera of that shape would see it."""
    return Picture((fit(picture, WHOLE, size, "crop")[0],))


def patterns(size: Size) -> Iterator[Picture]:
    """Yields heaps of discs, which have edges at every scale as photographs do."""
    random = np.random.default_rng(0)
    for _ in range(PATTERNS):
        rgb = np.zeros((size[1], size[0], 3), np.uint8)
        for order in range(1, _SPOTS):
            colour = random.uniform(0, 175) + random.uniform(0, 80, 3)
            cv2.circle(
                rgb, random.integers(size).tolist(), round(max(size) / order**0.7), colour.tolist(), -1
            )
        yield Picture((rgb,))

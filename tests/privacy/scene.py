"""A conveyor with two patches of colour, by which any picture tells what it shows of the camera's view."""

import base64
import io
import re
from itertools import islice

import av
import cv2
import numpy as np
from PIL import Image

from scripts.conveyor.scene import Conveyor

WINDOW = [[0.05, 0], [0.3, 0], [0.3, 0.18], [0.05, 0.18]]  # A neighbour's.
COLOURS = {"window": (255, 0, 255), "wall": (0, 255, 0)}
NOTHING, WALL, ALL = set(), {"wall"}, {"wall", "window"}
MAGIC = re.compile(rb"\xff\xd8\xff[\xdb-\xfe]|\x89PNG\r\n|(?<=\0\0\0.)ftyp", re.DOTALL)


class Neighbourhood(Conveyor):
    def picture(self, t):
        picture = super().picture(t)
        height, width = picture.shape[:2]
        picture[: round(0.17 * height), round(0.06 * width) : round(0.29 * width)] = COLOURS["window"]
        picture[: round(0.17 * height), round(0.7 * width) :] = COLOURS["wall"]
        return picture


def patches(rgb):
    """The patches that a picture has, even if dimmed by what is drawn over them."""
    near = {
        name: cv2.inRange(rgb, np.int32(each) // 2 - 10, np.int32(each) + 50)
        for name, each in COLOURS.items()
    }
    # Specks do not count, since a JPEG has some beside a green label.
    return {name for name, pixels in near.items() if cv2.erode(pixels, np.ones((5, 5), np.uint8)).any()}


def pictures_in(data):
    """Every picture in these bytes, also one that is inside a stream, an archive or JSON."""
    for encoded in re.findall(rb"(?:/9j/|iVBOR)[A-Za-z0-9+/]{200,}", data):
        # It may be cut short, or start by chance in the middle of other data, such as a view's edges.
        yield from pictures_in(base64.b64decode(encoded + b"A" * (-len(encoded) % 4)))
    for found in MAGIC.finditer(data):
        is_video = found[0] == b"ftyp"
        file = io.BytesIO(data[found.start() - 4 * is_video :])
        try:
            if is_video:
                with av.open(file) as video:
                    for frame in islice(video.decode(video=0), 0, None, 10):
                        yield frame.to_ndarray(format="rgb24", width=160, height=90, threads=1)
            else:
                yield np.asarray(Image.open(file).convert("RGB"))
        except (OSError, av.FFmpegError):  # A stream's last picture is cut short, and magic comes by chance.
            continue


def shown(*contents):
    """Which of the two patches these bytes give away."""
    return set().union(*(patches(picture) for data in contents for picture in pictures_in(data)))


def files_in(path):
    return [each.read_bytes() for each in (path, *path.rglob("*")) if each.is_file()]


def open_to_others(path):
    return [each for each in (path, *path.rglob("*")) if each.exists() and each.stat().st_mode & 0o077]

"""Videos whose every frame says which it is and which way is up."""

import io
import subprocess
from contextlib import closing, contextmanager
from itertools import islice

import numpy as np
from PIL import Image

from edged.config.camera import CameraConfig
from edged.core.frame import DecodeMode
from edged.imaging.fit import to_rgb
from edged.sources.feed import Feed
from edged.sources.reader import Reader
from tests.support import needs
from tests.support.waiting import wait_for

FPS = 25
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 10 -sc_threshold 0 -bf 0"
B_FRAMES = H264 + " -bf 3 -b_strategy 0"
H265 = "-c:v libx265 -preset ultrafast -pix_fmt yuv420p -x265-params log-level=none:keyint=10:scenecut=0"
# The top half is four patches of these. The bottom half is the frame's number, as eight black or white bars.
COLOURS = np.array([(200, 40, 40), (40, 180, 60), (30, 30, 30), (225, 225, 225)], np.uint8)


def picture(number, size=(160, 96)):
    width, height = size
    rgb = np.empty((height, width, 3), np.uint8)
    rgb[: height // 2] = COLOURS[np.arange(width) * 4 // width]
    rgb[height // 2 :] = ((number >> (np.arange(width) * 8 // width) & 1) * 255)[:, None]
    return rgb


def jpeg(number, size=(160, 96), **options):
    file = io.BytesIO()
    Image.fromarray(picture(number, size)).save(file, "JPEG", quality=90, **options)
    return file.getvalue()


def ffmpeg(*arguments, data=None):
    command = [needs.program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, input=data, check=True)


def make(path, options=H264, count=30, size=(160, 96), noise=0):
    frames = np.stack([picture(number, size) for number in range(count)])
    if noise:
        frames = (frames + np.random.default_rng(0).normal(0, noise, frames.shape)).clip(0, 255)
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {FPS} -i -"
    ffmpeg(*source.split(), *options.split(), path, data=frames.astype(np.uint8).tobytes())
    return path


def _row(rgb, height, cells):
    return rgb[int(rgb.shape[0] * height), ((np.arange(cells) + 0.5) * rgb.shape[1] / cells).astype(int)]


def number_in(frame):
    bars = _row(to_rgb(frame.picture), 0.75, 8)[:, 1] > 128
    return sum(int(bar) << bit for bit, bar in enumerate(bars))


def colour_error(rgb):
    return np.abs(_row(rgb, 0.25, 4).astype(int) - COLOURS).max()


def resting(reader):
    """Asks for keyframes alone, and lets the number change unwatched, as a clock in the picture does."""
    reader.decode_mode, reader.watched = DecodeMode.KEYFRAMES, np.zeros((96, 160), np.uint8)
    reader.watched[:32] = 255
    return reader


def camera(source, **keys):
    return CameraConfig.model_validate({"source": str(source), "fps": "max", **keys})


def first(count, source, **keys):
    with closing(Reader(camera(source, **keys)).frames()) as frames:
        return list(islice(frames, count))


@contextmanager
def feeding(source, previous=None, **keys):
    feed = Feed(camera(source, **keys), previous)
    feed.start("feed")
    try:
        yield feed
    finally:
        feed.stop()
        feed.join(60)


def next_frame(feed, matches=lambda _: True):
    return wait_for(
        lambda: (frame := feed.take()) and matches(frame) and frame, lambda: f"a frame; {feed.problem}"
    )


def wait_for_problem(feed, text):
    return wait_for(
        lambda: (problem := feed.problem) and text in problem and problem,
        lambda: f"{text!r} in {feed.problem!r}",
    )

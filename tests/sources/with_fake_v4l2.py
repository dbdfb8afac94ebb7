"""Run by test_devices.py in a process that has the stand-in camera preloaded."""

import gc
import os
from pathlib import Path

import pytest

from edged.config.camera import CameraConfig
from edged.config.source import Source
from edged.core.errors import SourceError
from edged.imaging.fit import to_rgb
from edged.sources.feed import Feed
from edged.sources.reader import Reader
from edged.sources.usb import open_device
from tests.sources.clips import next_frame, wait_for_problem

DEVICE = os.environ["FAKE_V4L2"]
CONFIG = CameraConfig(source=Source("v4l2", DEVICE), size=(640, 480))
behave = Path(os.environ["FAKE_V4L2_CTL"]).write_text


@pytest.fixture(autouse=True)
def working():
    behave("work")


@pytest.mark.parametrize(
    ("size", "fps", "codec", "rate"),
    [
        (None, 5, "mjpeg", 10),  # This comes first, while the camera is still at 1080p.
        ((800, 600), 12, "mjpeg", 15),
        ((800, 600), None, "mjpeg", 30),
        ((640, 480), 60, "rawvideo", 30),
        (None, 15, "rawvideo", 15),
    ],
)
def test_large_frames_come_as_mjpeg_at_the_lowest_rate_that_gives_fps(size, fps, codec, rate):
    with open_device(DEVICE, size, fps) as stream:
        assert (stream.codec, 1 / stream.interval_s) == (codec, pytest.approx(rate))


def test_the_receiver_of_a_ribbon_camera_points_to_picamera():
    behave("ribbon")
    with pytest.raises(SourceError, match="use source: picamera"):
        next(Reader(CONFIG).frames())


def test_a_camera_can_be_closed_as_soon_as_it_is_open():
    for size in ((640, 480), (800, 600), (640, 480)):
        frames = Reader(CONFIG.model_copy(update={"size": size})).frames()
        assert next(frames).picture.size == size
        frames.close()


def test_a_damaged_frame_just_before_the_plug_is_pulled_touches_no_freed_memory():
    frames = Reader(CONFIG).frames()
    next(frames)
    behave("damage")
    with pytest.raises(SourceError, match="No such device"):
        list(frames)
    gc.collect()


def test_a_camera_that_is_busy_hangs_and_is_pulled_comes_back_and_its_frames_outlive_it(monkeypatch):
    for name, value in {"usb.TIMEOUT_S": 1.0, "feed.GRACE_S": 0.0, "feed.MAX_RETRY_S": 0.25}.items():
        monkeypatch.setattr(f"edged.sources.{name}", value)
    behave("busy")
    feed = Feed(CONFIG)
    feed.start("feed")
    wait_for_problem(feed, "in use by another program")
    behave("stall")
    wait_for_problem(feed, "no frames for")
    frames = []
    for fault, message in (("stall", "no frames for"), ("gone", "No such device")):
        behave("work")
        frames += [next_frame(feed), next_frame(feed)]
        behave(fault)
        wait_for_problem(feed, message)
    feed.stop()
    feed.join(60)

    for frame in frames:
        assert frame.picture.size == (640, 480)
        assert list(to_rgb(frame.picture)[300, 400]) == pytest.approx([213, 54, 21], abs=3)
    assert sorted(frames, key=lambda frame: frame.position_s) == frames

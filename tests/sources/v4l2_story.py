"""Run by test_devices.py with the stand-in camera preloaded, which only a new process can have."""

import os
from pathlib import Path

import pytest

from edged.config.camera import CameraConfig
from edged.config.source import Source
from edged.imaging.fit import to_rgb
from edged.sources import containers
from edged.sources import feed as feed_module
from edged.sources.reader import Reader
from tests.sources.clips import next_frame, wait_for_problem

containers.TIMEOUT_S, feed_module.GRACE_S, feed_module.RETRY_S = 1.0, 0.0, (0.1,)
behave = Path(os.environ["FAKE_V4L2_CTL"]).write_text
config = CameraConfig(source=Source("v4l2", os.environ["FAKE_V4L2"]), size=(800, 600))

behave("work")
for _ in range(3):  # Closed as soon as it is open.
    frames = Reader(config).frames()
    next(frames)
    frames.close()

behave("busy")
feed = feed_module.Feed(config, lambda: None)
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

# The device is closed, and its frames must still be whole. The colour is Y 100, U 90, V 200 by BT.601.
for frame in frames:
    assert frame.picture.size == (800, 600)
    assert list(to_rgb(frame.picture)[300, 400]) == pytest.approx([213, 54, 21], abs=3)
assert sorted(frames, key=lambda frame: frame.position_s) == frames

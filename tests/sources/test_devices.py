import os
import subprocess
import sys

import psutil
import pytest

from edged.config.source import Source
from edged.core.errors import SourceError
from edged.imaging.fit import to_rgb
from edged.sources.reader import Reader
from tests.sources.clips import camera, colour_error, feeding, next_frame, wait_for_problem
from tests.support import needs
from tests.support.rpicam import FakeRpicam


@pytest.fixture
def rpicam(tmp_path, monkeypatch):
    fake = FakeRpicam(tmp_path / "bin")
    monkeypatch.setenv("PATH", fake.env["PATH"])
    return fake


@pytest.mark.parametrize(
    ("size", "given"), [(None, (1280, 720)), ((640, 480), (640, 480)), ((800, 600), (768, 576))]
)
def test_the_pi_camera_gives_true_colours_at_a_width_without_padding(rpicam, size, given):
    with feeding("picamera", size=size) as feed:
        frame = next_frame(feed, lambda frame: frame.index > 5)
    assert frame.picture.size == given
    assert colour_error(to_rgb(frame.picture)) <= 2
    assert rpicam.pids and not any(map(psutil.pid_exists, rpicam.pids))


@pytest.mark.parametrize(
    ("behaviour", "source", "message"),
    [
        ("absent", "picamera", "no Pi camera was found"),
        ("busy", "picamera", "in use by another program"),
        ("work", "picamera:1", "selected camera is not available"),
    ],
)
def test_the_pi_camera_says_why_it_gives_nothing(rpicam, behaviour, source, message):
    rpicam.set(behaviour)
    with pytest.raises(SourceError, match=message):
        next(Reader(camera(source)).frames())


def test_a_silent_rpicam_is_killed_and_started_again(rpicam, impatient):
    with feeding("picamera", size=(256, 128)) as feed:
        before, stalled = next_frame(feed), rpicam.pids
        rpicam.set("stall")
        wait_for_problem(feed, "picamera:0: no frames for")
        assert not any(map(psutil.pid_exists, stalled))
        feed.take()
        rpicam.set("work")
        assert next_frame(feed).position_s > before.position_s


def test_a_missing_or_broken_rpicam_is_named(rpicam, monkeypatch):
    monkeypatch.setenv("PATH", str(rpicam.folder))
    rpicam.program.write_bytes(b"\0")
    with pytest.raises(SourceError, match="does not start"):
        next(Reader(camera("picamera")).frames())
    rpicam.program.unlink()
    with pytest.raises(SourceError, match="apt install"):
        next(Reader(camera("picamera")).frames())


@pytest.mark.parametrize(("exists", "message"), [(False, "no such device"), (True, "gives no video")])
def test_a_node_that_is_no_camera_is_named(tmp_path, exists, message):
    if exists:
        (tmp_path / "video0").touch()
    config = camera(0).model_copy(update={"source": Source("v4l2", str(tmp_path / "video0"))})
    with pytest.raises(SourceError, match=message):
        next(Reader(config).frames())


def test_a_usb_camera_that_is_busy_hangs_and_is_pulled_comes_back_and_its_frames_outlive_it(tmp_path):
    library, device = tmp_path / "fake_v4l2.so", tmp_path / "video0"
    source = needs.ROOT / "tests/support/fake_v4l2.c"
    subprocess.run([needs.program("gcc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    device.touch()
    env = {"LD_PRELOAD": str(library), "FAKE_V4L2": str(device), "FAKE_V4L2_CTL": str(tmp_path / "control")}
    story = [sys.executable, "-X", "faulthandler", "-m", "tests.sources.v4l2_story"]
    subprocess.run(story, env=os.environ | env, cwd=needs.ROOT, check=True, timeout=300)

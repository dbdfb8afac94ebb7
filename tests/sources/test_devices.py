import os
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.source import Source
from edged.core.errors import SourceError
from edged.imaging.fit import to_rgb
from edged.sources.picamera import parse_sensors
from edged.sources.reader import Reader
from tests.sources.clips import camera, colour_error, feeding, first, next_frame, wait_for_problem
from tests.support import needs
from tests.support.rpicam import SENSORS, FakeRpicam, listing
from tests.support.v4l2 import fake_v4l2


@pytest.fixture
def rpicam(tmp_path, monkeypatch):
    fake = FakeRpicam(tmp_path / "bin")
    monkeypatch.setenv("PATH", fake.env["PATH"])
    return fake


@pytest.mark.parametrize(
    ("size", "result"), [(None, (1280, 960)), ((640, 480), (640, 480)), ((800, 600), (768, 576))]
)
def test_the_pi_camera_gives_true_colours_at_a_width_without_padding(rpicam, size, result):
    with feeding("picamera", size=size) as feed:
        frame = next_frame(feed, lambda frame: frame.index > 5)
    assert frame.picture.size == result
    assert colour_error(to_rgb(frame.picture)) <= 2
    assert rpicam.pids and not any(map(psutil.pid_exists, rpicam.pids))


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize(("size", "fps"), [((640, 480), 5), ((640, 360), 30), ((1920, 1080), "max")])
def test_the_pi_camera_sees_its_whole_view_at_every_size(rpicam, sensor, size, fps):
    rpicam = FakeRpicam(rpicam.folder, sensor)
    assert first(1, "picamera", size=size, fps=fps)[0].picture.size[0] == size[0]
    assert rpicam.view == pytest.approx((1, 1), abs=0.005)


def test_a_pi_camera_that_lists_no_modes_waits_for_them_and_never_shows_another_view(rpicam):
    rpicam.set("modeless")
    with feeding("picamera") as feed:
        wait_for_problem(feed, "lists no modes")
        assert not rpicam.pids
        rpicam.set("work")
        assert next_frame(feed).picture.size == (1280, 960)


def test_pi_cameras_that_start_at_once_share_one_listing(rpicam):
    with feeding("picamera") as one, feeding("picamera") as other:
        assert next_frame(one).picture.size == next_frame(other).picture.size == (1280, 960)
    assert (rpicam.folder / "listings").read_text() == "x"


@given(st.integers(0, 400), st.integers(0, 9), st.text("0123456789x[]().,/: \n'", max_size=9))
def test_a_damaged_listing_gives_only_modes_that_can_be_used(at, cut, damage):
    text = listing("imx477")
    for sensor in parse_sensors(text[:at] + damage + text[at + cut :]):
        assert all(min(*mode.size, *mode.crop, mode.fps) > 0 for mode in sensor.modes)


@pytest.mark.parametrize(
    ("behaviour", "source", "message"),
    [
        ("absent", "picamera", "no Pi camera was found"),
        ("busy", "picamera", "in use by another program"),
        ("work", "picamera:1", "no Pi camera was found there"),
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


@pytest.mark.slow
def test_usb_cameras(tmp_path):
    """Runs with_fake_v4l2.py, since only a new process can have the stand-in preloaded."""
    env = (
        os.environ | fake_v4l2(tmp_path) | {"MALLOC_PERTURB_": "165"}
    )  # Makes any use of freed memory crash.
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/sources/with_fake_v4l2.py",
    ]
    subprocess.run(command, env=env, cwd=needs.ROOT, check=True, timeout=300)

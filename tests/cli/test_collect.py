"""`edged collect`, from a video file, a live camera and a running daemon."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from edged.core.frame import Picture
from edged.imaging.near_duplicates import NearDuplicates
from edged.imaging.video import video_writer
from edged.sources.reader import read_video
from scripts.conveyor.scene import MODEL
from tests.support.commands import run, run_json
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import free_port

ZONES = {"middle": {"points": [[0.5, 0.25], [0.75, 0.5], [0.5, 0.75], [0.25, 0.5]]}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGED_CONFIG", str(tmp_path / "edged.yaml"))


def configure(source, **camera):
    belt = {"source": str(source), "zones": ZONES, **camera}
    config = {"mqtt": {"host": "127.0.0.1"}, "models": {"parts": {"path": str(MODEL)}}}
    Path("edged.yaml").write_text(yaml.safe_dump(config | {"cameras": {"belt": belt}}))


def collected(*arguments):
    return [np.asarray(Image.open(each["path"])) for each in run_json("collect", *arguments)]


def test_noise_makes_no_picture_new_and_a_small_change_does():
    random, duplicates = np.random.default_rng(0), NearDuplicates()
    scene = random.integers(40, 160, (240, 320, 3))
    lamp = scene.copy()
    lamp[105:117, 100:112] = 250
    shots = [scene, scene + random.integers(-30, 30, scene.shape), scene + 3, lamp, scene + 15, lamp]
    groups = [duplicates.add(Picture((shot.astype(np.uint8),))) for shot in shots]
    assert groups == [(0, True), (0, False), (0, False), (1, True), (2, True), (1, False)]


def test_a_zone_of_a_video_is_saved_once(clip):
    configure(clip.path, loop=True)
    first = collected("belt.middle", "set/parts", "--count", 2)
    assert [each.shape for each in first] == [(180, 320, 3)] * 2
    gray = next(read_video(clip.path)).picture.planes[0][90:270, 160:480]
    assert np.corrcoef(first[0].mean(axis=2).ravel(), gray.ravel())[0, 1] > 0.95
    rest = collected("belt.middle", "set/parts")
    assert len(list(Path("set/parts").iterdir())) == 2 + len(rest) > 2
    assert "saved 0 in set/parts, and skipped" in run("collect", "belt.middle", "set/parts").stderr


def test_moving_gives_frames_of_every_visit_and_a_few_empty_ones():
    """A square passes from 4 to 6 s and from 12 to 14 s, while the light slowly changes."""
    with video_writer(Path("passes.mp4")) as write:
        for number in range(180):
            pixels = np.full((240, 320, 3), 60 + number // 3, np.uint8)
            if 40 <= number % 80 < 60:
                left = 14 * (number % 80 - 40)
                pixels[90:150, left : left + 50, 0 if number < 80 else 1] = 255
            write(pixels, number / 10)
    configure("passes.mp4")
    shown = "".join(
        "rg-"[[*(each.max(axis=(0, 1))[:2] > 200), True].index(True)]
        for each in collected("belt", "set", "--moving")
    )
    assert re.fullmatch("-r{3,5}-g{3,5}-", shown)


def test_a_live_cameras_region_is_read_upright(clip, rtsp):
    rtsp.publish(clip.path)
    configure(rtsp.url(), rotate=90, region=[0, 0.5, 0.5, 1])
    assert [each.shape for each in collected("belt", "set", "--count", 2)] == [(320, 180, 3)] * 2


@pytest.mark.slow
def test_a_running_daemon_gives_its_frames_with_no_http(clip, broker, tmp_path):
    with Daemon(tmp_path, conveyor_config(broker, clip.path, zones=ZONES)) as daemon:
        daemon.health()
        daemon.write("not a config")  # So the command cannot open the camera itself.
        pictures = collected("belt.middle", "set", "--count", 2, "--interval", 0.2)
        assert [each.shape for each in pictures] == [(180, 320, 3)] * 2
        crops = collected("belt", "parts", "--objects", "--count", 2, "--interval", 0.2)
        assert [abs(len(each) - len(each[0])) <= 1 and len(each) < 180 for each in crops] == [True] * 2
        assert "did you mean middle?" in run("collect", "belt.midle", "set").stderr


def test_a_private_camera_is_refused_with_and_without_a_daemon(clip, broker, tmp_path):
    with Daemon(tmp_path, conveyor_config(broker, clip.path, zones=ZONES, private=True)) as daemon:
        daemon.health()
        assert "the camera belt is private" in run("collect", "belt.middle", "set").stderr
    assert "the camera belt is private" in run("collect", "belt", "set").stderr
    assert not Path("set").exists()


def test_mistakes_are_named_and_leave_no_folder(clip):
    configure(f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/a")
    assert "no camera named 'door'; it has belt" in run("collect", "door", "set").stderr
    assert "needs a daemon" in run("collect", "belt", "set", "--objects").stderr
    assert "only one of" in run("collect", "belt.middle", "set", "--moving").stderr
    result = run("collect", "belt", "set", "--seconds", 1)
    assert (result.exit_code, "gave no picture" in result.stderr, "hunter2" in result.output) == (
        1,
        True,
        False,
    )
    assert not Path("set").exists()
    configure(clip.path)
    assert "cannot write edged.yaml/" in run("collect", "belt", "edged.yaml").stderr

"""The view, from a recording to what `edged replay` prints."""

import subprocess

import pytest
import yaml

from scripts.conveyor.scene import MODEL
from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.tampering import FAULT_AT_S, tampered_clip


def config_for(clip, model=MODEL, **camera):
    config = {"models": {"a": {"path": str(model)}}, "cameras": {"door": {"source": str(clip), **camera}}}
    clip.with_suffix(".yaml").write_text(yaml.safe_dump(config))
    return clip.with_suffix(".yaml")


def views(clip, **camera):
    messages = run_json("replay", "-c", config_for(clip, **camera), clip)
    return [each["payload"] for each in messages if each["topic"].endswith("/camera/door/view")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("view", "camera"),
    [("dark", {}), ("blurred", {"eco": True}), ("moved", {"motion": False, "zoom": False})],
)
def test_replay_says_which_fault_within_a_minute_and_when_it_began(tmp_path, view, camera):
    first, second = views(tampered_clip(tmp_path, view), **camera)
    assert (first, second["view"]) == ({"view": "ok", "position_s": 0}, view)
    assert FAULT_AT_S <= second["position_s"] <= FAULT_AT_S + 2


def test_a_change_is_told_in_words_unless_the_check_is_off(tmp_path):
    clip = tampered_clip(tmp_path, "moved", seconds=50)
    assert "16.0 s  the view is moved" in run("replay", "-c", config_for(clip), clip).stdout
    assert views(clip, check_view=False) == []


def ffmpeg(*arguments):
    subprocess.run(list(map(str, [needs.program("ffmpeg"), "-v", "error", *arguments])), check=True)
    return arguments[-1]


@pytest.mark.parametrize(("codec", "told"), [("mjpeg", ["ok", "frozen"]), ("libx264", ["ok"])])
def test_one_picture_for_minutes_is_frozen_unless_an_encoder_may_have_taken_the_noise(tmp_path, codec, told):
    still = "-loop", 1, "-framerate", 0.5, "-t", 130, "-i", needs.shared("data/images/parked_cars.bmp")
    clip = ffmpeg(*still, "-s", "320x180", "-c:v", codec, "-q:v", 5, "-g", 2, tmp_path / "still.mkv")
    assert [each["view"] for each in views(clip)] == told


@pytest.mark.slow
def test_a_night_in_which_the_model_sees_is_not_dark(tmp_path):
    yard = needs.shared("data/homes/night-yard.mp4")
    clip = ffmpeg("-stream_loop", 2, "-i", yard, "-c", "copy", tmp_path / "yard.mp4")
    model = needs.shared("data/models/yolox_nano_fp16.tflite")
    assert [each["view"] for each in views(clip, model=model, fps=1)] == ["ok"]
    assert [each["view"] for each in views(clip, model=model, fps=0.5, threshold=0.99)] == ["ok", "dark"]

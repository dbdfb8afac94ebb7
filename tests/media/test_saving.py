"""Saved pictures and clips, from the running daemon."""

import json
import subprocess
from contextlib import suppress

import av
import pytest
from PIL import Image

import edged
from scripts.conveyor.scene import MODEL
from tests.support import needs, process
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for

BOTH = {"pictures": True, "clips": True}


def shows(model, picture, event):
    """Whether the model finds the event's object where the event says that it is."""
    found = model(picture).detections
    return any(
        d.label == event["label"] and d.box == pytest.approx(event["picture_box"], abs=0.05) for d in found
    )


def history(daemon):
    done = process.edged("events", "-c", daemon.path, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
def test_each_visit_has_its_picture_and_clip(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path, save=BOTH, loop=False), broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        assert daemon.process.wait(60) == 0
    left = [event for event in heard.values("event") if event["type"] == "left"]
    assert len(left) == len(clip.scene.parts) == len(list(daemon.state_dir.glob("media/belt/*/*.jpg")))
    assert not any("picture" in event for event in heard.values("event") if event["type"] != "left")
    with edged.Model(MODEL) as model:
        for event in left:
            assert shows(model, daemon.state_dir / "media" / event["picture"], event)
            with av.open(daemon.state_dir / "media" / event["clip"]) as video:
                assert video.duration / 1e6 > event["duration_s"]


@pytest.mark.slow
def test_a_visits_picture_and_clip_are_from_the_detail_stream(tmp_path, broker, clip, rtsp):
    """One program sends both streams, as a camera does. At a moment when one lags, `source` stands in."""
    ffmpeg, larger = [needs.program("ffmpeg"), "-v", "error"], tmp_path / "larger.mp4"
    options = ["-vf", "scale=960:540", "-preset", "ultrafast", "-g", "15"]
    subprocess.run([*ffmpeg, "-i", clip.path, *options, larger], check=True)
    subprocess.run([*ffmpeg, "-i", clip.path, *options[2:], smaller := tmp_path / "smaller.mp4"], check=True)
    for video in (smaller, larger):
        ffmpeg += ["-re", "-stream_loop", -1, "-i", video]
    for number, path in enumerate(("camera", "large")):
        ffmpeg += ["-map", number, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", rtsp.url(path)]
    config, heard = (
        conveyor_config(broker, rtsp.url(), save=BOTH, detail=rtsp.url("large")),
        broker.subscribe(),
    )
    media = tmp_path / "state/media"

    def is_large(event):
        with suppress(OSError, av.FFmpegError, KeyError), av.open(media / event["clip"]) as video:
            return (Image.open(media / event["picture"]).size, video.streams.video[0].width) == (
                (960, 540),
                960,
            )

    with process.Process(ffmpeg, tmp_path / "ffmpeg.log"), Daemon(tmp_path, config):
        event = wait_for(lambda: next(filter(is_large, heard.values("event")), None), timeout=120)
    with edged.Model(MODEL) as model:
        assert any(found.label == event["label"] for found in model(media / event["picture"]).detections)


@pytest.mark.slow
def test_after_kill_9_the_interrupted_visit_has_its_picture_and_a_clip_that_plays(
    tmp_path, broker, clip, rtsp
):
    config, heard = (
        conveyor_config(broker, rtsp.url(), save=BOTH, tracking={"gone_s": 600}),
        broker.subscribe(),
    )
    config["state_dir"] = "state"
    rtsp.publish(clip.path, loop=True)
    with Daemon(tmp_path, config) as daemon:
        track = heard.wait("event", lambda event: event["type"] == "appeared")["track"]
        wait_for(
            lambda: [
                file for file in daemon.state_dir.glob("media/belt/*/*.mp4") if file.stat().st_size > 5000
            ]
        )
        wait_for(lambda: len(list(daemon.state_dir.glob("media/belt/*/*.jpg"))) > 1)
        daemon.process.kill()
        daemon.process.wait()
    with Daemon(tmp_path, config) as daemon:
        left = heard.wait("event", lambda event: (event["type"], event["track"]) == ("left", track))
        got = {event["id"] for event in heard.values("event")}
        assert got <= {event["id"] for event in history(daemon)}
    with edged.Model(MODEL) as model:
        assert shows(model, daemon.state_dir / "media" / left["picture"], left)
    with av.open(daemon.state_dir / "media" / left["clip"]) as video:
        assert len(list(video.decode(video=0))) > 10


def test_a_classifiers_doubtful_pictures_are_saved_in_a_folder_for_each_label(tmp_path, broker, clip):
    config = conveyor_config(broker, clip.path, lines={}, region=[0, 0, 0.5, 1], save={"unsure": [0, 1]})
    (tmp_path / "labels.txt").write_text("".join(f"../kind/{number}\n" for number in range(1001)))
    path = needs.shared("data/models/mobilenet_v1_0.25_128_quant.tflite")
    config["models"]["parts"] = {"path": str(path), "labels": "labels.txt"}
    with Daemon(tmp_path, config) as daemon:
        file = wait_for(lambda: list(daemon.state_dir.glob("media/belt/unsure/parts/*/*.jpg")))[0]
    assert file.parent.name.startswith("_._kind_")
    assert Image.open(file).size == (320, 360)

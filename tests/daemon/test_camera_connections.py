"""When a running camera opens its streams, and when it must not."""

import threading
from types import SimpleNamespace

import pytest
from edged.daemon.saving import Saving

from edged.config.camera import CameraConfig
from edged.events.tally import Tally
from edged.pipeline.camera import Camera
from edged.sources.feed import Feed
from scripts.conveyor.scene import MODEL
from tests.support.odd_cameras import RefusingRtsp
from tests.support.waiting import wait_for

NOWHERE = SimpleNamespace(events=lambda events: None)


@pytest.fixture
def model(load):
    return load(MODEL)


def test_a_refused_login_is_not_tried_again_on_the_detail_stream(tmp_path, model):
    with RefusingRtsp("DESCRIBE", 401, 'Digest realm="cam", nonce="1"') as server:
        keys = {"source": server.url("small"), "detail": server.url("large"), "save": {"pictures": True}}
        config = CameraConfig.model_validate({"username": "admin", "password": "wrong", **keys})
        saving = Saving(tmp_path, NOWHERE, lambda: None)
        camera = Camera("door", config, {"": model}, Tally(), saving.outlet("door"), False)
        try:
            saving.follow({"door": camera})
            wait_for(lambda: "refused the login" in (camera.problem or ""))
            saving.follow({"door": camera})
            wait_for(lambda: "cameras.door.detail" not in {each.name for each in threading.enumerate()})
            assert not any(problem for _, problem in saving.problems())
        finally:
            saving.follow({})
            camera.pause()


@pytest.mark.parametrize(
    ("source", "opened_at"), [("/dev/video0", [5, 20]), ("picamera", [5, 20]), ("rtsp://127.0.0.1/x", [5])]
)
def test_only_a_local_camera_is_opened_again_for_a_new_fps(monkeypatch, model, source, opened_at):
    opened = []
    monkeypatch.setattr(Feed, "start", lambda feed, *_: opened.append(feed.reader.pace.fps))
    before, after = (CameraConfig.model_validate({"source": source, "fps": fps}) for fps in (5, 20))
    Camera("door", before, {"": model}, Tally(), NOWHERE, False).configure(after, {"": model})
    assert opened == opened_at

"""When a running camera opens its streams, and when it must not."""

import threading
import time
from types import SimpleNamespace

import pytest

from edged.config.camera import CameraConfig
from edged.events.tally import Tally
from edged.outputs.media.output import MediaOutput
from edged.pipeline.camera import Camera
from edged.sources.feed import Feed
from scripts.conveyor.scene import MODEL
from tests.mqtt.device import make_config
from tests.support.odd_cameras import RefusingRtsp
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring

NOWHERE = SimpleNamespace(events=lambda events: None)


@pytest.fixture
def model(load):
    return load(MODEL)


def test_a_refused_login_is_not_tried_again_on_the_detail_stream(tmp_path, model):
    with RefusingRtsp("DESCRIBE", 401, 'Digest realm="cam", nonce="1"') as server:
        keys = {"source": server.url("small"), "detail": server.url("large"), "save": {"pictures": True}}
        login = {"username": "admin", "password": "wrong"}
        wiring = Wiring(make_config(tmp_path, 1, cameras={"door": login | keys}))
        config, media = wiring.device.config.cameras["door"], MediaOutput(wiring.device)
        camera = Camera("door", config, {"detector": model}, Tally(), wiring.dispatcher, None)
        wiring.device.cameras = {"door": camera}
        try:
            media.configure()
            wait_for(lambda: "refused the login" in (camera.problem or ""))
            media.supervise()
            wait_for(lambda: "cameras.door.detail" not in {each.name for each in threading.enumerate()})
            assert wiring.problem("cameras.door.detail") is None
        finally:
            camera.pause("offline")
            media.close(time.monotonic() + 1)
            wiring.close()


@pytest.mark.parametrize(
    ("source", "opened_at"), [("/dev/video0", [5, 20]), ("picamera", [5, 20]), ("rtsp://127.0.0.1/x", [5])]
)
def test_only_a_local_camera_is_opened_again_for_a_new_fps(monkeypatch, model, source, opened_at):
    opened = []
    monkeypatch.setattr(Feed, "start", lambda feed, *_: opened.append(feed.reader.pace.fps))
    before, after = (CameraConfig.model_validate({"source": source, "fps": fps}) for fps in (5, 20))
    Camera("door", before, {"": model}, Tally(), NOWHERE, None).configure(after, {"": model})
    assert opened == opened_at

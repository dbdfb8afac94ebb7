"""A camera's view in the daemon: who is told, what a restart keeps, and how it is accepted."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from edged.config.camera import CameraConfig
from edged.core.frame import Frame, Picture
from edged.daemon.views import CameraViews
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.process import free_port
from tests.support.tampering import tampered_clip
from tests.support.waiting import wait_for
from tests.web.client import Client


@pytest.mark.slow
def test_a_moved_view_is_a_problem_until_it_is_accepted_even_after_a_restart(tmp_path, broker):
    heard, http = broker.subscribe(), Client(free_port())
    config = conveyor_config(broker, tampered_clip(tmp_path, "moved", seconds=240))
    daemon = Daemon(tmp_path, config | {"http": {"listen": f"127.0.0.1:{http.port}"}})
    with daemon:
        assert heard.wait("belt/view") == {"view": "ok", "position_s": 0}
        heard.wait("belt/view", lambda message: message["view"] == "moved", timeout=200)
        assert "edged accept-view" in daemon.problem("cameras.belt")
        assert broker.subscribe().wait("belt/view")["view"] == "moved"
        assert http.metric("edged_camera_view", camera="belt", view="moved") == 1
        assert http.metric("edged_camera_view", camera="belt") == 1
        wait_for(lambda: '"moved"' in (daemon.state_dir / "views/belt.json").read_text())

    heard.clear()
    with daemon:
        health = daemon.health()
        assert (health["cameras"]["belt"]["view"], "cameras.belt" in problems(health)) == ("moved", True)
        heard.wait("box/status", lambda status: status == "online")
        assert heard.wait("belt/view")["view"] == "moved"
        heard.publish("edged/box/command", {"id": 1, "command": "accept_view", "camera": "belt"})
        assert heard.wait("reply") == {"id": 1, "ok": True}
        heard.wait("belt/view", lambda message: message["view"] == "ok")
        daemon.health(lambda health: health["state"] == "ok")

        assert run("accept-view", "-c", daemon.path).exit_code == 0
        assert "did you mean belt?" in run("accept-view", "-c", daemon.path, "blet").stderr

        config["cameras"]["belt"]["check_view"] = False
        daemon.write(config)
        heard.wait("belt/view", lambda message: message == "")
        assert daemon.health()["cameras"]["belt"]["view"] is None


def camera(**settings):
    return {"door": CameraConfig.model_validate({"source": "rtsp://camera.local/a"} | settings)}


@pytest.fixture
def views(tmp_path, clip):
    """With a view that has been learnt and saved."""
    made, picture = CameraViews(tmp_path, ThreadPoolExecutor(1)), Picture((clip.scene.picture(0),))
    check = made.configure(camera())["door"]
    for second in range(0, 10, 2):
        check.observe(Frame(0, second, 0.0, 0.0, lambda: picture))
    made.save_if_due()
    wait_for((tmp_path / "views/door.json").exists)
    return made


@pytest.mark.parametrize(
    ("edit", "kept"),
    [
        ({"fps": 2, "username": "a", "password": "b"}, True),
        ({"rotate": 180}, False),
        ({"source": "rtsp://camera.local/b"}, False),
    ],
)
def test_the_view_is_kept_unless_an_edit_gives_another_picture(views, tmp_path, edit, kept):
    for each in (views, CameraViews(tmp_path, ThreadPoolExecutor(1))):
        assert bool(each.configure(camera(**edit))["door"].learnt) == kept


def test_an_accepted_view_does_not_come_back_with_a_restart(views, tmp_path):
    views.configure(camera())["door"].accept()
    wait_for(lambda: views.save_if_due() or not (tmp_path / "views/door.json").exists())


@pytest.mark.parametrize("edit", [{}, {"check_view": False}, {"rotate": 180}])
def test_nothing_of_a_private_cameras_view_stays_on_disk(views, tmp_path, edit):
    assert bool(views.configure(camera(private=True, **edit))["door"].learnt) == (not edit)
    wait_for(lambda: views.save_if_due() or not (tmp_path / "views/door.json").exists())


@pytest.mark.parametrize("restarted", [False, True])
def test_only_the_view_of_a_camera_that_has_left_the_config_is_removed(views, tmp_path, restarted):
    views.configure(camera() | {"yard": camera()["door"]})
    for name in ("yard.json", ".door.json.x1.partial"):
        (tmp_path / "views" / name).write_text("{}")
    views = CameraViews(tmp_path, ThreadPoolExecutor(1)) if restarted else views
    views.configure(camera() | {"gate": camera()["door"]})
    left = [tmp_path / "views/door.json"]
    wait_for(lambda: views.save_if_due() or list((tmp_path / "views").iterdir()) == left)


def test_a_damaged_file_is_logged_and_the_view_learnt_anew(views, tmp_path, caplog):
    (tmp_path / "views/door.json").write_bytes(bytes(100))
    assert CameraViews(tmp_path, ThreadPoolExecutor(1)).configure(camera())["door"].learnt is None
    assert "door.json is damaged" in caplog.text

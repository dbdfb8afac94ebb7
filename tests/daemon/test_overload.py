"""A model that is slower than its cameras."""

from collections import Counter

import pytest

from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for

# The real model, with each answer held back as on a slow board.
ON_A_SLOW_BOARD = """
from concurrent.futures import Future
from threading import Timer
from edged.model.model import Model

def submit(self, prepared, at_once=Model.submit):
    late, answer = Future(), at_once(self, prepared)
    Timer(0.15, lambda: late.set_result(answer.result())).start()
    return late

Model.submit = submit
import edged.__main__
"""
TURNS = 48


@pytest.mark.slow
@pytest.mark.parametrize("quiet", ["a", "abc"])
def test_shares_are_fair_an_active_camera_gets_double_and_no_lag_builds_up(tmp_path, broker, clip, quiet):
    config = conveyor_config(broker, clip.path, fps="max", motion=False, zoom=False, tracking={"gone_s": 600})
    config["mqtt"]["results"] = "all"
    config["cameras"]["belt"]["tracking"]["confirm_s"] = 0
    blind = config["cameras"]["belt"] | {"ignore": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}
    config["cameras"] |= dict.fromkeys(quiet, blind)
    daemon, heard = Daemon(tmp_path, config), broker.subscribe()
    daemon.command[1:3] = ["-c", ON_A_SLOW_BOARD]
    with daemon:
        heard.wait("belt/event")
        heard.clear()
        wait_for(lambda: len(heard.values("result")) >= TURNS / 3, "the overload to last")
        read = {name: camera["frames"] for name, camera in daemon.health()["cameras"].items()}
        heard.clear()
        wait_for(lambda: len(heard.values("result")) >= TURNS, "enough results")
        results = heard.values("result")[:TURNS]

    turns, share = Counter(result["camera"] for result in results), TURNS / (len(quiet) + 2)
    assert turns == pytest.approx({"belt": 2 * share, **dict.fromkeys(quiet, share)}, abs=3)
    for name in config["cameras"]:
        # A queue would by now hold far more than the few turns that may have been under way.
        assert [result["frame"] for result in results if result["camera"] == name][3] >= read[name]


@pytest.mark.slow
def test_tracks_end_when_every_frame_fails_although_the_camera_is_never_idle(tmp_path, broker, clip):
    spoilt = tmp_path / "spoilt"
    failing = f"""
import os, edged.pipeline.camera, edged.model.model as m
edged.pipeline.camera.MAX_BLIND_S = 1
m.Model.finish = lambda *a, finish=m.Model.finish: 1 / 0 if os.path.exists({str(spoilt)!r}) else finish(*a)
"""
    config = conveyor_config(broker, clip.path, fps="max", tracking={"gone_s": 600, "confirm_s": 0})
    daemon, heard = Daemon(tmp_path, config), broker.subscribe()
    daemon.command[1:3] = ["-c", failing + ON_A_SLOW_BOARD]
    with daemon:
        heard.wait("event")
        spoilt.touch()
        assert "a frame failed" in daemon.problem("cameras.belt")
        heard.wait("event", lambda event: event.get("reason") == "interrupted")
        spoilt.unlink()
        daemon.health(lambda health: health["state"] == "ok")

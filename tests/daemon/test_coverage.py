"""Everything that tells whether a camera is watching reads the same record."""

import json
from types import SimpleNamespace

import pytest

from edged.cli.watch_fleet import Fleet
from scripts.conveyor.scene import Conveyor
from tests.daemon.test_overload import ON_A_SLOW_BOARD
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.web.client import Client

pytestmark = pytest.mark.slow


def watched_s(daemon):
    rows = [json.loads(line) for line in run("counts", "-c", daemon.path, "--json").stdout.splitlines()]
    return sum({row["start"]: row["watched_s"] for row in rows}.values())


def test_a_slow_model_is_a_problem_everywhere_and_its_time_is_not_watched(tmp_path, broker, systemd):
    heard, http = broker.subscribe(), Client(free_port())
    config = conveyor_config(broker, Conveyor(seconds=20, fps=5).write(tmp_path / "belt.mp4"))
    daemon = Daemon(tmp_path, config | {"http": {"listen": f"127.0.0.1:{http.port}"}}, systemd.env)
    daemon.command[1:3] = ["-c", ON_A_SLOW_BOARD.replace("0.15", "2.0")]
    with daemon:
        assert heard.wait("belt/coverage", lambda told: told["reason"] == "slow")["watching"] is False
        assert "times as fast" in daemon.problem("cameras.belt")
        assert systemd.wait("STATUS=degraded: cameras.belt: it is too slow").endswith("belt slow")
        assert http.metric("edged_camera_watching", camera="belt") == 0
        assert http.metric("edged_camera_reason", camera="belt", reason="slow") == 1
        heard.publish("edged/box/command", {"command": "infer"})
        assert "belt is not watching: slow" in heard.wait("reply")["error"]
        row = Fleet().hear(SimpleNamespace(topic="edged/box/health", payload=daemon.health()))
        assert row["watching"] == "0/1 slow"
        assert watched_s(daemon) <= 2


def test_a_pause_outlasts_a_restart_is_told_and_can_be_ended_without_a_broker(
    tmp_path, broker, clip, systemd
):
    def belt(matches):
        return daemon.health(lambda health: matches(health["cameras"]["belt"]))["cameras"]["belt"]

    heard, config = broker.subscribe(), conveyor_config(broker, clip.path)
    with Daemon(tmp_path, config) as daemon:
        belt(lambda camera: camera["watched_s"] >= 2)
        assert run("pause", "-c", daemon.path).stdout == "paused every camera\n"
        told = heard.wait("belt/coverage", lambda told: told["reason"] == "paused")
        so_far_s = belt(lambda camera: camera["reason"] == "paused")["watched_s"]
        assert watched_s(daemon) == pytest.approx(so_far_s, abs=1) and so_far_s <= told["position_s"] + 1
        daemon.stop()
    wait_for(lambda: heard.values("belt/coverage")[-1]["reason"] == "offline")

    with Daemon(tmp_path, config | {"mqtt": False}, systemd.env) as daemon:
        systemd.wait("STATUS=ok: belt paused")
        assert "cameras.belt: paused by a command" in daemon.log
        assert "did you mean belt?" in run("resume", "-c", daemon.path, "blet").stderr
        assert run("resume", "-c", daemon.path, "belt").stdout == "resumed belt\n"
        systemd.wait("STATUS=ok: belt watching")
    assert "no edged runs" in run("pause", "-c", daemon.path).stderr

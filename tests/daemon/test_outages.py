"""The camera, the broker and edged itself go away, and come back."""

from collections import Counter
from datetime import datetime

import pytest

from scripts.conveyor.scene import Conveyor
from scripts.soaking.clock import Clock
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_camera_that_is_absent_frozen_and_restarted_is_named_and_resumes(tmp_path, broker, rtsp, clip):
    Conveyor(seconds=8, size=(480, 272)).write(smaller := tmp_path / "smaller.mp4")
    rtsp.kill()
    heard = broker.subscribe()
    source = rtsp.url().replace("//", "//admin:s3cr@t#1@")
    with Daemon(tmp_path, conveyor_config(broker, source, tracking={"gone_s": 600})) as daemon:
        assert "connection refused" in daemon.problem("cameras.belt")
        heard.wait("health", lambda health: "cameras.belt" in problems(health))
        rtsp.start()
        sender = rtsp.publish(clip.path)
        heard.wait("event", lambda event: event["type"] == "appeared")

        rtsp.freeze()
        assert heard.wait("event", lambda event: event["type"] == "left")["reason"] == "interrupted"
        daemon.wait_for_log("cameras.belt: rtsp://127.0.0.1")
        assert "no " in daemon.problem("cameras.belt")
        wait_for(lambda: heard.values("belt/status")[-1] == "offline")
        assert set(heard.values("belt/state")[-1]["objects"].values()) == {0}

        sender.kill()
        rtsp.kill()
        rtsp.start()
        rtsp.publish(smaller)
        heard.wait("result", lambda result: result["size"] == [480, 272])
        assert daemon.health(lambda health: health["state"] == "ok")["cameras"]["belt"]["reconnects"] >= 1

    positions = [result["position_s"] for result in heard.values("result")]
    assert positions == sorted(set(positions))
    assert "s3cr" not in daemon.log
    assert not any(b"s3cr" in message.payload for message in heard.messages)


@pytest.mark.slow
def test_a_broker_that_is_absent_frozen_and_restarted_is_named_and_resumes(tmp_path, broker, clip, systemd):
    broker.kill()
    config = conveyor_config(broker, clip.path)
    config["mqtt"]["keepalive_s"] = 2
    with Daemon(tmp_path, config, env=systemd.env) as daemon:
        systemd.wait("READY=1")
        assert f"127.0.0.1:{broker.port}" in systemd.wait("STATUS=degraded: mqtt")
        systemd.wait("WATCHDOG=1")
        daemon.wait_for_log("WARNING mqtt: ")
        heard = broker.start().subscribe()
        heard.wait("result")

        broker.freeze()
        daemon.problem("mqtt")
        frames = daemon.health()["models"]["parts"]["inferences"]
        daemon.health(lambda health: health["models"]["parts"]["inferences"] > frames + 3)
        broker.kill()
        heard = broker.start().subscribe()
        heard.wait("result")
        assert (heard.wait("box/status"), heard.wait("belt/status")) == ("online", "online")


@pytest.mark.slow
def test_a_visit_during_an_outage_arrives_in_order_after_kill_9(tmp_path, broker, clip):
    broker.kill()
    parts = len(clip.scene.parts)
    with Daemon(tmp_path, conveyor_config(broker, clip.path, loop=False)) as daemon:
        daemon.health(lambda health: health["mqtt"]["outbox"] == 3 * parts)
        daemon.kill()
        heard = broker.start().subscribe()
        daemon.start()
        wait_for(lambda: len(heard.values("event")) > 3 * parts, "the old events, and a new one")
    *old, new = heard.values("event")[: 3 * parts + 1]
    assert [event["seq"] for event in [*old, new]] == list(range(1, 3 * parts + 2))
    for track in range(1, parts + 1):
        assert [event["type"] for event in old if event["track"] == track] == ["appeared", "crossed", "left"]
    assert new["track"] == parts + 1
    assert heard.values("state")[0]["lines"]["middle"]["right"] == parts


@pytest.mark.slow
def test_what_kill_9_left_open_is_closed_at_the_next_start(tmp_path, broker, clip):
    everywhere = {"belt": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    config = conveyor_config(broker, clip.path, zones=everywhere, tracking={"gone_s": 600})
    heard = broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("event", lambda event: event["type"] == "entered")
        daemon.kill()
        heard.wait("box/status", lambda status: status == "offline")
        config["cameras"]["belt"]["source"] = "unplugged.mp4"
        daemon.write(config)
        daemon.start().health(lambda health: health["mqtt"]["outbox"] == 0)
        assert daemon.stop() == 0
    kinds = Counter({event["id"]: event["type"] for event in heard.values("event")}.values())
    assert kinds["appeared"] == kinds["left"] == kinds["entered"] == kinds["exited"] > 0
    assert set(heard.values("state")[-1]["zones"]["belt"].values()) == {0}


@pytest.mark.slow
def test_a_step_of_the_wall_clock_changes_no_duration(tmp_path, broker, clip):
    clock, ten_years_s = Clock(tmp_path), 3650 * 24 * 3600
    clock.step(-ten_years_s)
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path), env=clock.environment) as daemon:
        came = heard.wait("event", lambda event: event["type"] == "appeared")
        clock.step(ten_years_s)
        went = heard.wait("event", lambda event: event["type"] == "left" and event["track"] == came["track"])
        assert daemon.health()["uptime_s"] < 600
    assert (datetime.fromisoformat(went["time"]) - datetime.fromisoformat(came["time"])).days >= 3649
    assert went["duration_s"] == pytest.approx(went["position_s"] - came["position_s"], abs=0.01)
    assert went["duration_s"] < 8


@pytest.mark.slow
def test_the_watchdog_is_not_fed_while_a_loop_is_stuck(tmp_path, broker, clip, systemd):
    stuck = "import threading, edged.model.model as m; m.Model.finish = lambda *_: threading.Event().wait()"
    daemon = Daemon(tmp_path, conveyor_config(broker, clip.path), env=systemd.env)
    daemon.command[1:3] = ["-c", f"{stuck}; import edged.__main__"]
    with daemon:
        systemd.wait("WATCHDOG=1")
        stuck = systemd.said.index(systemd.wait("its loop is stuck"))
        uptime_s = daemon.health()["uptime_s"]
        daemon.health(lambda health: health["uptime_s"] > uptime_s + 1)
        assert daemon.stop() == 0
        systemd.wait("STOPPING=1")
    assert "WATCHDOG=1" not in systemd.said[stuck:]


@pytest.mark.slow
def test_broker_settings_that_do_not_connect_are_taken_back_also_after_a_restart(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path), broker.subscribe()
    daemon = Daemon(tmp_path, config)
    daemon.command[1:3] = [
        "-c",
        "import edged.daemon.reload.probation as t; t.TRIAL_S = 3; import edged.__main__",
    ]

    def is_taken_back(health):
        return "edged.yaml:3: mqtt: " in problems(health).get("config", "")

    with Mosquitto(tmp_path / "other", "allow_anonymous false") as other, daemon:
        record = daemon.state_dir / "last-good/config.json"
        wait_for(lambda: record.exists() and '"broker_worked": true' in record.read_text())
        config["mqtt"]["port"] = other.port
        daemon.write(config)
        assert heard.wait("health", is_taken_back)["config"]["state"] == "rejected"

        assert daemon.stop() == 0
        heard.wait("box/status", lambda status: status == "offline")
        heard.clear()
        daemon.start()
        heard.wait("health", is_taken_back)
        heard.wait("result")

"""The MQTT commands."""

from itertools import count

import pytest

from edged.daemon.commands import TABLE
from edged.daemon.control import ask
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for

_ids = count()


def send(heard, command, **more):
    command_id = str(next(_ids))
    heard.publish("edged/box/command", {"id": command_id, "command": command, **more})
    return heard.wait("reply", lambda reply: reply["id"] == command_id)


@pytest.mark.slow
def test_a_pause_ends_tracks_and_survives_a_restart(tmp_path, broker, clip):
    heard = broker.subscribe()
    with Daemon(
        tmp_path, conveyor_config(broker, clip.path, tracking={"gone_s": 600}, snapshots="on_command")
    ) as daemon:
        heard.wait("event", lambda event: event["type"] == "appeared")
        assert send(heard, "pause", camera="belt")["ok"]
        heard.wait("belt/status", lambda status: status == "paused")
        assert heard.wait("event", lambda event: event["type"] == "left")["reason"] == "interrupted"
        assert "paused" in send(heard, "snapshot")["error"]

        daemon.kill()
        heard.wait("box/status", lambda status: status == "offline")
        heard.clear()
        health = daemon.start().health()
        assert (health["state"], health["cameras"]["belt"]["state"]) == ("ok", "paused")
        heard.wait("box/status", lambda status: status == "online")
        assert not heard.values("result")
        assert send(heard, "resume")["ok"]
        heard.wait("result")


@pytest.mark.slow
def test_snapshot_reset_counts_and_reload(tmp_path, broker, clip):
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, snapshots="on_command")) as daemon:
        heard.wait("state", lambda state: state["lines"]["middle"]["right"])
        assert not any(heard.values("snapshot"))
        assert send(heard, "snapshot", camera="belt")["ok"]
        assert heard.wait("snapshot").startswith(b"\xff\xd8")
        assert "did you mean belt?" in send(heard, "pause", camera="blet")["error"]

        assert send(heard, "pause")["ok"]
        assert send(heard, "reset_counts")["ok"]
        wait_for(lambda: heard.values("state")[-1]["lines"]["middle"]["right"] == 0)

        assert send(heard, "reload")["ok"]
        daemon.write("models: 3\n")
        assert "edged.yaml:1: models: " in send(heard, "reload")["error"]


def test_the_commands_of_the_control_socket_are_refused_over_mqtt(tmp_path, broker, clip):
    heard, local = broker.subscribe(), ["health", "history", "picture"]
    remote = "pause, resume, snapshot, reset_counts, reload, infer, accept_view"
    others = ["objects", "page", "test_alert", "save", "marks", "mark", "unmark"]  # These need more set up.
    assert TABLE.keys() == {*local, *others, *remote.split(", ")}
    with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
        heard.wait("belt/status", lambda status: status == "online")
        heard.wait("box/status")
        for name in local:
            assert ask(daemon.path, f"{name} belt")
        for name in local + others:
            reply = send(heard, name, camera="belt")
            assert reply.keys() == {"id", "ok", "error"}
            assert reply["error"] == f"unknown command '{name}'; use one of {remote}"


def test_a_retained_command_is_not_carried_out(tmp_path, broker, clip):
    heard = broker.subscribe()
    heard.publish("edged/box/command", {"id": "old", "command": "pause"}, retain=True)
    with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
        daemon.wait_for_log("it is retained")
        assert send(heard, "reset_counts")["ok"]
        assert daemon.health()["cameras"]["belt"]["state"] != "paused"

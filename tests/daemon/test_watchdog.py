"""Every thread of the daemon is watched, and one that is stuck or dead has systemd restart it."""

import numpy as np
import pytest

from tests.daemon.test_commands import send
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.web.client import Client, encoded

# A method that hangs while the file `stuck` exists, and ends its thread once `dead` does.
FAULT = """
import os, threading, time
from edged.core import watchdog
from edged.{module} import {owner}

def faulty(*arguments, sound={owner}.{method}):
    if os.path.exists("{folder}/dead"):
        raise SystemExit
    if os.path.exists("{folder}/stuck"):
        watchdog._deadlines[threading.current_thread()] -= 601  # As if ten minutes had passed.
        while os.path.exists("{folder}/stuck"):
            time.sleep(0.02)
    return sound(*arguments)

{owner}.{method} = faulty
import edged.__main__
"""
METHODS = {
    "output": ("outputs.mqtt.output", "MqttOutput", "report"),
    "outbox": ("events.log", "EventLog", "maintain"),
    "on_event": ("outputs.hook.output", "HookProcess", "call"),
    "mqtt": ("outputs.mqtt.client.delivery", "Delivery", "send"),
}

# Notes each thread and each job of a pool, and whether it runs through the watchdog.
CENSUS = """
import threading
from concurrent.futures import ThreadPoolExecutor
from edged.core import watchdog

def note(name, function):
    with open("{folder}/threads", "a") as file:
        print(name, getattr(function, "__module__", None) == watchdog.__name__, file=file)

def start(thread, start=threading.Thread.start):
    if getattr(thread._target, "__module__", None) != ThreadPoolExecutor.__module__:
        note(thread.name, thread._target)
    start(thread)

def submit(pool, job, *arguments, submit=ThreadPoolExecutor.submit):
    note(pool._thread_name_prefix + "-pool", job)
    return submit(pool, job, *arguments)

threading.Thread.start, ThreadPoolExecutor.submit = start, submit
import edged.__main__
"""


@pytest.fixture
def config(tmp_path, broker, clip):
    (tmp_path / "hooks.py").write_text("def handle(event): pass")
    config = conveyor_config(broker, clip.path, motion=False)
    return config | {"on_event": "hooks.py:handle"}


@pytest.mark.slow
@pytest.mark.parametrize("part", METHODS)
def test_a_stuck_or_dead_thread_is_named_and_starves_the_watchdog(tmp_path, config, systemd, part):
    module, owner, method = METHODS[part]
    daemon = Daemon(tmp_path, config, env=systemd.env)
    daemon.command[1:3] = ["-c", FAULT.format(module=module, owner=owner, method=method, folder=tmp_path)]
    with daemon:
        for fault in ("stuck", "dead"):
            daemon.health(lambda health: health["state"] == "ok")
            systemd.said.clear()
            systemd.wait("WATCHDOG=1")
            (tmp_path / fault).touch()
            noticed = systemd.said.index(systemd.wait(f"{part}: its loop is stuck"))
            later_s = daemon.health()["uptime_s"] + 2
            health = daemon.health(lambda health, later_s=later_s: health["uptime_s"] >= later_s)
            assert "its loop is stuck" in problems(health)[part]
            assert "WATCHDOG=1" not in systemd.said[noticed:]
            (tmp_path / fault).unlink()


@pytest.mark.slow
def test_with_everything_turned_on_every_thread_is_watched(tmp_path, config, broker, clip):
    http, heard = Client(free_port(), "sesame"), broker.subscribe()
    config["http"] = {"listen": f"127.0.0.1:{http.port}", "token": http.token}
    config["mqtt"] |= {"predict": True, "home_assistant": True}
    config["cameras"]["belt"] |= {"detail": str(clip.path), "save": {"pictures": True, "clips": True}}
    daemon = Daemon(tmp_path, config)
    daemon.command[1:3] = ["-c", CENSUS.format(folder=tmp_path)]
    with daemon:
        saved = heard.wait("event", lambda event: "picture" in event)["picture"]
        wait_for(lambda: http.ask(f"/media/{saved}").status == 200, "the picture")
        for path in ("/cameras/belt/snapshot.jpg", "/events", "/counts.csv", "/metrics"):
            assert http.ask(path).status == 200
        assert http.ask("/v1/models/parts:infer", encoded(np.zeros((64, 64, 3), np.uint8))).status == 200
        assert send(heard, "snapshot")["ok"] and send(heard, "reload")["ok"]
    threads = [line.rsplit(" ", 1) for line in (tmp_path / "threads").read_text().splitlines()]
    assert {name for name, is_watched in threads if is_watched != "True"} == set()
    assert {name for name, _ in threads} >= {
        *("log", "control", "config", "supervisor", "models.parts", "cameras.belt", "cameras.belt.detail"),
        *("outbox", "history", "output", "mqtt", "on_event", "media", "http"),
        *("state_dir-pool", "http-pool", "painter-pool", "serving-pool"),
    }

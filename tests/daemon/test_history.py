"""The history of a real daemon, through its commands and its routes."""

import csv
import io
import subprocess
import sys

import pytest

from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.waiting import wait_for


def listed(daemon, *options):
    return run_json("events", "-c", daemon.path, *options)


def with_state(config, folder):
    return config | {"state_dir": str(folder / "state")}


@pytest.mark.slow
def test_after_a_file_the_history_has_every_event_and_count(tmp_path, broker, clip):
    heard, parts = broker.subscribe(), len(clip.scene.parts)
    with Daemon(tmp_path, with_state(conveyor_config(broker, clip.path, loop=False), tmp_path)) as daemon:
        assert daemon.process.wait(120) == 0, daemon.log
    heard.wait("box/status", lambda status: status == "offline")
    assert sorted(listed(daemon), key=lambda event: event["seq"]) == heard.values("belt/event")
    rows = list(csv.DictReader(io.StringIO(run("counts", "-c", daemon.path, "--since", "1h").stdout)))
    assert sum(int(row["count"]) for row in rows if row["direction"] == "right") == parts
    assert sum(int(row["count"]) for row in rows) == parts
    assert sum({row["start"]: int(row["watched_s"]) for row in rows}.values()) >= 4


@pytest.mark.slow
def test_the_history_is_current_and_a_kill_takes_nothing_from_it(tmp_path, broker, clip):
    heard = broker.subscribe()
    config = with_state(conveyor_config(broker, clip.path, tracking={"gone_s": 600}), tmp_path)
    with Daemon(tmp_path, config) as daemon:
        first = heard.wait("belt/event")
        assert first in listed(daemon)
        committed = len(listed(daemon))
        wait_for(lambda: len(heard.values("belt/event")) > committed)
        daemon.process.kill()
        daemon.process.wait()
    sent = heard.values("belt/event")
    assert all(event in listed(daemon) for event in sent)
    counted = run_json("counts", "-c", daemon.path, "--since", "1h")
    crossings = len(listed(daemon, "--type", "crossed"))
    assert sum(row["count"] for row in counted) == crossings

    config["cameras"]["belt"]["ignore"] = [[0, 0], [1, 0], [1, 1], [0, 1]]
    with Daemon(tmp_path, config) as daemon:
        interrupted = heard.wait("belt/event", lambda event: event.get("reason") == "interrupted")
        events = listed(daemon)
        assert all(event in events for event in [*sent, interrupted])
        assert len({event["id"] for event in events}) == len(events)
        assert (
            sum(row["count"] for row in run_json("counts", "-c", daemon.path, "--since", "1h")) == crossings
        )

        daemon.write(config | {"history": False})
        assert daemon.reload() is None
        assert "history: false" in run("events", "-c", daemon.path).stderr


@pytest.mark.slow
def test_a_log_that_cannot_be_written_is_a_problem_and_events_still_flow(tmp_path, broker, clip):
    heard = broker.subscribe()
    (obstacle := tmp_path / "state/events.sqlite3").mkdir(parents=True)
    with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
        first = heard.wait("belt/event")
        assert "cannot write" in daemon.problem("outbox")
        obstacle.rmdir()
        daemon.health(lambda health: "outbox" not in problems(health))
        assert first in listed(daemon)


FULL_DISK = """
import shutil, subprocess, sys
from pathlib import Path
from edged.config.schema import Config
from edged.core.events import Event
from edged.core.problems import Problems
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.events.queries import EventQuery, find_events
from edged.events.reader import Reader
from scripts.soaking.log_files import LogFiles
from tests.support.waiting import wait_for

def kept():
    return [each for batch in find_events(Reader(folder), EventQuery()) for each in batch]

def add(count):
    event = Event("crossed", "door", log.clock.now, 1.0, "person", 0.9, line="step", direction="left")
    return [stored.payload for stored in log.append([event] * count)]

def after_pruning(condition):
    wait_for(lambda: log.configure(config) or log.maintain() or condition(), problems.current)

folder = Path(sys.argv[1])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], check=True)
config = Config.model_construct(device="box", state_dir=folder, cameras={})
log = EventLog(config, problems := Problems(), SystemClocks())
sent = add(7000)
after_pruning(lambda: (folder / "events.ballast").exists())
log.close()
subprocess.run(["cp", "/dev/zero", folder / "filler"], capture_output=True)
assert shutil.disk_usage(folder).free == 0
assert kept() == sent

log = EventLog(config, problems := Problems(), SystemClocks())
sent += add(1)
after_pruning(lambda: log.used_bytes and log.used_bytes <= 500_000 and shutil.disk_usage(folder).free > 0.8e6)
assert "drops its oldest events" in problems.current()["history"]
left = kept()
assert 1500 < len(left) < 3000 and left == sent[-len(left):], len(left)
assert LogFiles(folder).counts("step") == {("person", "left"): 7001}
(folder / "filler").unlink()
after_pruning(lambda: not problems.current())
"""


def test_on_a_full_disk_the_history_gives_its_space_to_new_events_and_keeps_the_counts(tmp_path):
    needs.root()
    command = [needs.program("unshare", "util-linux"), "--mount", sys.executable, "-c", FULL_DISK, tmp_path]
    subprocess.run(command, check=True, cwd=needs.ROOT)

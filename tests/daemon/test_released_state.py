"""State folders that earlier versions wrote. Every later version must open them whole; never remake them.

Each daemon ran /srv/edged/edged.yaml with the broker away and the camera `spare` paused. It was killed when
two parts had appeared on `belt` and crossed the line `middle`, and were still in view.

`state-0.1.0` is that release's. `state-with-history` adds the history, a view, kinds, pictures and clips.
There a bolt and a washer had passed before the last two, and the history had written only their events.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import av
import pytest
from PIL import Image

from edged.config.camera import CameraConfig
from edged.daemon.views import CameraViews
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.needs import ROOT
from tests.support.waiting import wait_for

COUNTS = ("counts", "--by", "day", "--day", "2026-12-01..2026-12-27")


def test_events_counts_the_pause_and_the_last_good_config_are_all_there(tmp_path, broker):
    daemon = Daemon(tmp_path, "broken: [", env={"BROKER_PORT": str(broker.port)})
    shutil.copytree(ROOT / "tests/data/state-0.1.0", daemon.state_dir)
    # Paths start at the config's folder, so the test's config takes the place of the original one.
    move_config(daemon, "/srv/edged")
    heard = broker.subscribe()
    with daemon:
        assert "The last good config runs instead" in daemon.problem("config")
        wait_for(lambda: len(heard.values("edged/box/camera/belt/event")) == 6, lambda: daemon.log)
        assert heard.wait("belt/state")["lines"]["middle"]["right"] == 2
        assert heard.wait("spare/status") == "paused"
        assert daemon.health()["models"]["parts"]["state"] == "ready"
    events = heard.values("belt/event")
    assert [event["seq"] for event in events] == [1, 2, 3, 4, 5, 6]
    for track in (1, 2):
        assert [event["type"] for event in events if event["track"] == track] == [
            "appeared",
            "crossed",
            "left",
        ]


@pytest.fixture
def daemon(tmp_path, broker):
    """On a copy of `state-with-history`, and not yet started."""
    daemon = Daemon(tmp_path, "broken: [", env={"BROKER_PORT": str(broker.port)})
    shutil.copytree(ROOT / "tests/data/state-with-history", daemon.state_dir)
    move_config(daemon, "/srv/edged")
    return daemon


@pytest.mark.slow
def test_waiting_events_go_out_with_their_kinds_and_name_files_that_open(daemon, broker):
    heard = broker.subscribe()
    with daemon:
        assert "The last good config runs instead" in daemon.problem("config")
        wait_for(lambda: len(heard.values("belt/event")) == 16, lambda: daemon.log)
        state = heard.wait("belt/state")
        assert [state["lines"]["middle"][key] for key in ("in", "out", "inside")] == [4, 0, 4]
        assert state["kinds"]["washer"] == "steel"
        assert heard.wait("spare/status") == "paused"
        health = daemon.health()
    assert [model["state"] for model in health["models"].values()] == ["ready", "ready"]
    assert not problems(health).keys() & {"outbox", "history"}
    events = heard.values("belt/event")
    assert [event["seq"] for event in events] == list(range(1, 17))
    assert sorted(read(daemon, "events"), key=lambda event: event["seq"]) == events
    assert counts(daemon) == [("bolt", 2), ("washer", 2)]
    for track, reason in enumerate(["gone", "gone", "interrupted", "interrupted"], 1):
        *earlier, left = (event for event in events if event["track"] == track)
        assert [event["type"] for event in earlier] == ["appeared", "classified", "crossed"]
        assert (left["type"], left["reason"], left["kind"]) == ("left", reason, "steel")
        with Image.open(daemon.state_dir / "media" / left["picture"]) as picture:
            assert picture.convert("RGB").size == (320, 180)
        with av.open(daemon.state_dir / "media" / left["clip"]) as clip:
            assert sum(1 for _ in clip.decode()) > 30  # The 3 s before the visit, at least.


@pytest.mark.parametrize(
    ("name", "events", "crossings"), [("state-0.1.0", 4, 2), ("state-with-history", 14, 4)]
)
def test_the_commands_read_all_of_it_and_change_nothing(tmp_path, name, events, crossings):
    def contents():
        return {path: path.read_bytes() for path in daemon.state_dir.rglob("*") if path.is_file()}

    daemon = Daemon(tmp_path, "")
    shutil.copytree(ROOT / "tests/data" / name, daemon.state_dir)
    before = contents()
    assert [event["seq"] for event in read(daemon, "events")] == list(range(1, events + 1))
    assert sum(count for _, count in counts(daemon)) == crossings
    assert contents() == before


def test_the_history_keeps_its_times_files_and_time_watched(daemon):
    event = read(daemon, "events")[6]
    assert (event["time"], event["clip"]) == ("2026-12-25T19:27:49.966Z", "belt/2026-12-25/192746-154e4a.mp4")
    assert counts(daemon) == [("bolt", 2), ("washer", 2)]
    assert all(row["watched_s"] > 10 for row in read(daemon, *COUNTS) if row["count"])


def test_the_cameras_usual_view_is_known(daemon):
    belt = CameraConfig.model_validate({"source": "/srv/edged/belt.mp4"})
    assert CameraViews(daemon.state_dir, ThreadPoolExecutor()).configure({"belt": belt})["belt"].learnt


def read(daemon, *command):
    """A command's output for a daemon's folder, while that daemon is down."""
    config = conveyor_config(SimpleNamespace(port=1883), "belt.mp4") | {"state_dir": str(daemon.state_dir)}
    config["cameras"]["belt"]["lines"]["middle"]["in"] = "right"
    daemon.write(config)
    return run_json(*command, "-c", daemon.path)


def counts(daemon):
    return [(row["label"], row["count"]) for row in read(daemon, *COUNTS) if row["count"]]


def move_config(daemon, old_folder):
    path = daemon.state_dir / "last-good/config.json"
    record = json.loads(path.read_text())
    assert record["path"] == f"{old_folder}/edged.yaml"
    path.write_text(json.dumps(record | {"path": str(daemon.path)}))

"""State folders that earlier versions wrote. Every later version must open them whole; never remake them.

Each daemon ran /srv/edged/edged.yaml with the broker away and the camera `spare` paused. It was killed when
two parts had appeared on `belt` and crossed the line `middle`, and were still in view.

`state-0.1.0` is that release's. `state-with-history` adds the history, a view, kinds, pictures and clips.
There a bolt and a washer had passed before the last two, and the history had written only their events.
"""

import json
import math
import shutil

import av
import pytest
from edged.store.history.counts import CountQuery, find_counts
from edged.store.history.periods import parse_period
from edged.store.history.reader import FileReader
from PIL import Image

from edged.config.camera import CameraConfig
from edged.daemon.views import CameraViews
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.needs import ROOT
from tests.support.waiting import wait_for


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
        assert (state["lines"]["middle"]["inside"], state["kinds"]["washer"]) == (4, "steel")
        assert heard.wait("spare/status") == "paused"
        health = daemon.health()
    assert [model["state"] for model in health["models"].values()] == ["ready", "ready"]
    assert not problems(health).keys() & {"outbox", "history"}
    events = heard.values("belt/event")
    assert [event["seq"] for event in events] == list(range(1, 17))
    for track, reason in enumerate(["gone", "gone", "interrupted", "interrupted"], 1):
        *earlier, left = (event for event in events if event["track"] == track)
        assert [event["type"] for event in earlier] == ["appeared", "classified", "crossed"]
        assert (left["type"], left["reason"], left["kind"]) == ("left", reason, "steel")
        with Image.open(daemon.state_dir / "media" / left["picture"]) as picture:
            assert picture.convert("RGB").size == (320, 180)
        with av.open(daemon.state_dir / "media" / left["clip"]) as clip:
            assert sum(1 for _ in clip.decode()) > 30  # The 3 s before the visit, at least.


def test_the_history_has_what_it_had_written_and_what_the_outbox_kept_for_it(daemon, broker, clip):
    def counts():
        query = CountQuery(parse_period(None, "2026-12-24..2026-12-27", 0), "day")
        days = find_counts(FileReader(daemon.state_dir), query, {}, math.inf)
        return [(row["label"], row["count"], row["watched_s"] > 10) for rows in days for row in rows]

    assert counts() == [("bolt", 1, True), ("washer", 1, True)]
    daemon.write(conveyor_config(broker, clip.path) | {"state_dir": str(daemon.state_dir)})
    events = run_json("events", "-c", daemon.path)
    assert [event["seq"] for event in events] == list(range(1, 15))
    assert (events[6]["time"], events[6]["clip"]) == (
        "2026-12-25T19:27:49.966Z",
        "belt/2026-12-25/192746-154e4a.mp4",
    )
    assert counts() == [("bolt", 2, True), ("washer", 2, True)]


def test_the_cameras_usual_view_is_known(daemon):
    belt = CameraConfig.model_validate({"source": "/srv/edged/belt.mp4"})
    assert CameraViews(daemon.state_dir).configure({"belt": belt})["belt"].learnt


def move_config(daemon, old_folder):
    path = daemon.state_dir / "last-good/config.json"
    record = json.loads(path.read_text())
    assert record["path"] == f"{old_folder}/edged.yaml"
    path.write_text(json.dumps(record | {"path": str(daemon.path)}))

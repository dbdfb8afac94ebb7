"""State folders that earlier versions wrote. Every later version must open them whole; never remake them.

Each daemon ran /srv/edged/edged.yaml with the broker away and the camera `spare` paused. It was killed when
two parts had appeared on `belt` and crossed the line `middle`, and were still in view.

`state-0.1.0` is that release's. `state-with-history` adds the history, a view, kinds, pictures and clips.
There a bolt and a washer had passed before the last two, and the history had written only their events.

`state-0.2.0` has one log, with the zone `scale`, pictures, a mark and two alerts. Two bolts and two washers
had passed. A third of each was in the zone, and that bolt had crossed. The service had taken the alert
`first`, and had refused `gone`.
"""

import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import av
import pytest
from PIL import Image
from pydantic import SecretStr

from edged.config.camera import CameraConfig
from edged.config.loader import parse_config
from edged.daemon.views import CameraViews
from edged.outputs.alerts import sender, services
from edged.outputs.alerts.output import AlertsOutput
from tests.support import wiring
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.history import Clocks, at
from tests.support.history import event as made_up
from tests.support.needs import ROOT
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for

COUNTS = ("counts", "--by", "day", "--day", "2026-12-01..2027-01-01")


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


@pytest.mark.slow
def test_the_events_alerts_zone_figures_pictures_and_mark_of_0_2_0_are_all_there(tmp_path, broker):
    heard = broker.subscribe()
    with Receiver() as service:
        env = {"BROKER_PORT": str(broker.port), "ALERT_ADDRESS": service.address}
        daemon = Daemon(tmp_path, "broken: [", env=env)
        shutil.copytree(ROOT / "tests/data/state-0.2.0", daemon.state_dir)
        move_config(daemon, "/srv/edged")
        with daemon:
            assert "The last good config runs instead" in daemon.problem("config")
            wait_for(lambda: len(heard.values("belt/event")) == 29, lambda: daemon.log)
            assert heard.wait("belt/state")["lines"]["middle"]["in"] == 5
            assert heard.wait("spare/status") == "paused"
            assert not problems(daemon.health()).keys() & {"outbox", "history", "marks"}
    events = heard.values("belt/event")
    assert [each["seq"] for each in events] == list(range(1, 30))
    assert [heard.wait(f"alert/{name}")["event"] for name in ("first", "gone")] == [events[4], events[8]]
    left = [each for each in events if each["type"] == "left"]
    assert [each["reason"] for each in left] == ["gone"] * 4 + ["interrupted"] * 2
    for each in [*left, heard.wait("alert/gone")]:
        with Image.open(daemon.state_dir / "media" / each["picture"]) as picture:
            assert picture.convert("RGB").size == (320, 180)
    zones = [row for row in read(daemon, *COUNTS, "--zones") if row["entries"]]
    assert [(row["label"], row["entries"], row["peak"]) for row in zones] == [
        ("bolt", 3, 1),
        ("washer", 3, 1),
    ]
    for row in zones:  # The belt moves a third of the picture a second, and the zone is 6 m and 0.6 of it.
        assert (row["mean_stay_s"], row["median_kmh"]) == pytest.approx((1.8, 12), rel=0.05)
    assert [mark["id"] for mark in read(daemon, "mark", "--list")] == [events[8]["id"]]


@pytest.mark.slow
def test_the_waiting_alert_of_0_2_0_goes_out_with_its_picture_and_the_cooldowns_hold(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/data/state-0.2.0", folder := tmp_path / "state")
    env = {"STATE_DIRECTORY": folder, "BROKER_PORT": 1883, "ALERT_ADDRESS": "json://127.0.0.1:36791"}
    for name, value in env.items():
        monkeypatch.setenv(name, str(value))
    record = json.loads((folder / "last-good/config.json").read_text())
    config = parse_config(base64.b64decode(record["content"]), Path(record["path"])).config
    rebooted = Clocks(at("2026-12-31T10:20:00Z"), synced=True)
    monkeypatch.setattr(wiring, "SystemClocks", lambda: rebooted)
    with Receiver() as service, closing(wiring.Wiring(config)) as wired:
        # The queue belongs to the address of that day, whose port may now be taken.
        monkeypatch.setattr(sender, "send", lambda _, *rest: services.send(SecretStr(service.address), *rest))
        wired.outputs.append(output := AlertsOutput(wired.device, wired.dispatcher))
        output.configure()
        wired.events(
            [made_up(rebooted.now, camera="belt", line="middle"), made_up(rebooted.now, "left", "belt")]
        )
        wait_for(lambda: output.supervise() or output.idle)
    picture = (folder / "media/belt/2026-12-31/101601-63c76f-522f8b.jpg").read_bytes()
    assert [(each["title"], each["pictures"]) for each in service.accepted] == [("gone on box", [picture])]
    assert [each["fired"] for each in output.health()["alerts"].values()] == [0, 0]


@pytest.mark.parametrize(
    ("name", "events", "crossings"),
    [("state-0.1.0", 4, 2), ("state-with-history", 14, 4), ("state-0.2.0", 25, 5)],
)
def test_the_commands_read_all_of_it_and_change_nothing(tmp_path, name, events, crossings):
    def contents():
        """All but SQLite's index of the log, which holds no data and which any reader makes anew."""
        files = set(daemon.state_dir.rglob("*")) - {daemon.state_dir / "events.sqlite3-shm"}
        return {path: path.read_bytes() for path in files if path.is_file()}

    daemon = Daemon(tmp_path, "")
    shutil.copytree(ROOT / "tests/data" / name, daemon.state_dir)
    before = contents()
    seqs = [event["seq"] for event in read(daemon, "events") if event["type"] != "alert"]
    assert sorted(seqs) == list(range(1, events + 1))
    assert sum(count for _, count in counts(daemon)) == crossings
    assert contents() == before


def test_the_history_keeps_its_times_files_and_time_watched(daemon):
    event = read(daemon, "events")[6]
    assert (event["time"], event["clip"]) == ("2026-12-25T19:27:49.966Z", "belt/2026-12-25/192746-154e4a.mp4")
    assert counts(daemon) == [("bolt", 2), ("washer", 2)]
    assert all(row["watched_s"] > 10 for row in read(daemon, *COUNTS) if row["count"])


@pytest.mark.parametrize("name", ["state-with-history", "state-0.2.0"])
def test_the_cameras_usual_view_is_known(name):
    belt = CameraConfig.model_validate({"source": "/srv/edged/belt.mp4"})
    assert (
        CameraViews(ROOT / "tests/data" / name, ThreadPoolExecutor()).configure({"belt": belt})["belt"].learnt
    )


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

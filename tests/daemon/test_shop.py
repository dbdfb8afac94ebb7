"""What a shop needs: who is inside, opening hours, a nightly reset, and no pictures."""

import io
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edged.config.camera import CameraConfig
from edged.core.errors import ConfigError
from edged.events.clock import is_open
from edged.events.tally import Tally
from edged.pipeline.privacy import GROUND
from tests.config.files import load
from tests.daemon.test_commands import send
from tests.mqtt.device import LINE, event
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import edged, free_port
from tests.web.client import client_of

MONDAY = datetime(2026, 3, 2)


def camera(**keys):
    return CameraConfig.model_validate({"source": "0", **keys})


def test_inside_is_never_negative_and_a_reset_is_of_one_line():
    config, tally = camera(lines={"door": LINE | {"in": "left"}, "back": LINE | {"in": "left"}}), Tally()
    tally.follow_lines(config.lines, 0)
    for line, ways in (("door", "out out in in out in"), ("back", "in")):
        for way in ways.split():
            tally.apply(event("crossed", line=line, direction="left" if way == "in" else "right", way=way))
    tally = Tally.from_json(tally.to_json())
    tally.lines["back"].reset()
    lines = tally.state(config, "detect")["lines"]
    assert [[lines[name][key] for key in ("in", "out", "inside")] for name in lines] == [[3, 3, 2], [0, 0, 0]]


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        ({"mon-sat": "09:00-18:00"}, [9, 17.99, 5 * 24 + 12], [8.99, 18, 6 * 24 + 12]),
        ({"Mon, Wednesday": ["9.00 – 12.30", "14:00-18:00"], "sun": "closed"}, [12, 48 + 14], [13, 24 + 10]),
        ({"sat-sun": "22:00-02:00"}, [5 * 24 + 23, 6 * 24 + 1, 1], [2, 5 * 24 + 1]),
        ("00:00-24:00", [0, 100], []),
    ],
)
def test_hours_as_people_write_them(hours, inside, outside):
    config = camera(hours=hours)
    found = [
        is_open(config.hours, None, (MONDAY + timedelta(hours=hour)).timestamp()) for hour in inside + outside
    ]
    assert found == [True] * len(inside) + [False] * len(outside)
    assert is_open(config.hours, None, 3 * 3600)


@given(st.dictionaries(st.text("monfri-, ", max_size=9), st.text("0129:-.,٣ ", max_size=12), max_size=2))
def test_any_hours_are_read_or_refused(hours):
    try:
        assert any(camera(hours=hours).hours.spans)
    except ValueError as error:
        assert "hours" in str(error)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("hours: {mon-fry: 9:00-17:00}", "'fry' is no day"),
        ("hours: 9am-5pm", "24-hour clock"),
        (
            "lines: {d: {points: [[0.5, 0], [0.5, 1]], in: up}}",
            r"lines\.d\.in: this line is crossed going left or right",
        ),
        (
            "lines: {d: {points: [[0.5, 0], [0.5, 1]], reset_at: midnight}}",
            r"reset_at: expected a time of day",
        ),
        ("private: true, save: {pictures: true}", "save: this camera is private"),
        ("private: true, snapshots: true", "snapshots: this camera is private"),
        ("save: {unsure: 0.5}", "unsure: expected the lowest and the highest"),
        ("snapshots: plain", "snapshots: expected true or false"),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(ConfigError, match=rf":2: cameras\.c\..*{words}"):
        load(f"models: {{m: {{path: m}}}}\ncameras: {{c: {{source: 0, {keys}}}}}")


def test_a_time_zone_that_is_set_while_edged_runs_applies_at_once(monkeypatch):
    config, one_in_london = camera(hours="09:00-18:00"), MONDAY.replace(hour=1, tzinfo=UTC).timestamp()
    with monkeypatch.context() as board:
        board.setenv("TZ", "UTC0")
        in_london = is_open(config.hours, None, one_in_london)
        board.setenv("TZ", "JST-9")
        in_tokyo = is_open(config.hours, None, one_in_london)
    time.tzset()
    assert (in_london, in_tokyo) == (False, True)


@pytest.mark.slow
def test_outside_its_hours_a_camera_is_paused_and_inside_them_it_counts_who_is_in(tmp_path, broker, clip):
    later = (datetime.now() + timedelta(days=3)).strftime("%a")
    config, heard = conveyor_config(broker, clip.path, hours={later: "09:00-18:00"}), broker.subscribe()
    config["cameras"]["belt"]["lines"]["middle"]["in"] = "right"
    with Daemon(tmp_path, config) as daemon:
        heard.wait("belt/status", lambda status: status == "paused")
        heard.wait("box/status")
        assert "outside them now" in send(heard, "resume")["error"]
        config["cameras"]["belt"]["hours"] = "00:00-24:00"
        daemon.write(config)
        assert heard.wait("event", lambda event: event["type"] == "crossed")["way"] == "in"
        counts = heard.wait("state", lambda state: state["lines"]["middle"]["in"])["lines"]["middle"]
        assert (counts["inside"], counts["out"]) == (counts["right"], 0)


@pytest.mark.slow
def test_no_picture_of_a_private_camera_leaves_and_the_page_still_shows_boxes(tmp_path, broker, clip):

    port, heard = free_port(), broker.subscribe()
    config = conveyor_config(broker, clip.path, save={"pictures": True}, snapshots=True) | {
        "http": {"listen": port}
    }

    def get(path):
        http = client_of(daemon)
        return urllib.request.urlopen(urllib.request.Request(http.url + path, headers=http.headers))

    with Daemon(tmp_path, config) as daemon:
        assert heard.wait("snapshot")
        saved = heard.wait("event", lambda event: "picture" in event)["picture"]
        config["cameras"]["belt"] |= {"private": True, "save": False, "snapshots": False}
        daemon.write(config)
        assert daemon.reload() is None
        heard.clear()
        assert send(heard, "snapshot")["error"] == "there is no picture: belt is private"
        for path in ("cameras/belt/snapshot.jpg", "cameras/belt/snapshot.jpg?draw=false", f"media/{saved}"):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                get(path)
        assert "private" in edged("collect", "-c", daemon.path, "belt", tmp_path / "collected").stderr
        with get("cameras/belt/stream.mjpg") as stream:
            ground = []
            while len(set(ground)) < 3:  # It varies as boxes come and go.
                if (line := stream.readline()).startswith(b"Content-Length"):
                    stream.readline(), stream.readline()
                    pixels = np.asarray(Image.open(io.BytesIO(stream.read(int(line.split()[1])))))
                    ground.append(float(np.mean(np.abs(pixels.astype(int) - GROUND) < 4)))
        assert 0.8 < min(ground) < 1
        heard.wait("event", lambda event: event["type"] == "appeared")
    assert heard.values("snapshot") == []
    assert not list(daemon.state_dir.glob("views/*"))


def test_a_snapshot_can_be_undrawn_and_names_its_event(tmp_path, broker, clip):
    heard = broker.subscribe()
    with Daemon(tmp_path, conveyor_config(broker, clip.path, snapshots="undrawn")):
        heard.wait("snapshot")
        message = next(message for message in heard.messages if message.payload.startswith(b"\xff"))
        ((name, event_id),) = message.properties.UserProperty
        shown = heard.wait("event", lambda event: event["id"] == event_id)
    assert (name, shown["type"]) == ("event_id", "appeared")
    column = np.asarray(Image.open(io.BytesIO(message.payload)))[:, 320]
    assert (column.min(axis=1) > 235).mean() < 0.2  # The line would be white from top to bottom.

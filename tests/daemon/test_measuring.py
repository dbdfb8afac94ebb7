"""Recorded commands and the zones' figures, through the real daemon."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

from tests.support.commands import run, run_json
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for
from tests.web.client import serving

LEFT = [[0, 0], [0.25, 0], [0.25, 1], [0, 1]]


def inspect(heard, command_id):
    heard.publish("edged/box/command", {"id": command_id, "command": "infer"})
    reply = heard.wait("reply", lambda each: each["id"] == command_id)
    return reply, heard.wait("belt/event", lambda each: each.get("command_id") == command_id)


def test_each_command_is_in_the_history_with_its_masked_picture_or_its_error(tmp_path, broker, clip):
    config = conveyor_config(broker, clip.path, fps="on_command", lines={}, record_commands=True, mask=[LEFT])
    config["mqtt"]["home_assistant"], heard = True, broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("belt/status", lambda status: status == "online")
        answered = [inspect(heard, command_id) for command_id in ("=part 1", 0)]
        run("pause", "-c", daemon.path)
        refusal, refused = inspect(heard, "late")
        wait_for(lambda: len(list(daemon.state_dir.glob("media/belt/*/*.jpg"))) == 2)
        assert run_json("events", "-c", daemon.path, "--type", "inferred") == heard.values("event")
        table = csv.DictReader(io.StringIO(run("events", "-c", daemon.path, "--csv").stdout))
        assert [row["command_id"] for row in table] == ["'=part 1", "0", "late"]
        assert "inferred for late: there is no picture" in run("events", "-c", daemon.path).stdout
        entities = heard.wait("/config")["components"].values()
    for reply, event in answered:
        first = (reply["result"]["detections"] or [{"label": "nothing", "score": 0}])[0]
        assert [event[key] for key in ("type", "label", "score")] == [
            "inferred",
            first["label"],
            first["score"],
        ]
        assert event["time"] == reply["result"]["time"]
        gray = np.array(Image.open(daemon.state_dir / "media" / event["picture"]).convert("L"))
        assert np.ptp(gray[:, : gray.shape[1] // 5]) < 3 < np.ptp(gray)
    assert (refused["label"], refused["error"], "picture" in refused) == ("unknown", refusal["error"], False)
    assert any("inferred" in entity.get("event_types", ()) for entity in entities)


def test_a_private_camera_records_a_command_without_a_picture(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path, record_commands=True, private=True), broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("belt/coverage", lambda coverage: coverage["watching"])
        reply, event = inspect(heard, "a")
        assert "media" not in daemon.health()
    assert (reply["ok"], event["type"], "picture" in event) == (True, "inferred", False)


@pytest.mark.slow
def test_the_command_the_route_and_the_metrics_add_up_the_events_of_a_zone(tmp_path, broker, clip):
    zones = {"mid": {"points": [[0.2, 0], [0.8, 0], [0.8, 1], [0.2, 1]], "size_m": [6, 5]}}
    config, heard = conveyor_config(broker, clip.path, zones=zones, objects=["washer"]), broker.subscribe()
    with serving(tmp_path, config) as daemon:
        heard.wait("belt/event", lambda event: "speed_kmh" in event and "reason" not in event)
        run("pause", "-c", daemon.path)
        route = "/counts.csv?zones&since=1h&by=day"
        live = daemon.http.ask(route).body.decode()
        assert live == run("counts", "-c", daemon.path, "--zones", "--since", "1h", "--by", "day").stdout
        events = run_json("events", "-c", daemon.path, "--type", "entered,exited")
        entries = sum(each["type"] == "entered" and "found_inside" not in each for each in events)
        speeds = [each["speed_kmh"] for each in events if "speed_kmh" in each]
        wait_for(lambda: daemon.http.metric("edged_zone_speed_kmh_count", zone="mid") == len(speeds))
        assert daemon.http.metric("edged_zone_entries_total", zone="mid", label="washer") == entries
        assert daemon.http.metric("edged_zone_stay_seconds_sum", zone="mid") > 0
    assert live.startswith(
        "start,camera,zone,label,entries,mean_stay_s,peak,watched_s,speeds,median_kmh,p85_kmh\n"
    )
    rows = list(csv.DictReader(io.StringIO(live)))
    assert [sum(int(row[key] or 0) for row in rows) for key in ("entries", "speeds")] == [
        entries,
        len(speeds),
    ]
    assert all(any(int(row[key]) for row in rows) for key in ("peak", "watched_s"))

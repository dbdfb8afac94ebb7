"""The configs of docs/recipes.md, with a recording in place of each camera."""

import hashlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from datetime import UTC, datetime

import pytest
import yaml
from PIL import Image

import edged
from scripts.taught.clips import Door
from tests.support import needs, process
from tests.support.catalog import INT8, yolox_int8
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config
from tests.support.receiver import Receiver
from tests.support.road import ROADS
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

DOCS = needs.ROOT / "docs"
FILES = {
    "models/yolov8n/yolov8n.tflite": "data/models/yolov8n_full_integer_quant_416.tflite",
    "models/birds/birds.tflite": "data/models/aiy_birds.tflite",
}


def section(title):
    return (DOCS / "recipes.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]


def recipe(title, folder, video):
    """Its config, with the catalog's models in place."""
    config = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", section(title))[1])
    files = {name: needs.shared(file) for name, file in FILES.items()}
    for name, file in (files | {f"models/{INT8}/{INT8}.tflite": yolox_int8()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(file)
    for camera in config["cameras"].values():
        camera["source"] = str(video)
    return config | ({"http": {"listen": process.free_port()}} if "http" in config else {})


def after_edged_set(title, folder, config):
    """The config as the recipe's `edged set` command leaves it."""
    (path := folder / "edged.yaml").write_text(yaml.safe_dump(config))
    (arguments,) = re.findall(r"(?m)^sudo edged set (.*)", section(title).replace("\\\n", ""))
    done = process.edged("set", "-c", path, *shlex.split(arguments))
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(path.read_text())


def replayed(config, folder, video):
    (folder / "edged.yaml").write_text(yaml.safe_dump(config))
    return [
        (each.topic.rpartition("/")[2], each.payload) for each in edged.replay(folder / "edged.yaml", video)
    ]


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """One person comes, stands at a table, and leaves to the right."""
    path, people = (
        tmp_path_factory.mktemp("visit") / "visit.mp4",
        "data/clips/one-by-one-person-detection.mp4",
    )
    options = ["-ss", "73", "-t", "17", "-i", needs.shared(people), "-preset", "ultrafast", "-g", "20", path]
    subprocess.run([needs.program("ffmpeg"), "-v", "error", *options], check=True)
    return path


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    path, base = (
        tmp_path_factory.mktemp("taught") / "taught.tflite",
        "mobilenet_v1_embedding_extractor.tflite",
    )
    pictures = needs.shared("data/parking/train")
    assert (
        process.edged("teach", pictures, "-o", path, "--base", needs.shared(f"data/models/{base}")).returncode
        == 0
    )
    return path


def parking(folder, box, *labels, each_s=8, fps=5):
    """A yard where the box shows a bay of each label in turn. The classifier was taught on other bays."""
    yard = Image.new("RGB", (640, 480), "gray")
    x0, y0, x1, y1 = (round(share * side) for share, side in zip(box, yard.size * 2, strict=True))
    for index, label in enumerate(labels):
        bay = Image.open(min(needs.shared(f"data/parking/test/{label}").iterdir()))
        yard.paste(bay.resize((x1 - x0, y1 - y0)), (x0, y0))
        yard.save(folder / f"{index}.png")
    options = [
        "-framerate",
        f"1/{each_s}",
        "-i",
        folder / "%d.png",
        "-vf",
        f"fps={fps},format=yuv420p",
        "-g",
        "10",
    ]
    subprocess.run([needs.program("ffmpeg"), "-v", "error", *options, folder / "parking.mp4"], check=True)
    return folder / "parking.mp4"


def test_a_shops_door(tmp_path, visit):
    config = recipe("A shop's door", tmp_path, visit)
    config = after_edged_set("A shop's door", tmp_path, config)
    entrance = [state for leaf, state in replayed(config, tmp_path, visit) if leaf == "state"][-1]["lines"][
        "entrance"
    ]
    assert [entrance[key] for key in ("in", "out", "inside")] == [1, 0, 1]


def test_a_door_seen_from_above(tmp_path):
    door = Door("lobby", tmp_path)
    config = recipe("A door seen from above", tmp_path, door.video)
    door.teach()
    door.model.rename(tmp_path / "door-taught.tflite")
    config = after_edged_set("A door seen from above", tmp_path, config)
    state = [state for leaf, state in replayed(config, tmp_path, door.video) if leaf == "state"][-1]
    true = door.truth["lines"]["door"]["crossings"]
    assert [state["lines"]["entrance"][way] for way in ("in", "out")] == [len(true["up"]), len(true["down"])]


def test_a_porch_alert_with_a_picture(tmp_path, visit, broker):
    config, heard = recipe("A porch alert with a picture", tmp_path, visit), broker.subscribe()
    config["mqtt"] |= {"host": "127.0.0.1", "port": broker.port}
    (tmp_path / "mqtt.password").write_text("secret\n")
    with Daemon(tmp_path, config) as daemon:
        assert daemon.process.wait(120) == 0
    names = {entity["name"] for entity in heard.values("/config")[-1]["components"].values()}
    assert {"door step zone occupancy", "door snapshot"} <= names
    assert heard.values("snapshot")
    assert [event["type"] for event in heard.values("event")] == ["appeared", "entered", "exited", "left"]
    assert all(
        (daemon.state_dir / "media" / heard.values("event")[-1][key]).is_file() for key in ("picture", "clip")
    )


def test_a_garage_door(tmp_path, taught):
    video = parking(tmp_path, (0.6, 0.2, 0.9, 0.7), "free", "taken")
    config = recipe("A garage door", tmp_path, video)
    shutil.copy(taught, tmp_path / "models/door.tflite")
    config = after_edged_set("A garage door", tmp_path, config)
    states = [state for leaf, state in replayed(config, tmp_path, video) if leaf == "state"]
    assert [label for state in states if (label := state["zone_labels"]["garage"])] == ["free", "taken"]


def test_a_traffic_survey(tmp_path):
    video = ROADS["across"].film(tmp_path / "street.mp4", (40, 60, 45))
    config = recipe("A traffic survey", tmp_path, video) | {"state_dir": str(tmp_path / "state")}
    with Daemon(tmp_path, config) as daemon:
        assert daemon.process.wait(120) == 0
    (alert,) = run_json("events", "-c", daemon.path, "--type", "alert")
    assert alert["event"]["speed_kmh"] == pytest.approx(60, rel=0.05)
    assert (daemon.state_dir / "media" / alert["picture"]).is_file()
    counts = ("counts", "-c", daemon.path, "--by", "day", "--day", alert["time"][:10])
    (road,) = run_json(*counts, "--zones")
    assert [road[key] for key in ("entries", "peak", "speeds")] == [3, 1, 3]
    assert [road["median_kmh"], road["p85_kmh"]] == pytest.approx([45, 55.5], rel=0.05)
    assert {row["direction"]: row["count"] for row in run_json(*counts)} == {"right": 2, "left": 1}


def test_a_phone_alert_with_no_home_assistant(tmp_path, visit):
    config, now = recipe("A phone alert with no Home Assistant", tmp_path, visit), datetime.now(UTC)
    config["location"] = [0, (180 - 15 * now.hour) % 360 - 180]  # Where it is about midnight.
    with Receiver() as phone:
        for alert in config["alerts"].values():
            assert alert["send"] == ["ntfys://ntfy.sh/TOPIC"]
            alert["send"] = [f"ntfy://{phone.host}/TOPIC?mode=private"]
        config["cameras"]["door"]["loop"] = True
        with Daemon(tmp_path, config) as daemon:
            daemon.health(lambda health: health["alerts"]["porch"]["sent"])
            assert process.edged("alerts", "test", "-c", daemon.path, "porch").returncode == 0
    assert [Image.open(io.BytesIO(body)).format for body in phone.bodies] == ["JPEG"] * 2


def test_a_queue(tmp_path):
    crowd, video = needs.shared("data/scenes/pets09.mp4"), tmp_path / "queue.mp4"
    options = [
        "-ss",
        "30",
        "-i",
        crowd,
        "-vf",
        "trim=end_frame=1,loop=-1:1,setpts=N/5/TB",
        "-r",
        "5",
        "-t",
        "75",
    ]
    subprocess.run(
        [needs.program("ffmpeg"), "-v", "error", *options, "-preset", "ultrafast", video], check=True
    )
    config = after_edged_set("A queue", tmp_path, recipe("A queue", tmp_path, video))
    told = [each["message"] for leaf, each in replayed(config, tmp_path, video) if leaf == "queue"]
    assert told == ["Please open another till"]


def test_a_garage_door_left_open(tmp_path, taught):
    video = parking(tmp_path, (0.6, 0.2, 0.9, 0.7), "taken", "free", "taken", "taken", each_s=320, fps=0.5)
    config = recipe("A garage door", tmp_path, video)
    shutil.copy(taught, tmp_path / "models/door.tflite")
    config = after_edged_set("A garage door", tmp_path, config)
    config["models"]["door"]["labels"] = ["closed", "open", "unknown"]  # For free and taken.
    config = after_edged_set("A garage door left open", tmp_path, config)
    told = [each["message"] for leaf, each in replayed(config, tmp_path, video) if leaf == "garage"]
    assert told == ["yard: garage is open (for 10 min)"]


def test_a_bird_feeder(tmp_path):
    subprocess.run(["bash", needs.shared("tools/make_clips.sh"), tmp_path, "feeder"], check=True)
    config = recipe("A bird feeder", tmp_path, video := tmp_path / "feeder.mp4")
    kinds = [
        event["kind"] for _, event in replayed(config, tmp_path, video) if event.get("type") == "classified"
    ]
    assert kinds in (["Ara macao"], ["Scarlet Macaw"])


def test_a_triggered_inspection(tmp_path, taught, broker):
    video = parking(tmp_path, (0.3, 0.3, 0.7, 0.7), "taken", "taken", "taken")
    config, heard = recipe("A triggered inspection", tmp_path, video), broker.subscribe()
    shutil.copy(taught, tmp_path / "models/part.tflite")
    config = after_edged_set("A triggered inspection", tmp_path, config)
    with Daemon(tmp_path, config | {"mqtt": {"host": "127.0.0.1", "port": broker.port}}) as daemon:
        heard.wait("belt/status", lambda status: status == "online")
        heard.publish("edged/line1/command", {"id": "part-812", "command": "infer"})
        reply, recorded = heard.wait("edged/line1/reply"), heard.wait("belt/event")
        wait_for((daemon.state_dir / "media" / recorded["picture"]).is_file)
    assert (recorded["type"], recorded["command_id"], recorded["label"]) == ("inferred", "part-812", "taken")
    assert (reply["id"], reply["ok"]) == ("part-812", True)
    assert reply["result"]["classes"][0]["label"] == "taken"
    assert reply["result"]["regions"] == [[0.3, 0.3, 0.7, 0.7]]


def test_a_relay_with_no_broker(tmp_path, visit):
    config = recipe("A relay with no broker", tmp_path, visit)
    (tmp_path / "hooks.py").write_text(
        re.search(r"(?s)```python\n(.*?)```", section("A relay with no broker"))[1]
    )
    (tmp_path / "pinctrl").write_text(f'#!/bin/sh\necho "$@" >> {json.dumps(str(tmp_path / "pins"))}\n')
    (tmp_path / "pinctrl").chmod(0o755)
    with Daemon(tmp_path, config, env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}) as daemon:
        assert daemon.process.wait(120) == 0
    assert (tmp_path / "pins").read_text().splitlines() == ["set 17 op dh", "set 17 op dl"]


def test_the_events_for_telegraf(tmp_path, visit, broker):
    config, heard = recipe("Telegraf or Node-RED", tmp_path, visit), broker.subscribe()
    telegraf = tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", section("Telegraf or Node-RED"))[1])
    (consumer,) = telegraf["inputs"]["mqtt_consumer"]
    with Daemon(tmp_path, config | {"mqtt": {"host": "127.0.0.1", "port": broker.port}}) as daemon:
        assert daemon.process.wait(120) == 0
    events = heard.values(consumer["topics"][0].rpartition("/")[2])
    assert [event["type"] for event in events] == ["appeared", "left"]
    assert all(datetime.fromisoformat(event[consumer["json_time_key"]]).tzinfo for event in events)
    texts = {key for event in events for key, value in event.items() if isinstance(value, str | bool)}
    assert texts | {"way"} <= {*consumer["tag_keys"], *consumer["json_string_fields"], "time"}
    assert "track" in consumer["tag_keys"]


def test_rolling_a_model_out_and_back(tmp_path, broker, clip):
    config, link = conveyor_config(broker, clip.path), tmp_path / "current.tflite"
    first, second = needs.shared(needs.SSD), yolox_int8()
    config["models"]["parts"]["path"] = str(link)
    link.symlink_to(first)
    with Daemon(tmp_path, config) as daemon:
        daemon.health()
        for target, runs in ((second, second), (clip.path, second), (first, first)):
            subprocess.run(["ln", "-sfn", target, link], check=True)
            assert (daemon.reload() is None) == (target == runs)
            assert (
                daemon.health()["models"]["parts"]["sha256"] == hashlib.sha256(runs.read_bytes()).hexdigest()
            )

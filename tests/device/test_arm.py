"""The built wheel on ARM, under emulation: Debian 13's Python 3.13, as a Pi 5, a Pi 4 and a Zero 2 W."""

import json
import os
import shutil
import subprocess

import pytest

from edged.tflite.model_file import read_model
from scripts.conveyor.scene import MODEL, Conveyor
from tests.device.arm import BOARDS, EmulatedPi
from tests.device.board import copy_checkout
from tests.device.wheels import built_wheel, pip
from tests.support import needs
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config
from tests.support.known_answers import CASES, arguments_for, check_answer
from tests.support.models import Graph

pytestmark = pytest.mark.slow

# A quantized detector with its own post-processing, one without, and a float classifier.
MODELS = [
    "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite",
    "yolov8n_full_integer_quant_416.tflite",
    "mobilenet_v1_0.25_224_1_metadata_1.tflite",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    wheel = built_wheel(copy_checkout(folder / "source"))
    python = needs.python_with("python3.13")  # For its bytecode, which is slow to make under emulation.
    pip("install", "--no-deps", "--target", folder / "site", wheel, python=python)
    return folder / "site"


@pytest.fixture(params=BOARDS)
def pi(request, site, tmp_path):
    return EmulatedPi(request.param, tmp_path, site, needs.shared("data").resolve())


def output(pi, *arguments):
    command = list(map(str, [*pi.python, *arguments]))
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | pi.env)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_known_answers_hold(pi):
    about = "import platform as p; print(p.machine(), *p.python_version_tuple()[:2])"
    assert output(pi, "-c", about).split() == ["aarch64", "3", "13"]
    for model in MODELS:
        case = next(case for case in CASES if case["model"] == model)
        check_answer(case, json.loads(output(pi, "-m", "edged", *arguments_for(case), "--json")))


def test_a_clip_is_counted_exactly_and_the_daemon_delivers_its_events(pi, broker):
    scene, clip = Conveyor(seconds=8), pi.folder / "belt.mp4"
    scene.write(clip)
    config, heard = conveyor_config(broker, clip, snapshots=True), broker.subscribe()
    config["models"]["parts"]["path"] = str(shutil.copy(MODEL, pi.folder))
    daemon = Daemon(pi.folder, config, pi.env)
    daemon.command = list(map(str, [*pi.python, *daemon.command[1:]]))

    lines = output(pi, "-m", "edged", "replay", "-c", daemon.path, clip, "--json").splitlines()
    events = [line["payload"] for line in map(json.loads, lines) if line["topic"].endswith("/event")]
    crossed = [event["label"] for event in events if event["type"] == "crossed"]
    assert crossed and sorted(crossed) == sorted(part.label for part in scene.parts)

    # The daemon plays the clip in real time, and under emulation it drops frames.
    with daemon:
        event = heard.wait("belt/event", lambda event: event["type"] == "crossed", timeout=300)
        assert (event["label"] in crossed, event["direction"]) == (True, "right")
        assert heard.wait("belt/snapshot").startswith(b"\xff\xd8")
        assert daemon.stop() == 0, daemon.log
    heard.wait("box/status", lambda status: status == "offline")


@pytest.mark.parametrize("pi", ["pi5"], indirect=True)
def test_a_model_is_taught_there(pi):
    for label in ("free", "taken"):
        (pi.folder / "set" / label).mkdir(parents=True)
        for picture in sorted(needs.shared(f"data/parking/train/{label}").iterdir())[:4]:
            shutil.copy(picture, pi.folder / "set" / label)
    base, taught = needs.shared("data/models/mobilenet_v1_embedding_extractor.tflite"), pi.folder / "m.tflite"
    output(pi, "-m", "edged", "teach", pi.folder / "set", "-o", taught, "--base", base.resolve())
    assert run_json("eval", taught, pi.folder / "set")[0]["accuracy"] == 1


@pytest.mark.parametrize("pi", ["pi5"], indirect=True)
def test_a_model_is_optimized_there(pi):
    """A classifier of colours, most of whose work is transposes that undo each other."""
    graph = Graph()
    picture = graph.input((1, 64, 64, 3))
    for order, shape in [((0, 3, 1, 2), (1, 3, 64, 64)), ((0, 2, 3, 1), (1, 64, 64, 3))] * 10:
        turned = graph.apply("TRANSPOSE", [picture, graph.constant(order, "int32")], shape)
        picture = graph.apply("RELU", [turned], shape)
    mean = graph.apply("MEAN", [picture, graph.constant([1, 2], "int32")], (1, 3))
    model = graph.save(pi.folder / "slow.tflite", [graph.apply("SOFTMAX", [mean], (1, 3))])
    output(pi, "-m", "edged", "optimize", model, "-o", faster := pi.folder / "fast.tflite")
    assert "TRANSPOSE" not in {operator.name for operator in read_model(faster).operators}
    picture = needs.shared("data/images/bus.jpg")
    before, after = (run_json("infer", each, picture)[0]["classes"] for each in (model, faster))
    assert after == before

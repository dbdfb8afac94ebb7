import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import av
import numpy as np
import psutil
import pytest
from PIL import Image

from edged.core.geometry import centre, iou
from scripts.conveyor.scene import LABELS, MODEL, Conveyor
from scripts.conveyor.transcript import Transcript
from scripts.conveyor.verdict import verdict
from tests.support import needs
from tests.support.catalog import INT8, as_downloaded, yolox_int8
from tests.support.needs import ROOT
from tests.support.process import edged
from tests.support.waiting import wait_for
from tests.web.client import Client


@pytest.mark.parametrize("seconds", [8, 10.4, 20])
def test_the_scene_ends_as_it_began_empty_and_still(seconds):
    conveyor = Conveyor(seconds=seconds)
    assert len(conveyor.parts) >= 2
    for t in (0, 1, seconds - 3, seconds):
        assert conveyor.truth(t) == []
        assert np.array_equal(conveyor.picture(t), conveyor.picture(0))


@pytest.mark.parametrize("size", [(640, 360), (480, 480)])
def test_the_truth_is_where_the_metal_is(size):
    conveyor = Conveyor(seed=3, size=size)
    for part in conveyor.parts[:6]:
        (box,) = (box for number, _, box in conveyor.truth(part.crosses_s) if number == part.id)
        assert centre(box)[0] == pytest.approx(0.5, abs=0.015)
        edges = np.array(box) * (size * 2)
        left, top, right, bottom = edges.astype(int) + np.array([-5, -5, 5, 5])
        rows, columns = np.nonzero(conveyor.picture(part.crosses_s)[top:bottom, left:right].max(axis=2) > 62)
        metal = columns.min() + left, rows.min() + top, columns.max() + left + 1, rows.max() + top + 1
        assert metal == pytest.approx(edges, abs=2)


def test_the_clip_is_encoded_as_a_camera_would(tmp_path):
    with av.open(Conveyor(seconds=8, size=(320, 180)).write(tmp_path / "clip.mp4")) as clip:
        packets = [packet for packet in clip.demux() if packet.size]
    assert [packet.is_keyframe for packet in packets] == [index % 15 == 0 for index in range(120)]
    assert all(packet.pts == packet.dts for packet in packets)


def results_of(path):
    done = edged("infer", "--json", MODEL, path)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def assert_agrees(result, truth):
    """Each whole part is found once, and nothing is found that is not there."""
    found = [(one["label"], one["box"]) for one in result["detections"]]
    for _, label, box in truth:
        if box[0] > 0 and box[2] < 1:
            assert sum(name == label and iou(box, where) > 0.5 for name, where in found) == 1, (truth, found)
    for name, where in found:
        assert any(name == label and iou(box, where) > 0.2 for _, label, box in truth), (truth, found)


@pytest.mark.slow
def test_detections_in_the_clip_agree_with_the_truth(tmp_path):
    conveyor = Conveyor(seconds=12)
    results = results_of(conveyor.write(tmp_path / "clip.mp4"))
    assert len(results) == 12 * 15
    assert {found["label"] for result in results for found in result["detections"]} == set(LABELS)
    for index, result in enumerate(results):
        assert_agrees(result, conveyor.truth(index / 15))


@pytest.mark.slow
def test_detections_agree_in_other_scenes_and_sizes(tmp_path):
    scenes = [
        Conveyor(seed, size=size) for seed, size in enumerate([(320, 180), (800, 600), (1920, 1080)], 1)
    ]
    for index, conveyor in enumerate(scenes):
        Image.fromarray(conveyor.picture(8)).save(tmp_path / f"{index}.jpg")
    for conveyor, result in zip(scenes, results_of(tmp_path), strict=True):
        assert_agrees(result, conveyor.truth(8))


def test_the_model_is_small():
    assert MODEL.stat().st_size < 300_000


def test_the_verdict_covers_every_lap_and_tells_a_miscount():
    conveyor = Conveyor(seconds=8)
    two_laps = Counter(part.label for part in conveyor.parts * 2)
    assert verdict(conveyor, two_laps, 16).endswith("The counts are exact.")
    assert "differ" in verdict(conveyor, two_laps, 24)
    assert "differ" in verdict(conveyor, two_laps + Counter(["nut"]), 16)


def test_the_verdict_allows_for_a_part_on_the_line():
    conveyor = Conveyor(seconds=8)
    assert "0 to 1" in verdict(conveyor, Counter(), conveyor.parts[0].crosses_s - 0.1)


def test_only_the_demos_own_line_is_judged(capsys):
    lines = {
        "gate": {"left": 0, "right": 2, "by_label": {"nut": {"left": 0, "right": 2}}},
        "level": {"up": 1, "down": 0, "by_label": {"bolt": {"up": 1, "down": 0}}},
    }
    transcript = Transcript()
    for _ in range(2):
        transcript.show("camera/main/state", json.dumps({"lines": lines}).encode())
    assert (transcript.counted, len(capsys.readouterr().out.splitlines())) == ({"nut": 2}, 2)


def test_a_label_cannot_steer_the_terminal(capsys):
    event = {"type": "appeared", "label": "cat\x1b]0;x\x07\nstatus", "track": 1}
    Transcript().show("camera/main/event", json.dumps(event).encode())
    assert capsys.readouterr().out == "camera/main/event   cat ]0;x  status #1 appeared\n"


def test_the_demos_broker_sends_an_mqtt_5_client_on_to_3_1_1():
    program = (
        "from edged.config.network import MqttConfig; from edged.outputs.mqtt.client.probe import try_broker;"
        "from scripts.conveyor.broker import HOST, start_broker;"
        "print(try_broker(MqttConfig(host=HOST, port=start_broker()), 'demo'))"
    )
    assert "MQTT 3.1.1" in subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)


class Demo:
    """Started as scripts/demo does after its set-up, far from the checkout."""

    def __init__(self, folder, arguments):
        self.temporary, self._output = folder / "tmp", folder / "output.txt"
        self.temporary.mkdir()
        env = {
            "PYTHONPATH": str(ROOT),
            "TMPDIR": str(self.temporary),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        with self._output.open("wb") as output:
            self.process = psutil.Popen(
                [sys.executable, "-P", "-m", "scripts.conveyor", *map(str, arguments)],
                cwd=folder,
                env=os.environ | env,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def wait_for(self, pattern):
        return wait_for(lambda: re.search(pattern, self.output), lambda: f"{pattern} in:\n{self.output}")

    def ends_with(self, status):
        assert self.process.wait(120) == status, self.output
        assert "Traceback" not in self.output
        assert not list(self.temporary.iterdir())
        return self.output


@contextmanager
def demo(folder, *arguments):
    running = Demo(folder, arguments)
    try:
        yield running
    finally:
        if running.process.poll() is None:
            os.killpg(running.process.pid, signal.SIGKILL)


@pytest.mark.slow
def test_the_demo_counts_every_part_and_shows_it(tmp_path):
    parts = len(Conveyor(seconds=10).parts)
    with demo(tmp_path, "--seconds", 10) as running:
        output = running.ends_with(0)
    assert re.findall(r"(?m)^status +(\w+)", output) == ["online", "offline"], output
    assert output.count("crossed gate going right") == parts, output
    assert f"gate: {parts} right, 0 left" in output
    assert re.search(r"(?m)^health +ok", output)
    assert re.search(rf"all +{parts} +{parts}\nThe counts are exact.\n$", output), output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "sigterm"]
)
def test_the_demo_serves_its_page_and_a_signal_leaves_nothing_behind(tmp_path, send, number):
    with demo(tmp_path, "--seconds", 8 * 21) as running:
        running.wait_for("camera/main/result")
        port, token = running.wait_for(r"http://127\.0\.0\.1:(\d+)/#token=(\w+)").groups()
        assert Client(int(port), token).sign_in().ask("/").status == 200
        children = running.process.children(recursive=True)
        send(running.process.pid, number)
        assert re.search(r"(?m)^status +offline", running.ends_with(0))
    assert children
    assert not any(child.is_running() for child in children)


@pytest.mark.slow
def test_the_demo_takes_the_users_own_files_by_relative_names(tmp_path):
    Conveyor(seconds=8, size=(320, 180)).write(tmp_path / "my ${clip} #1.mp4")
    shutil.copy(MODEL, tmp_path / "mine.tflite")
    (tmp_path / "names.txt").write_text("Mutter\nSchraube\nScheibe\n")
    arguments = "--source", "my ${clip} #1.mp4", "--model", "mine.tflite", "--labels", "names.txt"
    with demo(tmp_path, *arguments) as running:
        running.wait_for(r"(Mutter|Schraube|Scheibe) #\d+ appeared")
        running.process.terminate()
        assert "counted" not in running.ends_with(0)


@pytest.mark.slow
def test_the_demo_makes_the_usual_model_in_the_cameras_shape(tmp_path):
    (cache := tmp_path / "cache/edged/models/416x256").mkdir(parents=True)
    as_downloaded(INT8, cache)
    with demo(tmp_path, "--source", needs.shared("data/scenes/motorway.mp4"), "--model", INT8) as running:
        running.wait_for(r"car #\d+ appeared")
        running.process.terminate()
        running.ends_with(0)
    assert (cache / INT8 / f"{INT8}.tflite").read_bytes() == yolox_int8((416, 256)).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--model", "ssd-mobilnet"], 1, "did you mean ssd-mobilenet?"),
        (["--model", "absent.tflite"], 1, "cannot read absent.tflite"),
        (["--labels", "absent.txt", "--seconds", 8], 78, "absent.txt"),
        (["--source", "absent.mp4"], 2, "there is no video file"),
        (["--source", "ftp://127.0.0.1/x"], 2, "not supported"),
    ],
)
def test_a_mistake_is_told_plainly(tmp_path, arguments, status, message):
    with demo(tmp_path, *arguments) as running:
        assert message in running.ends_with(status)


@pytest.mark.slow
def test_an_environment_is_installed_once_and_again_when_its_needs_change(tmp_path):
    """With a project that needs no package index."""
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts/environment", tmp_path / "scripts")
    (tmp_path / "setup.cfg").write_text("")
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (tmp_path / "backend.py").write_text(BACKEND)

    def installs(*extras):
        done = subprocess.run([sys.executable, script, *extras], cwd="/", capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        return "Setting up" in done.stderr

    assert [installs("demo"), installs("demo"), installs("test"), installs("demo")] == [
        True,
        False,
        True,
        False,
    ]
    (tmp_path / "setup.cfg").write_text("[metadata]\n")
    assert [installs("demo"), installs("test")] == [True, False]


BACKEND = """
import zipfile

def build_editable(folder, *_, **__):
    name = "edged-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("edged.py", "")
        wheel.writestr("edged-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: edged\\nVersion: 1\\n")
        wheel.writestr("edged-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("edged-1.dist-info/RECORD", "")
    return name
"""

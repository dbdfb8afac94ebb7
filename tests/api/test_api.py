"""The public Python API, as docs/python.md gives it."""

import gc
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import yaml
from PIL import Image

import edged
from scripts.conveyor.scene import MODEL, Conveyor
from tests.support import needs
from tests.support.commands import run_json
from tests.support.daemon import conveyor_config
from tests.support.waiting import wait_for

MADE = needs.ROOT / "tests/data/made"
EXAMPLES = re.findall(
    r"(?s)```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", (needs.ROOT / "docs/python.md").read_text()
)


@pytest.fixture(scope="module")
def model():
    with edged.Model(MODEL, threads=1) as model:
        yield model


@pytest.fixture
def site(tmp_path, clip):
    config = conveyor_config(SimpleNamespace(port=1883), "unused.mp4")
    (tmp_path / "edged.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "clip.mp4").symlink_to(clip.path)
    return tmp_path / "edged.yaml", tmp_path / "clip.mp4"


@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_prints_what_the_manual_says(tmp_path, site, monkeypatch, capsys, code, output):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "yolox-nano").mkdir()  # As `edged models pull` leaves it.
    shutil.copy(needs.shared("data/models/yolox_nano_fp16.tflite"), "yolox-nano/yolox-nano.tflite")
    shutil.copy(needs.shared("data/labels/coco_labels.txt"), "yolox-nano/labels.txt")
    for name in ("cat.bmp", "grace_hopper.bmp"):
        shutil.copy(needs.shared(f"data/images/{name}"), name)
    exec(code, {})
    assert capsys.readouterr().out == output


def test_importing_edged_imports_nothing_heavy():
    code = "import sys; had = set(sys.modules); import edged; print(*set(sys.modules) - had)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    beyond_python = {
        name for name in done.stdout.split() if name.split(".")[0] not in sys.stdlib_module_names
    }
    assert beyond_python == {"edged"}


def test_every_public_name_is_there():
    assert [getattr(edged, name).__name__ for name in edged.__all__] == edged.__all__
    assert not hasattr(edged, "Modle")


def test_every_form_of_a_picture_gives_the_result_of_edged_infer(model, tmp_path):
    pixels = Conveyor().picture(6)
    Image.fromarray(pixels).save(path := tmp_path / "belt.png")
    (expected,) = run_json("infer", MODEL, path)
    assert expected["detections"]
    expected["inference_ms"] = None
    assert model(path).to_dict() | {"inference_ms": None} == expected
    del expected["input"]
    for form in (path.read_bytes(), pixels, pixels[:, :, ::-1].copy()[:, :, ::-1], Image.open(path)):
        assert model(form).to_dict() | {"inference_ms": None} == expected


def test_many_threads_each_get_their_own_pictures_result(model):
    pictures = [Conveyor().picture(4 + step / 4) for step in range(8)]
    expected = [model(picture).detections for picture in pictures]
    assert len(set(expected)) == 8
    with ThreadPoolExecutor(64) as pool:
        assert [result.detections for result in pool.map(model, pictures * 16)] == expected * 16


def test_a_model_of_numbers_takes_one_sample():
    known = json.loads((MADE / "expected.json").read_text())["tabular.tflite"]
    rows, answers = known["inputs"]["x"], known["outputs"]["y"]
    with edged.Model(MADE / "tabular.tflite") as table:
        for form in (rows[1], [rows[1]], {"x": np.array(rows[1])}):
            assert table(form).tensors["y"] == pytest.approx(answers[1])
        for wrong in (rows, [1, 2], [[1], [1, 2]], "a.jpg", {"z": rows[1]}, None):
            with pytest.raises(edged.EdgedError):
                table(wrong)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([np.zeros((8, 8, 3))], "float64 of .8, 8, 3.; give RGB as uint8"),
        ([np.zeros((8, 8), np.uint8)], "uint8 of .8, 8.;"),
        ([np.zeros((0, 8, 3), np.uint8)], "uint8 of .0, 8, 3.;"),
        ([None], "is NoneType"),
        ([b"hello"], "not a picture"),
        (["gone.jpg"], "cannot read gone.jpg"),
        ([b"", 50], "from 0 to 1"),
    ],
)
def test_a_wrong_input_is_an_edged_error(model, arguments, reason):
    with pytest.raises(edged.EdgedError, match=reason) as caught:
        model(*arguments)
    assert caught.value.kind == "input"


@pytest.mark.parametrize(
    ("path", "keys", "kind", "key"),
    [
        ("gone.tflite", {}, "model", "path"),
        ("ssd-mobilnet", {}, "model", "path"),
        (MODEL, {"labels": "gone.txt"}, "input", "labels"),
        (MODEL, {"fallback": "gone.tflite"}, "model", "fallback"),
        (MODEL, {"thread": 1}, "config", "thread"),
    ],
)
def test_a_model_that_cannot_load_names_the_key(path, keys, kind, key):
    with pytest.raises(edged.EdgedError) as caught:
        edged.Model(path, **keys)
    assert (caught.value.kind, caught.value.key) == (kind, (key,))


def test_a_worker_ends_when_its_model_is_closed_or_forgotten():
    before = set(psutil.Process().children())
    closed, forgotten = edged.Model(MODEL), edged.Model(MODEL)
    closed.close()
    with pytest.raises(edged.EdgedError, match="is closed"):
        closed(b"")
    assert len(set(psutil.Process().children()) - before) == 1
    del forgotten
    gc.collect()
    wait_for(lambda: set(psutil.Process().children()) <= before)


def test_a_call_after_a_fork_fails_and_does_not_hang(model, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(edged.EdgedError, match="before a fork"):
        model(Conveyor().picture(6))


def test_a_model_and_a_tracker_count_what_the_conveyor_carries(model):
    belt, tracker = (
        Conveyor(),
        edged.Tracker(anchor="center", lines={"middle": {"points": [[0.5, 0], [0.5, 1]]}}),
    )
    for step in range(50):
        tracker.update(model(belt.picture(step / 5), tracker.least_score), step / 5)
    tracker.finish()
    past = sum(part.x(0) < 0.5 < part.x(49 / 5) for part in belt.parts)
    assert tracker.state["lines"]["middle"]["right"] == past == 12


@pytest.mark.parametrize(
    ("found", "position_s", "reason"),
    [
        (edged.Detection("a", 0, 0.9, (10, 20, 300, 400)), 2, "divide pixels"),
        (edged.Detection("a", 0, 0.9, (0, 0, float("nan"), 1)), 2, "not in fractions"),
        (edged.Detection("a", 0, 0.9, (0.5, 0.5, 0.1, 0.1)), 2, "ends before it starts"),
        (edged.Detection("a", 0, 90, (0, 0, 1, 1)), 2, "not between 0 and 1"),
        (edged.Detection(0, 0, 0.9, (0, 0, 1, 1)), 2, "expected edged.Detection"),
        ({"label": "a"}, 2, "expected edged.Detection"),
        (edged.Detection("a", 0, 0.9, (0, 0, 1, 1)), 0.5, "went back from 1 to 0.5"),
    ],
)
def test_a_tracker_refuses_what_it_would_misread(found, position_s, reason):
    tracker = edged.Tracker()
    tracker.update([], 1)
    with pytest.raises(edged.EdgedError, match=reason):
        tracker.update([found], position_s)


LINE = {"points": [[0.5, 0], [0.5, 1]]}


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"objects": ["blot"]}, ("objects", 0)),
        ({"lines": {"middle": LINE | {"objects": ["blot"]}}}, ("lines", "middle", "objects", 0)),
        ({"threshold": {"blot": 0.7}}, ("threshold", "blot")),
        ({"merge": {"part": ["nut", "blot"]}}, ("merge", "part", 1)),
    ],
)
def test_a_tracker_refuses_a_label_that_its_model_lacks(model, keys, key):
    tracker = edged.Tracker(**keys)
    with pytest.raises(edged.EdgedError, match="no label blot; did you mean bolt") as raised:
        tracker.update(model(Conveyor().picture(6)), 0)
    assert raised.value.key == key


def test_a_tracker_spells_labels_as_its_model_does(model):
    belt, tracker = Conveyor(), edged.Tracker(objects=["Bolt", "NUT", "Washer"])
    events = [
        event for step in range(5) for event in tracker.update(model(belt.picture(6 + step / 5)), step / 5)
    ]
    assert events
    assert set(tracker.state["objects"]) == {"bolt", "nut", "washer"}


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"objects": ["cat"], "lines": {"door": LINE | {"objects": ["dog"]}}}, "objects leave out dog"),
        ({"merge": {"pet": ["cat", "dog"]}, "objects": ["cat"]}, "cat is merged into pet"),
        ({"threshold": {0: 0.7}}, "threshold.*expected some text"),
        ({"tracking": {0: 1}}, "tracking.0: unknown key"),
    ],
)
def test_a_tracker_refuses_keys_that_no_model_could_satisfy(keys, reason):
    with pytest.raises(edged.EdgedError, match=reason):
        edged.Tracker(**keys)


def test_a_tracker_takes_merged_names_wherever_it_takes_labels():
    keys = {"merge": {"pet": ["cat"], "other": ["*"]}, "objects": ["pet"], "threshold": {"pet": 0.3}}
    tracker, cat = edged.Tracker(**keys), edged.Detection("cat", 0, 0.9, (0.1, 0.1, 0.4, 0.4))
    assert [event.label for step in range(5) for event in tracker.update([cat], step / 5)] == ["pet"]


def test_a_tracker_with_a_line_refuses_a_classifiers_result():
    with pytest.raises(edged.EdgedError, match="need a model that finds objects"):
        edged.Tracker(lines={"door": LINE}).update(edged.Result("classify"), 0)


@pytest.mark.parametrize(
    ("named", "seen", "warnings"),
    [
        ("persn", ["person"], 1),
        ("Person", ["person"], 1),
        ("cat", ["car"], 0),
        ("house", ["house", "mouse"], 0),
    ],
)
def test_a_tracker_warns_once_of_a_label_that_is_nearly_a_detections(caplog, named, seen, warnings):
    tracker = edged.Tracker(objects=[named])
    for step in range(3):
        tracker.update([edged.Detection(label, 0, 0.9, (0, 0, 1, 1)) for label in seen], step)
    assert caplog.text.count(f"name {named}, but detections are labelled {seen[-1]}") == warnings


def test_replay_gives_the_commands_messages_and_leaves_no_worker(site):
    def lasting(payload):
        return {key: value for key, value in payload.items() if key not in ("id", "time")}

    before, (config, video) = set(psutil.Process().children()), site
    printed = run_json("replay", "-c", config, video, "--inference-ms", 400)
    given = [(each.topic, lasting(each.payload)) for each in edged.replay(config, video, "belt", 400)]
    assert given == [(line["topic"], lasting(line["payload"])) for line in printed]
    assert {topic.rpartition("/")[2] for topic, _ in given} >= {"result", "event", "state"}
    for arguments, reason in [((video, "blet"), "did you mean belt"), (("gone.mp4",), "gone.mp4")]:
        with pytest.raises(edged.EdgedError, match=reason):
            next(edged.replay(config, *arguments))
    assert set(psutil.Process().children()) <= before


HOST = """
import logging, os, signal, sys, warnings
import numpy, PIL.Image

def globals_now():
    hooks = [*sys.meta_path, *sys.path_hooks, *sys.path]
    logs = [*logging.root.handlers, logging.root.level, warnings.showwarning]
    signals = [signal.getsignal(number) for number in range(1, 32)]
    return dict(os.environ), list(warnings.filters), PIL.Image.MAX_IMAGE_PIXELS, hooks, logs, signals

before = globals_now()
import edged
with edged.Model(sys.argv[1]) as model:
    model(sys.argv[2])
assert globals_now() == before
"""


@pytest.mark.parametrize("environment", [{}, {"LD_LIBRARY_PATH": "/opt/host/lib"}])
def test_a_model_changes_nothing_global_in_its_host(tmp_path, environment):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg")
    others = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    subprocess.run(
        [sys.executable, "-c", HOST, MODEL, tmp_path / "a.jpg"], env=others | environment, check=True
    )

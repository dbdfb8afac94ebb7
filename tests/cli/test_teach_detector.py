"""`edged teach` on a data set in YOLO format: the detector that it writes, and what it says of it."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageDraw

import edged
from edged.config.model import ModelConfig
from edged.core.geometry import iou
from edged.imaging.video import video_writer
from edged.offline.crossings import totals
from edged.offline.teaching import detector, detector_head, frames
from scripts.taught.clips import BASE, THREE_LINES, Door
from tests.support import needs
from tests.support.commands import run, run_json

NAMES, SIDES = ["parcel", "Kübel"], (0.2, 0.3)  # Of the height.
BARE = """
import importlib, json, numpy, sys
interpreter = importlib.import_module(sys.argv[1] + ".interpreter").Interpreter(sys.argv[2])
interpreter.allocate_tensors()
(picture,) = interpreter.get_input_details()
interpreter.set_tensor(picture["index"], numpy.load(sys.argv[3])[None])
interpreter.invoke()
print(json.dumps(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0].tolist()))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hasty(monkeypatch):
    """For the tests that do not ask how good the detector is."""
    monkeypatch.setattr(detector, "MAX_COPIES", 0)
    monkeypatch.setattr(detector_head, "STEPS", 30)


def doorstep(objects, size=(400, 300)):
    """A floor with a taped box or a bucket at each (class, x, y), and their boxes."""
    picture, boxes = Image.new("RGB", size, (120, 125, 120)), []
    pen = ImageDraw.Draw(picture)
    for class_id, x, y in objects:
        x, y, half = x * size[0], y * size[1], SIDES[class_id] * size[1] / 2
        box = x - half, y - half, x + half, y + half
        if class_id:
            pen.ellipse(box, (30, 60, 170), "white", size[1] // 40)
        else:
            pen.rectangle(box, (190, 140, 80), "black", size[1] // 100)
            pen.line((x, y - half, x, y + half), "black", size[1] // 30)
            pen.line((x - half, y, x + half, y), "black", size[1] // 30)
        boxes.append(np.divide(box, size * 2))
    return picture, boxes


def write_split(folder, count, seed=0):
    random = np.random.default_rng(seed)
    for part in ("images", "labels"):
        Path(folder, part).mkdir(parents=True)
    for number in range(count):
        places = random.permutation([random.uniform(0.15, 0.35), random.uniform(0.65, 0.85)])
        objects = [(class_id, x, random.uniform(0.2, 0.8)) for class_id, x in enumerate(places)]
        doorstep(objects)[0].save(f"{folder}/images/{number:02}.png")
        lines = (f"{n} {x} {y} {SIDES[n] * 0.75} {SIDES[n]}\n" for n, x, y in objects)
        Path(f"{folder}/labels/{number:02}.txt").write_text("".join(lines))


def teach(count=4, text=f"train: train\nnames: {NAMES}", folder=Path()):
    if not (folder / "set").exists():
        write_split(folder / "set/train", count)
    (folder / "set/data.yaml").write_text(text)
    return "teach", folder / "set/data.yaml", "-o", folder / "out.tflite", "--base", needs.shared(BASE)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    (report,) = run_json(*teach(10, folder=folder))
    return folder / "out.tflite", report


@pytest.mark.slow
def test_two_classes_of_two_sizes_are_found_in_new_places_with_no_settings(taught):
    model, report = taught
    assert report["per_class"] == {name: {"objects": 10, "found": 10, "invented": 0} for name in NAMES}
    assert (report["cross_validated"], report["drawing"], report["warnings"]) == (True, None, [])
    (described,) = run_json("inspect", model)
    assert (described["task"], described["guesses"]) == ("detect", [])
    objects = [(0, 0.21, 0.3), (0, 0.47, 0.77), (1, 0.74, 0.42)]
    picture, boxes = doorstep(objects)
    picture.save("day.png")
    picture.convert("L").point(lambda level: level * 0.4).save("dusk.png")
    for result in run_json("infer", model, "day.png", "dusk.png"):
        found = sorted(result["detections"], key=lambda each: each["box"])
        assert [each["label"] for each in found] == [NAMES[each[0]] for each in objects]
        assert min(iou(each["box"], box) for each, box in zip(found, boxes, strict=True)) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["ai_edge_litert", "tflite_runtime"])
def test_a_bare_interpreter_runs_the_file(taught, runtime):
    model, report = taught
    python = sys.executable if runtime == "ai_edge_litert" else needs.python_with("tflite")
    np.save("in.npy", doorstep([(1, 0.3, 0.6)])[0].resize(report["size"]))
    done = subprocess.run([python, "-c", BARE, runtime, model, "in.npy"], capture_output=True, check=True)
    heat = np.array(json.loads(done.stdout))
    row, column, class_id = np.unravel_index(heat.argmax(), heat.shape)
    assert class_id == 1
    assert ((column + 0.5) / heat.shape[1], (row + 0.5) / heat.shape[0]) == pytest.approx(
        (0.3, 0.6), abs=0.08
    )


@pytest.mark.slow
def test_a_large_frame_is_never_cropped_to_a_scale_that_was_not_taught(taught):
    with video_writer(Path("speck.mp4")) as write:
        for number in range(15):
            picture = doorstep([], (1280, 960))[0]
            ImageDraw.Draw(picture).circle((300 + 15 * number, 400), 25, "white")
            write(np.array(picture), number / 5)
    config = {"models": {"m": {"path": str(taught[0])}}, "cameras": {"c": {"source": "speck.mp4"}}}
    Path("edged.yaml").write_text(yaml.safe_dump(config))
    results = [each.payload for each in edged.replay("edged.yaml", "speck.mp4") if "/result" in each.topic]
    assert results
    assert all(each.get("regions", [[0, 0, 1, 1]]) == [[0, 0, 1, 1]] for each in results)


@pytest.mark.slow
def test_a_door_from_above_is_counted_by_day_and_at_dusk_and_snow_is_not(tmp_path):
    door = Door("bus-door", tmp_path)
    assert door.teach()["mib"] < 300
    for video, most in ((door.video, 1), (door.at_dusk(), 2)):
        figures = totals(door.score(video))
        assert figures["true"] == 8
        assert figures["count_error"] <= most
        assert figures["precision"] == 1
    assert door.crossings(needs.shared("data/homes/snow.mp4"), THREE_LINES) == []


def test_val_is_scored_and_its_wrong_frames_are_drawn_for_the_owner_alone(hasty):
    arguments = teach(text=f"train: train\nval: [train, val]\nnames: {NAMES}")
    write_split("set/val", 2, seed=1)
    doorstep([])[0].save("set/val/images/01.png")
    result = run(*arguments)
    assert ["set/val/images/01.png", "2", "0"] in [line.split() for line in result.stdout.splitlines()]
    assert "in 2 frames of `val`\nthe wrong frames are drawn in out.wrong.jpg" in result.stdout
    assert "too few objects: Kübel has 4" in result.stderr
    assert stat.S_IMODE(Path("out.wrong.jpg").stat().st_mode) == 0o600
    assert np.ptp(np.asarray(Image.open("out.wrong.jpg"))[:, -640:]) > 100  # The bare floor is drawn on.


def test_frames_that_cannot_be_read_are_named_and_never_taken_for_empty(hasty):
    arguments = teach(5, f"train: train\nval: absent\nnames: {NAMES}")
    Path("set/train/labels/00.txt").unlink()
    Path("set/train/images/01.png").write_bytes(b"")
    result = run(*arguments, "--json")
    assert (result.exit_code, json.loads(result.stdout)["samples"]) == (1, 3)
    assert "00.png has no label file" in result.stderr
    assert "01.png is empty" in result.stderr


@pytest.mark.parametrize(
    ("count", "text", "message"),
    [
        (2, "train: train\nnames: [a, b]", "too few frames: 2 show an object"),
        (5, "train: train\nnames: [a, b]", "past the limit of 4 frames"),
        (3, "val: train\nnames: [a, b]", "has no `train`"),
        (3, "train: train\nnames: [a, '# b']", "cannot hold these `names`"),
        (3, f"train: train\nnames: {list(range(101))}", "past the limit of 100 classes"),
    ],
)
def test_a_data_set_that_cannot_be_taught_from_writes_nothing(count, text, message, monkeypatch):
    monkeypatch.setattr(frames, "MAX_FRAMES", 4)
    result = run(*teach(count, text))
    assert (result.exit_code, Path("out.tflite").exists()) == (1, False)
    assert message in result.stderr


@pytest.mark.parametrize("base", ["model_unquant", "ad01_int8", "split_concat"])
def test_a_base_that_is_no_quantized_network_for_pictures_is_refused(base):
    result = run(*teach(3), "--base", needs.shared(f"data/models/{base}.tflite"))
    assert "leave --base out" in result.stderr


def test_a_base_that_lacks_its_weights_is_refused():
    result = run(*teach(3), "--base", needs.shared("data/models/model_invoking_error.tflite"))
    assert "weights do not fit" in result.stderr


@pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")
def test_a_base_with_a_signed_input_gives_the_features_of_the_same_pixels(hasty):
    base = needs.shared("data/models/swift_yolo_person_int8.tflite")
    assert run(*teach(3), "--base", base).exit_code == 0
    assert Interpreter("out.tflite").get_input_details()[0]["dtype"] == np.uint8

    plain = Interpreter(str(base), experimental_preserve_all_tensors=True)
    (given,) = plain.get_input_details()
    rgb = np.array(doorstep([(0, 0.3, 0.6)])[0].resize(given["shape"][2:0:-1]))
    plain.allocate_tensors()
    plain.set_tensor(given["index"], (rgb[None].astype(int) - 128).astype(np.int8))
    plain.invoke()
    graph = detector.backbone(base, rgb.shape[1::-1])
    (layer,) = (each for each in plain.get_tensor_details() if each["name"] == graph.outputs[0].name)
    with detector._running(graph, ModelConfig(path=base)) as features:
        assert np.abs(features(rgb).astype(int) - plain.get_tensor(layer["index"])[0]).mean() < 3


def test_the_sheet_of_mistakes_in_the_data_sets_folder_is_not_taught_from(hasty):
    write_split(".", 3)
    Path("classes.txt").write_text("\n".join(NAMES))
    doorstep([(0, 0.5, 0.5)])[0].save("out.wrong.jpg")
    (report,) = run_json("teach", ".", "-o", "out.tflite", "--base", needs.shared(BASE), "--missing-is-empty")
    assert report["samples"] == 3


def test_an_export_that_is_given_wrongly_is_refused_with_what_to_do():
    def refusal(dataset):
        return run("teach", dataset, "-o", "out.tflite", "--base", needs.shared(BASE)).stderr

    write_split("set", 3)
    assert "unpack it" in refusal(shutil.make_archive("set", "zip", "set"))
    assert "add a classes.txt" in refusal("set")
    Path("set/train.txt").write_text("data/images/00.PNG\ndata/images/01.PNG\n")
    assert "give the data set's folder" in refusal("set/train.txt")
    Path("set/classes.txt").write_text("\n".join(NAMES))
    shutil.rmtree("set/images")
    assert "export the pictures" in refusal("set")


def test_a_classifier_learns_from_train_and_is_scored_on_valid():
    for split, source in (("train", "train"), ("valid", "test")):
        for label in ("free", "taken"):
            Path("bays", split, label).mkdir(parents=True)
            for picture in sorted(needs.shared(f"data/parking/{source}/{label}").iterdir())[:4]:
                shutil.copy(picture, Path("bays", split, label))
    (report,) = run_json("teach", "bays", "-o", "out.tflite", "--base", needs.shared(BASE))
    assert (report["labels"], report["samples"]) == (["free", "taken"], 8)
    assert (report["validation"]["input"], report["validation"]["samples"]) == ("bays/valid", 8)

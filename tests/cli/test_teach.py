"""`edged teach`: the file that it writes, and what it says of the pictures."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edged.offline.teaching import examples, head
from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.models import Graph

EMBEDDER = "data/models/mobilenet_v1_embedding_extractor.tflite"
BARE = """
import json, sys, importlib, numpy
interpreter = importlib.import_module(sys.argv[1] + ".interpreter").Interpreter(sys.argv[2])
interpreter.allocate_tensors()
for pixels in numpy.load(sys.argv[3]):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels[None])
    interpreter.invoke()
    print(json.dumps(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0].tolist()))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixel_model(dtype="uint8", quantization=(1 / 255, 0)):
    """An embedding model whose features are the pixels of an 8×8 picture."""
    graph = Graph()
    inputs = [graph.input((1, 8, 8, 3), dtype, quantization), graph.constant([1, 192], "int32")]
    return graph.save(Path("base.tflite"), [graph.apply("RESHAPE", inputs, (1, 192), dtype, quantization)])


def draw(label, count=12, tint=(0, 0, 0), copies=1, folder="set"):
    """Random pictures, which differ from another class's only by their tint."""
    random = np.random.default_rng([*f"{folder}{label}".encode()])
    Path(folder, label).mkdir(parents=True)
    for number in range(count):
        pixels = random.integers(0, 150, (8, 8, 3)) + tint
        for copy in range(copies):
            noisy = (pixels + random.integers(0, 4, pixels.shape)).astype(np.uint8)
            Image.fromarray(noisy).save(f"{folder}/{label}/{copy}-{number:02}.png")


def teach(*flags, base=None):
    return "teach", "set", "-o", "out.tflite", "--base", base or pixel_model(), *flags


@pytest.fixture(scope="module")
def parking(tmp_path_factory):
    path, folder = tmp_path_factory.mktemp("taught") / "bay.tflite", needs.shared("data/parking/train")
    (report,) = run_json("teach", folder, "-o", path, "--base", needs.shared(EMBEDDER), "--threads", 1)
    return path, report


@pytest.mark.slow
def test_fifteen_pictures_of_each_tell_other_parking_bays_apart(parking):
    path, report = parking
    assert (report["samples"], report["labels"], report["warnings"]) == (30, ["free", "taken"], [])
    assert run_json("eval", path, needs.shared("data/parking/test"), "--threads", 1)[0]["accuracy"] >= 0.92


@pytest.mark.slow
def test_what_is_no_parking_bay_is_unknown(parking):
    path, _ = parking
    np.save("flat.npy", np.full((3, 224, 224, 3), np.reshape([0, 128, 255], (3, 1, 1, 1)), np.uint8))
    assert [each["classes"][0]["label"] for each in run_json("infer", path, "flat.npy")] == ["unknown"] * 3
    results = run_json("infer", path, needs.shared("data/coco/images"), "--threads", 1)
    assert np.mean([each["classes"][0]["label"] == "unknown" for each in results]) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["ai_edge_litert", "tflite_runtime"])
def test_a_bare_interpreter_gives_the_same_answers(parking, runtime):
    path, _ = parking
    files = sorted(needs.shared("data/parking/test").glob("*/*.jpg"))[::15]
    files.append(needs.shared("data/images/burger.jpg"))
    np.save("bays.npy", [np.asarray(Image.open(file).resize((224, 224))) for file in files])
    python = needs.python_with("tflite") if runtime == "tflite_runtime" else sys.executable
    lines = subprocess.check_output([python, "-c", BARE, runtime, path, "bays.npy"], text=True).splitlines()
    labels = zipfile.ZipFile(path).read("labels.txt").decode().split()
    for line, result in zip(lines, run_json("infer", path, "bays.npy"), strict=True):
        ours = {each["label"]: each["score"] for each in result["classes"]}
        assert dict(zip(labels, json.loads(line), strict=True)) == pytest.approx(ours, abs=0.03)
    assert labels[np.argmax(json.loads(lines[-1]))] == labels[-1] == "unknown"


@pytest.mark.parametrize(
    ("dtype", "quantization", "flags"),
    [("uint8", (1 / 255, 0), ()), ("int8", (1 / 128, 0), ()), ("float32", None, ("--normalize", "90,30"))],
)
def test_the_file_needs_no_settings_and_knows_new_pictures(dtype, quantization, flags):
    tints = {"10": (90, 0, 0), "background": (0, 90, 0), "Tür offen": (0, 0, 90)}
    for label, tint in tints.items():
        draw(label, tint=tint)
        draw(label, 3, tint, folder="new")
    (report,) = run_json(*teach(*flags, base=pixel_model(dtype, quantization)))
    assert (report["samples"], report["accuracy"], report["warnings"]) == (36, 1, [])
    assert run_json("inspect", "out.tflite")[0]["guesses"] == []
    for result in run_json("infer", "out.tflite", "new"):
        assert result["classes"][0]["label"] == Path(result["input"]).parent.name
        assert result["classes"][0]["score"] > 0.7


def test_a_picture_in_the_wrong_folder_and_an_unreadable_one_are_named():
    draw("red", tint=(90, 0, 0))
    draw("blue", tint=(0, 0, 90))
    shutil.move("set/red/0-05.png", "set/blue/stray.png")
    Path("set/red/cut.jpg").touch()
    result = run(*teach())
    assert (result.exit_code, result.stderr) == (1, "set/red/cut.jpg is empty\n")
    assert "set/blue/stray.png  red\n\ncross-validated accuracy 95.8%: 23 of 24" in result.stdout
    assert Path("out.tflite").exists()


def test_copies_do_not_hide_that_the_classes_are_alike():
    # Each copy lies in another fold, so without the check for near-duplicates all would be right.
    draw("a", 15, copies=4)
    draw("b", 15, copies=4)
    result = run(*teach("--json"))
    report = json.loads(result.stdout)
    assert (report["samples"], report["tested"], report["accuracy"] < 0.75) == (120, 30, True)
    assert "cannot be told apart" in result.stderr
    draw("a", 5, folder="new")
    assert all(each["classes"][0]["score"] < 0.75 for each in run_json("infer", "out.tflite", "new"))


def test_few_distinct_pictures_are_told():
    draw("red", 1, (90, 0, 0), copies=15)
    draw("green", 4, (0, 90, 0), copies=3)
    draw("blue", 5, (0, 0, 90))
    (report,) = run_json(*teach())
    assert (report["tested"], report["per_class"]["red"]["accuracy"]) == (9, None)
    causes = ("blue has 5", "only 4 of the 12 of green differ", "the 15 of red are all nearly the same")
    for cause, warning in zip(causes, report["warnings"], strict=True):
        assert warning.startswith(f"too few pictures: {cause}")


def test_with_nothing_to_test_there_is_no_accuracy():
    draw("red", 1, (90, 0, 0), copies=3)
    draw("blue", 1, (0, 0, 90), copies=3)
    assert "cross-validated" not in run(*teach()).stdout
    assert run_json("eval", "out.tflite", "set")[0]["accuracy"] == 1


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"a": 5}, "does not hold two or more classes"),
        ({"train": 3, "valid": 3, "test": 3}, "has splits with no class folders"),
        ({"a": 5, "b": 2}, "too few pictures: b has 2"),
        ({"a": 8, "b": 8}, "past the limit of 12 pictures"),
        ({"a": 3, "a ": 3}, "has the name of another class"),
        ({"a": 3, "???": 3}, "cannot hold the name '???'"),
    ],
)
def test_folders_that_cannot_be_taught_from_write_nothing(counts, message, monkeypatch):
    monkeypatch.setattr(examples, "MAX_PICTURES", 12)
    for label, count in counts.items():
        draw(label, count)
    result = run(*teach())
    assert (result.exit_code, Path("out.tflite").exists()) == (1, False)
    assert message in result.stderr


def test_a_wrong_base_or_output_is_refused():
    draw("a", 3)
    draw("b", 3)
    for name in ("gray_rank4", "tabular", "image_to_image"):
        base = needs.ROOT / f"tests/data/made/{name}.tflite"
        assert "is not an embedding model" in run(*teach(base=base)).stderr
    assert "that is the base model" in run(*teach("-o", "base.tflite")).stderr
    assert "end the name with .tflite" in run(*teach("-o", "edged.yaml")).stderr
    assert "there is no folder models" in run(*teach("-o", "models/door.tflite")).stderr


def draw_stripes(folder):
    """Pictures that are unlike any that `draw` makes."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for row in range(3):
        pixels = np.zeros((8, 8, 3), np.uint8)
        pixels[row] = 255
        Image.fromarray(pixels).save(f"{folder}/stripe-{row}.png")


def labels_of(folder):
    return [each["classes"][0]["label"] for each in run_json("infer", "out.tflite", folder)]


def test_teach_and_eval_say_how_often_the_answer_is_unknown():
    draw("red", 15, (90, 0, 0))
    draw("blue", 15, (0, 0, 90))
    draw_stripes("new/red")
    shutil.copy("set/red/0-00.png", "new/red")
    Image.open("new/red/stripe-0.png").rotate(90).save("set/blue/odd.png")
    assert "30 of 31 distinct pictures\nanswered unknown for 1 of them" in run(*teach()).stdout
    assert "1 of 4\nanswered unknown for 3 of them, or 75.0%" in run("eval", "out.tflite", "new").stdout
    assert run_json("eval", "out.tflite", "new")[0]["unknown"] == 3


def test_a_folder_named_unknown_adds_its_pictures_to_the_last_class():
    for label, tint in {"red": (90, 0, 0), "Unknown": (0, 90, 0), "violet": (60, 0, 90)}.items():
        draw(label, tint=tint)
        draw(label, 3, tint, folder="new")
    draw_stripes("new/Unknown")
    assert run_json(*teach())[0]["accuracy"] == 1
    assert zipfile.ZipFile("out.tflite").read("labels.txt") == b"red\nviolet\nunknown\n"
    assert labels_of("new/Unknown") == ["unknown"] * 6
    assert run_json("eval", "out.tflite", "new")[0]["accuracy"] == 1


def test_a_rare_kind_of_picture_stays_known_when_there_are_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(head, "MAX_EXEMPLARS", 8)
    draw("blue", 30, (0, 0, 90))
    draw("red", 30, (90, 0, 0))
    draw_stripes("set/red")
    run(*teach())
    assert "unknown" not in labels_of("set/red")

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.models import Graph

MADE = needs.ROOT / "tests/data/made"
GRAY = MADE / "gray_rank4.tflite"
KNOWN = json.loads((MADE / "expected.json").read_text())["gray_rank4.tflite"]
PIXELS, ANSWERS = np.array(KNOWN["pixels_uint8"], np.uint8), np.array(KNOWN["argmax"])
NAMES = ["Zero", "one", "Two Up", "three", "föur", "five", "six", "seven", "eight", "nine"]
LABELS = ("--labels", ",".join(NAMES))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def class_folders(names):
    """The same picture in each, so only the class that the model gives it is right."""
    for name in names:
        Path("set", name).mkdir(parents=True)
        Image.fromarray(PIXELS[0]).save(f"set/{name}/x.png")
    Path("set/.DS_Store").touch()
    return "set"


def right_classes(summary):
    return [label for label, figures in summary["per_class"].items() if figures["correct"]]


@pytest.mark.parametrize("model", ["gray_rank4.tflite", "gray_rank4_int8.tflite"])
def test_the_batch_size_does_not_change_the_score(model):
    # All the wrong ones are in the last, short batch: dropping or padding it would show.
    x, y = np.resize(PIXELS, (150, 28, 28)), np.resize(ANSWERS, 150)
    y[135:] = (y[135:] + 1) % 10
    np.savez("set.npz", x=x, y=y)
    single, batched = (run_json("eval", MADE / model, "set.npz", "--batch", size)[0] for size in (1, 64))
    assert single == batched
    assert (batched["samples"], batched["accuracy"]) == (150, 0.9)


def test_folders_of_splits_are_not_taken_for_classes():
    right, wrong = ANSWERS[0], (ANSWERS[0] + 1) % 10
    class_folders([f"train/{right}", f"train/{wrong}", f"valid/{right}", f"test/{wrong}"])
    for flags, expected in (((), ("val", 1)), (("--split", "Test"), ("test", 0))):
        (summary,) = run_json("eval", GRAY, "set", *flags)
        assert (summary["split"], summary["accuracy"]) == expected
    assert "flatter" in run("eval", GRAY, "set", "--split", "train").stdout


def test_the_figures_for_each_class():
    right, wrong = str(ANSWERS[0]), str((ANSWERS[0] + 1) % 10)
    np.savez("set.npz", x=PIXELS[[0, 0, 0, 0]], y=np.array([right, right, right, wrong], int))
    (summary,) = run_json("eval", GRAY, "set.npz")
    assert summary["confusion"] == {right: {right: 3}, wrong: {right: 1}}
    assert summary["per_class"] == {
        right: {"samples": 3, "correct": 3, "accuracy": 1, "precision": 0.75},
        wrong: {"samples": 1, "correct": 0, "accuracy": 0, "precision": None},
    }
    assert "accuracy 75.0%: 3 of 4" in run("eval", GRAY, "set.npz").stdout


@pytest.mark.parametrize(
    "y",
    [ANSWERS[:, None], ANSWERS.astype(float), np.eye(10)[ANSWERS], np.array(NAMES)[ANSWERS]],
    ids=range(4),
)
def test_y_may_be_numbers_one_hot_or_names(y):
    np.savez("set.npz", X_test=PIXELS, y_test=y, x_train=[0], y_train=[0])
    assert run_json("eval", GRAY, "set.npz", *LABELS)[0]["accuracy"] == 1


@pytest.mark.parametrize(
    "folders",
    [
        [name.upper().replace(" ", "_").replace("Ö", "O\u0308") for name in NAMES],
        [f"0{n}" for n in range(10)],
    ],
    ids=["name", "number"],
)
def test_folders_are_matched_to_labels_by_name_or_number(folders):
    (summary,) = run_json("eval", GRAY, class_folders(folders), *LABELS, "--batch", 4)
    assert (summary["samples"], right_classes(summary)) == (10, [NAMES[ANSWERS[0]]])


def test_without_labels_folders_are_taken_in_sorted_order_and_it_says_so():
    result = run("eval", GRAY, class_folders("jihgfedcba"), "--json")
    assert "sorted order: 0 = 'a', 1 = 'b'" in result.stderr
    assert right_classes(json.loads(result.stdout)) == ["abcdefghij"[ANSWERS[0]]]


@pytest.mark.parametrize(
    ("folders", "flags", "message"),
    [
        (["one", "sevn"], LABELS, "no label sevn; did you mean seven?"),
        (["cat", "dog"], (), "has 2 classes, and the model 10"),
        (["1", "10"], (), "0 to 9; rename 10"),
    ],
)
def test_folders_that_fit_no_class_are_refused(folders, flags, message):
    result = run("eval", GRAY, class_folders(folders), *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS}, "has no y"),
        ({"x": PIXELS, "y": [1, 2]}, "4 samples in x and 2 in y"),
        ({"x": PIXELS, "y": [1, 2, 3, 10]}, "0 to 9"),
        ({"x": PIXELS, "y": [1, 2, 3, 0.5]}, "0 to 9"),
        ({"x": PIXELS, "y": np.eye(4)}, "10 one-hot columns"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, message):
    np.savez("set.npz", **arrays)
    assert message in run("eval", GRAY, "set.npz").stderr


def test_an_unreadable_picture_is_left_out_of_the_score_and_fails_the_command():
    Path(class_folders([str(ANSWERS[0])]), str(ANSWERS[0]), "bad.jpg").touch()
    (summary,) = run_json("eval", GRAY, "set", status=1)
    assert (summary["samples"], summary["accuracy"], summary["failed"]) == (1, 1, 1)


def test_only_a_classifier_is_scored():
    assert "eval scores classifiers" in run("eval", MADE / "image_to_image.tflite", ".").stderr


@pytest.mark.parametrize(("scale", "best"), [(1, "{mean: 0, std: 255}"), (2, "{mean: 127.5, std: 127.5}")])
def test_where_the_range_is_a_guess_the_best_of_the_usual_ones_is_named(scale, best):
    """The model tells dark from light at 0.5 or at 0, which is mid-gray in only one range each."""
    graph = Graph()
    mean = graph.apply("MEAN", [graph.input((1, 8, 8, 3)), graph.constant([1, 2], "int32")], (1, 3))
    weights, bias = graph.constant([[-9] * 3, [9] * 3]), graph.constant([0, -27 * (2 - scale)])
    logits = graph.apply("FULLY_CONNECTED", [mean, weights, bias], (1, 2))
    model = graph.save(Path("m.tflite"), [graph.apply("SOFTMAX", [logits], (1, 2))])
    for name, levels in {"0": (20, 100, 125), "1": (130, 150, 240)}.items():
        Path("set", name).mkdir(parents=True)
        for level in levels:
            Image.new("RGB", (8, 8), (level,) * 3).save(f"set/{name}/{level}.png")
    assert run_json("eval", model, "set")[0]["ranges"][0] == {"keys": f"normalize: {best}", "score": 1}
    assert "ranges" not in run_json("eval", model, "set", "--normalize", "0,255")[0]

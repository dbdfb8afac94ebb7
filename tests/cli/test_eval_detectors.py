"""`edged eval` on data sets in YOLO format. The expected figures come from pycocotools."""

import shutil
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edged.core.errors import InputError
from edged.offline.average_precision import AveragePrecision, ScoredBox, TrueBox
from edged.offline.readers.yolo_dataset import find_dataset, label_file, read_labels, read_yolo_dataset
from tests.support import needs
from tests.support.commands import run, run_json


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def coco_scores(pictures):
    """mAP50, mAP50-95 and each class's AP50, for a list of each picture's true and scored boxes."""

    def entry(image, each):
        x0, y0, x1, y1 = each.box
        return {"image_id": image, "category_id": each.class_id, "bbox": [x0, y0, x1 - x0, y1 - y0]}

    true = [entry(image, each) for image, (truths, _) in enumerate(pictures) for each in truths]
    found = [
        entry(n, each) | {"score": each.score} for n, (_, boxes) in enumerate(pictures) for each in boxes
    ]
    classes = sorted({each["category_id"] for each in true})
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": number} for number in classes],
        "annotations": [each | {"id": n, "iscrowd": 0, "area": 1} for n, each in enumerate(true, 1)],
    }
    truth.createIndex()
    scores = COCOeval(truth, truth.loadRes(found), "bbox")
    scores.params.areaRng, scores.params.maxDets = scores.params.areaRng[:1], [100]
    scores.evaluate()
    scores.accumulate()
    precision = scores.eval["precision"][..., 0, 0]
    return precision[0].mean(), precision.mean(), dict(zip(classes, precision[0].mean(axis=0), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["data/models/yolov8n_full_integer_quant_416.tflite", needs.SSD])
def test_on_coco_it_is_within_a_hundredth_of_pycocotools(model):
    coco, model = needs.shared("data/coco"), needs.shared(model)
    numbers = {name: n for n, name in yaml.safe_load((coco / "data.yaml").read_text())["names"].items()}
    pictures = []
    for result in run_json("infer", model, coco / "images/val", "--threshold", 0.001, "--threads", 1):
        lines = (coco / "labels/val" / Path(result["input"]).with_suffix(".txt").name).read_text()
        rows = [map(float, line.split()) for line in lines.splitlines()]
        truths = [TrueBox(int(n), (x - w / 2, y - h / 2, x + w / 2, y + h / 2)) for n, x, y, w, h in rows]
        found = [each for each in result["detections"] if each["label"] in numbers]
        pictures.append((truths, [ScoredBox(numbers[d["label"]], d["score"], d["box"]) for d in found]))
    map50, map50_95, by_class = coco_scores(pictures)

    (summary,) = run_json("eval", model, coco / "data.yaml", "--threads", 1)
    assert (summary["samples"], len(summary["per_class"])) == (64, len(by_class))
    assert (summary["map50"], summary["map50_95"]) == pytest.approx((map50, map50_95), abs=0.01)
    assert summary["per_class"]["person"]["ap50"] == pytest.approx(by_class[0], abs=0.01)


def random_picture(random):
    """Crowded true boxes, each found up to twice with noise, and a few false ones."""
    corners = random.uniform(0, 0.3, (random.integers(6), 2))
    truths = [TrueBox(int(random.integers(3)), (x, y, x + 0.4, y + 0.4)) for x, y in corners.tolist()]
    near = [truth for truth in truths for _ in range(random.integers(3))]
    near += [TrueBox(int(random.integers(4)), (0.3, 0.3, 0.7, 0.7))]
    return truths, [ScoredBox(n, random.random(), tuple(box + random.normal(0, 0.03, 4))) for n, box in near]


@pytest.mark.parametrize("seed", range(3))
def test_random_boxes_score_as_in_pycocotools(seed):
    random, ours = np.random.default_rng(seed), AveragePrecision()
    pictures = [random_picture(random) for _ in range(40)]
    for picture in pictures:
        ours.add(*picture)
    summary = ours.summary(dict(enumerate("abcd")))
    map50, map50_95, by_class = coco_scores(pictures)
    assert (summary["map50"], summary["map50_95"]) == pytest.approx((map50, map50_95), abs=0.001)
    assert [each["ap50"] for each in summary["per_class"].values()] == pytest.approx(
        list(by_class.values()), abs=0.002
    )


def test_memory_does_not_grow_with_the_pictures():
    random, precision, sizes = np.random.default_rng(0), AveragePrecision(), []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(300):
            precision.add(*random_picture(random))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 10_000


@pytest.fixture(scope="module")
def found_by_ssd():
    """The label lines for what the SSD itself finds in one picture, with dog as 0 and cat as 1."""
    picture = needs.shared("data/images/cats_and_dogs.jpg")
    (result,) = run_json("infer", needs.shared(needs.SSD), picture)
    boxes = [(["dog", "cat"].index(each["label"]), *each["box"]) for each in result["detections"]]
    return "".join(f"{n} {(a + c) / 2} {(b + d) / 2} {c - a} {d - b}\n" for n, a, b, c, d in boxes)


@pytest.fixture
def pets(found_by_ssd):
    Path("set/valid/images").mkdir(parents=True)
    Path("set/valid/labels").mkdir()
    shutil.copyfile(needs.shared("data/images/cats_and_dogs.jpg"), "set/valid/images/a.b.jpg")
    Path("set/valid/labels/a.b.txt").write_text(found_by_ssd)
    Path("set/data.yaml").write_text("val: ../valid/images\nnc: 3\nnames: ['Dog', 'Cat', 'okapi']\n")
    return "eval", needs.shared(needs.SSD), "set"


def test_classes_are_matched_by_name_and_those_that_the_model_lacks_are_named(pets):
    with Path("set/valid/labels/a.b.txt").open("a") as labels:
        labels.write("2 0.5 0.5 0.1 0.1\n")
    (summary,) = run_json(*pets)
    assert (summary["map50"], summary["map50_95"], summary["unscored"]) == (1, 1, ["okapi"])
    assert list(summary["per_class"]) == ["Cat"]
    assert "no such label: okapi\nmAP50 1.000, mAP50-95 1.000: 1 pictures" in run(*pets).stdout


def test_a_roboflow_export_is_not_taken_for_one_that_was_unpacked_above_it(pets):
    Path("valid/images").mkdir(parents=True)
    assert read_yolo_dataset(Path("set/data.yaml"), None).sources == (Path("set/valid/images"),)


def test_a_missing_or_malformed_label_file_is_named_and_the_rest_is_scored(pets):
    for name in ("missing", "wrong"):
        Image.new("RGB", (32, 32)).save(f"set/valid/images/{name}.png")
    Path("set/valid/labels/wrong.txt").write_text("0 0.5 0.5 0.1 0.1\n\n1 320 240 50 50\n")
    result = run(*pets)
    assert (result.exit_code, "1 pictures; 2 unreadable left out" in result.stdout) == (1, True)
    assert "missing.png has no label file set/valid/labels/missing.txt" in result.stderr
    assert "set/valid/labels/wrong.txt, line 3: 320 is outside 0 to 1" in result.stderr
    assert run_json(*pets, "--missing-is-empty", status=1)[0]["samples"] == 2


@pytest.mark.parametrize(
    ("names", "message"), [("[nut, bolt]", "add --labels set/data.yaml"), ("[0, 1]", "has 2 classes and")]
)
def test_classes_that_cannot_be_matched_are_refused(pets, names, message):
    Path("set/data.yaml").write_text(f"val: valid\nnames: {names}")
    assert message in run(*pets).stderr


NAMES = "dog\r\ncat\r\n"
# The picture, its label file, and the other files.
EXPORTS = {
    "CVAT, Ultralytics YOLO": (
        "images/train/a.jpg",
        "labels/train/a.txt",
        {
            "data.yaml": "names:\n  0: dog\n  1: cat\npath: .\ntrain: train.txt",
            "train.txt": "data/images/train/a.jpg",
        },
    ),
    "CVAT, with its subset Validation": (
        "images/Validation/a.jpg",
        "labels/Validation/a.txt",
        {"data.yaml": "Validation: v.txt\nnames: [dog, cat]", "v.txt": "data/images/Validation/a.jpg"},
    ),
    "CVAT, YOLO 1.1, as darknet": (
        "obj_train_data/a.jpg",
        "obj_train_data/a.txt",
        {
            "obj.data": "classes = 2\r\ntrain = data/train.txt\r\nnames = data/obj.names # two\n",
            "obj.names": NAMES,
            "train.txt": "data/obj_train_data/a.jpg\n",
        },
    ),
    "darknet, with the paths of another machine": (
        "obj/a.jpg",
        "obj/a.txt",
        {"obj.data": "valid = test.txt", "obj.names": NAMES, "test.txt": "/content/darknet/data/obj/a.jpg"},
    ),
    "Label Studio": ("images/1f-a.jpg", "labels/1f-a.txt", {"classes.txt": NAMES, "notes.json": "{}"}),
    "labelImg": ("a.jpg", "a.txt", {"classes.txt": NAMES}),
    "labelImg, with a folder to save in": ("images/a.jpg", "labels/a.txt", {"labels/classes.txt": NAMES}),
    "makesense.ai": ("images/a.jpg", "labels/a.txt", {"labels.txt": NAMES}),
    "makesense.ai, in one folder": ("a.jpg", "a.txt", {"labels.txt": NAMES}),
    "split by a script": (
        "images/val/a.jpg",
        "labels/val/a.txt",
        {"classes.txt": NAMES, "images/train/b.jpg": ""},
    ),
    "split the other way": (
        "val/images/a.jpg",
        "val/labels/a.txt",
        {"classes.txt": NAMES, "train/b.jpg": ""},
    ),
    "Roboflow, darknet": ("valid/a.jpg", "valid/a.txt", {"train/_darknet.labels": NAMES}),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_the_exports_of_labelling_tools_are_scored_as_they_are(tool, found_by_ssd):
    picture, labels, others = EXPORTS[tool]
    for name, text in (others | {picture: "", labels: found_by_ssd}).items():
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).write_text(text)
    shutil.copyfile(needs.shared("data/images/cats_and_dogs.jpg"), Path("set", picture))
    (summary,) = run_json("eval", needs.shared(needs.SSD), "set")
    assert (summary["samples"], summary["map50"], list(summary["per_class"])) == (1, 1, ["cat"])


@pytest.mark.parametrize("split", ["", "val"])
def test_a_copy_of_a_picture_among_the_label_files_does_not_count_again(split, found_by_ssd):
    for folder in ("images", "labels"):
        Path("set", split, folder).mkdir(parents=True)
        shutil.copyfile(needs.shared("data/images/cats_and_dogs.jpg"), Path("set", split, folder, "a.jpg"))
    Path("set", split, "labels/a.txt").write_text(found_by_ssd)
    Path("set/classes.txt").write_text(NAMES)
    (summary,) = run_json("eval", needs.shared(needs.SSD), "set")
    assert (summary["samples"], summary["map50"]) == (1, 1)


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*"=#. \n\0/~", "names", "train", "valid", "obj.data", "x" * 300])).map("".join)
)
def test_any_darknet_file_is_read_or_refused(text):
    for name in ("obj.names", "obj.data"):
        Path(name).write_text(text)
        with suppress(InputError):
            read_yolo_dataset(Path(name), None)


@pytest.mark.parametrize(("text", "line"), [("dog\n \ncat\n", 2), ("# pets\ndog\ncat\n", 1), ("", 1)])
def test_a_line_that_may_or_may_not_count_as_a_class_is_refused(text, line):
    Path("classes.txt").write_text(text)
    with pytest.raises(InputError, match=f"classes.txt, line {line} names no class"):
        read_yolo_dataset(Path("classes.txt"), None)


def test_class_folders_with_a_list_of_their_names_and_a_note_are_not_for_a_detector():
    Path("cat").mkdir()
    for name in ("cat/a.jpg", "classes.txt", "labels.txt", "README.txt"):
        Path(name).touch()
    assert find_dataset(Path()) is None


def dataset(text, split="val"):
    Path("set/images/val").mkdir(parents=True, exist_ok=True)
    Path("set/images/val/a.jpg").touch()
    Path("set/val.txt").write_text("./images/val/a.jpg\r\n\r\n")
    Path("set/data.yaml").write_text(text)
    return read_yolo_dataset(Path("set/data.yaml"), split)


@pytest.mark.parametrize(
    "text",
    [
        "path: .\nval: images/val\nnames:\n  1: 'on'\n  0: no",
        "path: /content/datasets/pets\nval: images\\val\ntest:\nnames: [no, on]",
        "path: images\nVal: [val]\nnc: 2\nNames:\n\t- no\n\t- on",
        "val: /content/pets-1/images/val/\nnames: [no, on]",
        "val: C:\\Users\\me\\pets\\images\\val\nnames: [no, on]",
        "val: ../images/val\nnames: [no, on]",
        "val: val.txt\nnames: [no, on]\ndownload: |\n  print(f'{dir}')",
    ],
)
def test_data_yaml_as_tools_write_it(text):
    read = dataset(text)
    assert read.names == ("no", "on")
    assert [label_file(each) for each in read.pictures(pytest.fail)] == [Path("set/labels/val/a.txt")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: images\nnames: [a]", "has no `val`; give --split train"),
        ("val: images", "has no `names`"),
        ("val: images\nnames: a b", "line 2: `names` must be a list"),
        ("val: images\nnc: 3\nnames: [a]", "line 2: `nc` differs"),
        ("names: [a]\nval: images/test", "line 2: there is no set/images/test; .* another --split"),
        ("val: images\nnames: [a", "line 2: not valid YAML"),
        ("val: images\nnames: [a]\nkpt_shape: many", "line 3: `kpt_shape`"),
    ],
)
def test_a_mistake_in_data_yaml_is_named(text, message):
    with pytest.raises(InputError, match=message):
        dataset(text)


def labels(text, keypoint_values=0):
    Path("a.txt").write_text(text)
    return read_labels(Path("a.txt"), 2, keypoint_values)


@pytest.mark.parametrize(
    ("text", "keypoint_values"),
    [
        ("1 0.5 0.25 0.5 0.5\n1 0.5 0.25 0.5 0.5", 0),
        ("\ufeff# a cat\r\n1.0\t.5  2.5e-1 0.5 0.5 \r\n\r\n", 0),
        ("1 0,5 0,25 0,5 0,5", 0),
        ("1 0.5 0.25 0.5 0.5 17", 0),
        ("1,0.5,0.25,0.5,0.5", 0),
        ("1, 0.5, 0.25, 0.5, 0.5", 0),
        ("1 0.25 0 0.75 0.1 0.5 0.5", 0),
        ("1 0.5 0.25 0.5 0.5 0.4 0.1 2 0 0 0", 6),
    ],
)
def test_label_files_as_tools_write_them(text, keypoint_values):
    assert labels(text, keypoint_values) == [(1, (0.25, 0, 0.75, 0.5))]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cat 0.5 0.5 0.1 0.1", "cat is not a number"),
        ("0 nan 0.5 0.1 0.1", "nan is not a number"),
        ("2 0.5 0.5 0.1 0.1", "there is no class 2"),
        ("0 0.5 0.5 0.1", "it has 4 numbers"),
        ("0 0.5 0.5 0.1 0.1 0.93", "it has 6 numbers"),
        ("0 0.5 0.5 0 0.1", "the box has no width"),
    ],
)
def test_a_mistake_in_a_label_file_is_named_with_its_line(line, message):
    with pytest.raises(InputError, match=f"a.txt, line 2: {message}"):
        labels(f"0 0.5 0.5 0.1 0.1\n{line}")


WORDS = [*"01.,;#e-[]{}: \n\n\t\\~", "0.5 ", "9" * 400, "val: ", "images", "names: ", "nc: ", "kpt_shape: "]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(WORDS), max_size=20).map("".join))
def test_any_text_is_read_or_refused(text):
    for read in (labels, dataset, lambda text: dataset(f"val: images\nnames: [a]\n{text}")):
        with suppress(InputError):
            read(text)


def test_a_download_script_in_data_yaml_may_use_shell_variables():
    Path("images").mkdir()
    Path("data.yaml").write_text("val: images\nnames: [cat]\ndownload: |\n  unzip ${archive}.zip\n")
    assert read_yolo_dataset(Path("data.yaml"), "val").names == ("cat",)

import shutil

import cv2
import numpy as np
import pytest

from edged.core.prediction import Detection, Prediction
from edged.offline.optimizing import optimizer
from edged.offline.optimizing.agreement import agreement
from edged.optimize.graph import read_graph, write_graph
from edged.optimize.passes import Pass
from edged.optimize.passes.resize import resize
from edged.tflite.depthwise import mended
from edged.tflite.model_file import read_model
from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.known_answers import CASES, MORE_CASES, arguments_for, check_findings

TINY = "data/models/mobilenet_v1_0.25_128_quant.tflite"
FLOAT = "data/models/mobilenet_v1_0.25_224_1_default_1.tflite"
YOLO_CASES = [
    case for case in CASES + MORE_CASES if case["model"].startswith("yolo") and "detections" in case
]


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out.tflite"


@pytest.fixture
def any_speed(monkeypatch):
    """Which form is faster depends on the processor. The benchmark shows that."""
    monkeypatch.setattr(optimizer.Step, "is_faster", True)
    monkeypatch.setattr("edged.offline.optimizing.bench._ROUNDS", range(1, 1))


def only_pass(monkeypatch, change):
    monkeypatch.setattr(optimizer, "PASSES", [Pass("trial", change)])
    monkeypatch.setattr(optimizer, "PASSES_AFTER_QUANTIZING", [])


def refusal(out, *arguments, status=1):
    result = run("optimize", *arguments, "-o", out)
    assert (result.exit_code, out.exists()) == (status, False)
    return result.stderr


@pytest.mark.parametrize(
    ("model", "flags", "reason"),
    [
        ("models/mobilenet_v1_0.25_128_quant_edgetpu", (), "compiled for the Edge TPU"),
        ("models/efficientdet_lite0_320", (), "does not know: Flex"),
        ("models/model_invoking_error", (), "does not know: fake-op-double"),
        ("models/keras_lstm_mnist_ptq", (), "keeps state"),
        ("models/split_concat", (), "not one picture"),
        ("made/gray_rank4_int8", (), "pair pixels: no faster"),
        ("models/pretrainedResnet_quant", (), "nothing that edged can speed up"),
        ("made/gray_rank4", (), "quantize: it needs --pictures"),
        ("made/gray_rank4", ("--size", "64x64"), "only YOLO"),
        ("made/gray_rank4", ("--pictures", "."), "gave no picture"),
    ],
)
def test_what_cannot_be_improved_is_declined_with_the_reason(out, model, flags, reason):
    assert reason in refusal(out, needs.shared(f"data/{model}.tflite"), *flags)


def test_mistakes_are_named_before_any_work(out, tmp_path):
    model = shutil.copy(needs.shared(TINY), "m.tflite")
    for size in ("400x256", "416x", "wide", "0x0", "4096x4096"):
        assert "multiples of 32" in refusal(out, model, "--size", size, status=2)
    assert "cannot write" in refusal(tmp_path / "nowhere/out.tflite", model)
    (video := tmp_path / "door.mp4").write_text("footage")
    assert "ends in .tflite" in run("optimize", model, "-o", video).stderr
    assert video.read_text() == "footage"
    assert "the original is kept" in run("optimize", model, "-o", tmp_path / model).stderr


def test_copies_of_one_picture_prove_nothing(out, tmp_path):
    for number in range(20):
        cv2.imwrite(f"{number}.png", np.full((64, 64, 3), 100 + number % 2, np.uint8))
    assert "1 of the pictures differ" in refusal(out, needs.shared(FLOAT), "--pictures", tmp_path)


def test_patterns_in_which_a_model_finds_nothing_prove_nothing(out):
    segmenter = needs.shared("data/models/deeplabv3_mnv2_dm05_pascal_quant.tflite")
    assert "finds too little in made-up patterns" in refusal(out, segmenter)


def test_a_pass_that_changes_the_answers_is_left_out(out, any_speed, monkeypatch):
    def shuffle_classes(graph):
        last = next(op for op in reversed(graph.ops) if op.name == "CONV_2D")
        last.inputs[1], last.version = last.inputs[1].holding(last.inputs[1].data[::-1]), 2

    only_pass(monkeypatch, shuffle_classes)
    assert "trial: the answers agree less than" in refusal(out, needs.shared(TINY))


def test_a_pass_that_makes_it_slower_is_left_out(out, monkeypatch):
    def widen_weights(graph):
        for op in graph.ops:
            if op.name == "CONV_2D" and (weights := op.inputs[1]).shape[1] == 1:
                margins, zero = [(0, 0), (1, 1), (1, 1), (0, 0)], weights.quantization.zero_point
                op.inputs[1], op.version = (
                    weights.holding(np.pad(weights.data, margins, constant_values=zero)),
                    2,
                )

    only_pass(monkeypatch, widen_weights)
    assert "trial: no faster on this machine" in refusal(out, needs.shared(TINY))


@pytest.mark.slow
def test_a_uint8_detector_becomes_int8_and_gives_its_known_answers(out, any_speed):
    (summary,) = run_json("optimize", needs.shared(needs.SSD), "-o", out)
    assert ("uint8 to int8", True) in [(step["name"], step["kept"]) for step in summary["steps"]]
    assert summary["before_ms"] > 0 < summary["after_ms"] and 0.85 <= summary["agreement"] <= 1
    assert read_model(out).files == read_model(needs.shared(needs.SSD)).files
    case = next(case for case in CASES if needs.SSD.endswith(case["model"]))
    check_findings(case, *run_json("infer", out, *arguments_for(case)[2:]))


@pytest.mark.slow
def test_a_float_model_is_quantized_and_takes_its_labels_along(out, any_speed, tmp_path):
    (tmp_path / "own").mkdir()
    model = shutil.copy(needs.shared("data/made/gray_rank4.tflite"), tmp_path / "own")
    (tmp_path / "own/labels.txt").write_text("\n".join("abcdefghij"))
    result = run("optimize", model, "-o", out, "--pictures", needs.shared("data/coco/images"))
    assert "32 of your pictures, which gave no ranges" in result.stdout
    assert (read_model(out).inputs[0].dtype, read_model(out).inputs[0].dynamic_axes) == ("int8", (0,))
    pictures = sorted(needs.shared("data/images").glob("*.jpg"))
    before, after = (run_json("infer", each, *pictures, "--batch", 2) for each in (model, out))
    for old, new in zip(before, after, strict=True):
        scores = {each["label"]: each["score"] for each in new["classes"]}
        assert scores[old["classes"][0]["label"]] == pytest.approx(old["classes"][0]["score"], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("case", YOLO_CASES, ids=lambda case: f"{case['model']}-{case['input']}")
def test_a_resized_yolo_gives_its_known_answers_with_no_settings(out, case):
    """The size is the smallest in which the picture is as large as it was, so no square."""
    _, model, picture, *flags = arguments_for(case)
    info, (height, width, _) = read_model(model), cv2.imread(str(picture)).shape
    scale = max(info.inputs[0].shape) / max(width, height)
    size = [-round(side * scale) // 32 * -32 for side in (width, height)]
    size[0] += 64 * (size[0] == size[1])
    resize(graph := read_graph(bytes(mended(model.read_bytes(), info)), info.files), tuple(size))
    out.write_bytes(write_graph(graph))
    check_findings(case, *run_json("infer", out, picture, *flags))


@pytest.mark.slow
def test_a_size_that_no_picture_has_tried_claims_no_agreement(out, any_speed, monkeypatch):
    only_pass(monkeypatch, lambda graph: None)
    model = needs.shared("data/models/yolov8n_pose_int8.tflite")
    (summary,) = run_json("optimize", model, "-o", out, "--size", "224x128")
    assert (summary["agreement"], read_model(out).inputs[0].shape) == (None, (1, 128, 224, 3))


def test_agreement_weighs_boxes_by_score_and_ignores_empty_pictures():
    def seen(*found):
        return Prediction("detect", tuple(Detection("", *each) for each in found))

    here, there = (0.1, 0.1, 0.3, 0.3), (0.6, 0.6, 0.9, 0.9)
    ours = [seen((0, 0.9, here), (0, 0.3, there)), *[seen()] * 9]
    assert agreement(ours, [seen((0, 0.8, here)), *ours[1:]]) == pytest.approx(2 * 0.8 / (1.2 + 0.8))
    assert agreement(ours, [seen((1, 0.9, here)), *ours[1:]]) == 0

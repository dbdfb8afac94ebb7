"""Real models through the real commands, against their publishers' and TensorFlow's own answers."""

import json

import numpy as np
import pytest

from edged.core.geometry import centre, iou
from tests.support import needs
from tests.support.commands import run, run_json

MADE = needs.ROOT / "tests/data/made"
TENSORFLOW = json.loads((MADE / "expected.json").read_text())
_KNOWN = needs.SHARED / "data/expected.json"
CASES = json.loads(_KNOWN.read_text()) if _KNOWN.exists() else [{"model": "none"}]
OTHER_MODELS = sorted(
    {path.name for path in needs.SHARED.glob("data/models/*.tflite")} - {case["model"] for case in CASES}
)
REFUSALS = {
    "efficientdet_lite0_320.tflite": ("flex", "FlexConv2D"),
    "mobilenet_v1_0.25_128_quant_edgetpu.tflite": ("edgetpu", "Edge TPU"),
    "model_invoking_error.tflite": ("fake-op-double", "fake-op-double"),
    "person_detect.tflite": (None, "quantiz"),
}


def is_of(found, expected):
    return all(found[key] == expected[key] for key in ("label", "class") if key in expected)


def check_case(case, *flags):
    data = needs.shared("data")
    labels = ["--labels", data / "labels" / case["labels"]] if "labels" in case else []
    model, picture = data / "models" / case["model"], data / "images" / case["input"]
    (result,) = run_json("infer", model, picture, "--threshold", 0.4, *labels, *flags)
    assert (result["task"], result["input"]) == (case["task"], str(picture))
    assert case.keys() & {"detections", "centre_within", "top", "shares", "keypoints"}
    for expected in case.get("detections", []):
        overlaps = [iou(d["box"], expected["box"]) for d in result["detections"] if is_of(d, expected)]
        assert max(overlaps, default=0) >= 0.7, (expected, result)
    if expected := case.get("centre_within"):
        best, (x0, y0, x1, y1) = result["detections"][0], expected["box"]
        x, y = centre(best["box"])
        assert is_of(best, expected) and x0 <= x <= x1 and y0 <= y <= y1
    if expected := case.get("top"):
        assert is_of(result["classes"][0], expected)
        assert result["classes"][0]["score"] >= expected["min_score"]
    for number, share in case.get("shares", {}).items():
        shares = {str(segment["class"]): segment["share"] for segment in result["segments"]}
        assert shares[number] == pytest.approx(share, abs=0.04)
    if expected := case.get("keypoints"):
        found = np.array(list(result["poses"][0]["keypoints"].values()))[:, :2]
        assert np.linalg.norm(found - expected, axis=1).max() <= 0.06


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
def test_the_known_answer_holds_with_no_setting_but_labels(case):
    check_case(case)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if "mobilenet" in case["model"] and "quant" in case["model"]],
    ids=lambda case: case["model"],
)
def test_the_known_answer_holds_on_tflite_runtime(case):
    check_case(case, "--python", needs.python_with("tflite"))


@pytest.mark.parametrize("name", OTHER_MODELS)
def test_any_other_model_is_described_and_runs_or_is_refused_by_cause(name, tmp_path):
    model, (need, cause) = needs.shared(f"data/models/{name}"), REFUSALS.get(name, (None, None))
    (described,) = run_json("inspect", model)
    assert described["needs"] == ([need] if need else [])
    np.savez(
        tmp_path / "zeros.npz", **{each["name"]: np.zeros(each["shape"]) for each in described["inputs"]}
    )
    sample = needs.shared("data/images/cat.bmp") if described["picture"] else tmp_path / "zeros.npz"
    result = run("infer", model, sample, "--json")
    if cause and result.exit_code:
        assert cause in result.stderr
    else:
        assert json.loads(result.stdout)["task"] == described["task"]


def test_inspect_describes_every_model():
    for model in needs.shared("data/models").glob("*.tflite"):
        (described,), text = run_json("inspect", model), run("inspect", model).stdout
        assert described["inputs"] and described["outputs"] and described["reasons"]
        assert all(tensor["name"] in text for tensor in described["inputs"] + described["outputs"])


def raw_outputs(model, sample_file, *flags):
    results = run_json("infer", MADE / model, sample_file, "--decoder", "raw", *flags)
    assert [result["sample"] for result in results] == list(range(len(results)))
    return {name: np.array([result["tensors"][name] for result in results]) for name in results[0]["tensors"]}


@pytest.mark.parametrize("model", ["tabular.tflite", "flex_tabular.tflite"])
def test_tabular_models_give_tensorflows_outputs(model, tmp_path):
    flags = ["--python", needs.python_with("flex")] if "flex" in model else []
    (tmp_path / "x.json").write_text(json.dumps(TENSORFLOW[model]["inputs"]))
    outputs = raw_outputs(model, tmp_path / "x.json", *flags)
    np.testing.assert_allclose(outputs["y"], TENSORFLOW[model]["outputs"]["y"], atol=1e-4)


@pytest.mark.parametrize(("model", "within"), [("gray_rank4.tflite", 1e-4), ("gray_rank4_int8.tflite", 0.01)])
@pytest.mark.parametrize("form", ["pixels", "real"])
def test_gray_models_give_tensorflows_outputs(model, within, form, tmp_path):
    known = TENSORFLOW["gray_rank4.tflite"]
    pixels = np.array(known["pixels_uint8"], np.uint8)
    np.save(tmp_path / "x.npy", pixels if form == "pixels" else pixels[..., None] / 255)
    outputs = raw_outputs(model, tmp_path / "x.npy", "--batch", 3)
    np.testing.assert_allclose(outputs["probabilities"], known["outputs"]["probabilities"], atol=within)


def test_the_image_model_gives_tensorflows_outputs(tmp_path):
    known, (row, column) = TENSORFLOW["image_to_image.tflite"], np.indices((256, 256))
    np.save(tmp_path / "x.npy", np.dstack([row, column, (row + 2 * column) % 256]) / 255)
    ((image,),) = raw_outputs("image_to_image.tflite", tmp_path / "x.npy").values()
    for pixel in known["pixels"]:
        np.testing.assert_allclose(image[pixel["row"], pixel["col"]], pixel["out"], atol=1e-4)
    np.testing.assert_allclose(image.mean(axis=(0, 1)), known["output_channel_means"], atol=1e-4)

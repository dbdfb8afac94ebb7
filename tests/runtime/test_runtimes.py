import importlib.util
import json
import sysconfig
import venv

import numpy as np
import pytest

from edged.core.errors import ModelError, ModelUnavailable
from tests.runtime import tiny
from tests.support import needs

EXPECTED = json.loads((tiny.MADE / "expected.json").read_text())


def assert_matches_tensorflow(runner, name):
    case = EXPECTED[name]
    outputs = runner.submit({key: np.float32(value) for key, value in case["inputs"].items()}).result()
    for key, value in case["outputs"].items():
        np.testing.assert_allclose(outputs.tensors[key], value, atol=1e-4)


def zeros(runner):
    return {tensor.name: np.zeros(tensor.shape, tensor.dtype) for tensor in runner.info.inputs}


def test_batch_gives_what_tensorflow_gave(load, runtime):
    runner = load(tiny.MADE / "tabular.tflite", **runtime)
    assert_matches_tensorflow(runner, "tabular.tflite")
    assert runner.submit(zeros(runner)).result().tensors["y"].shape == (1, 2)
    assert runner.health()["runtime"].startswith("tflite-runtime 2." if runtime else "ai-edge-litert ")


def test_tensors_larger_than_the_socket_cross_whole_and_in_any_memory_order(load, runtime):
    picture = np.random.default_rng(0).random((3, 256, 256, 1), np.float32).T
    outputs = load(tiny.MADE / "image_to_image.tflite", **runtime).submit({"image": picture}).result()
    np.testing.assert_allclose(outputs.tensors["y"], 1 - picture, atol=1e-6)


def test_odd_types_and_scalars_pass_through(load, runtime, tmp_path):
    values = {
        "BOOL": np.array([True, False, True]),
        "INT16": np.int16([-300]),
        "INT64": np.array(2**40),
        "FLOAT64": np.array([[0.1]]),
        "STRING": np.array([b"cat", b"a dog"]),
    }
    tensors = [tiny.tensor(kind, value.shape, kind) for kind, value in values.items()]
    tensors += [tiny.tensor("x", [1]), tiny.tensor("y", [1])]
    made = tiny.model(tensors, [("NEG", [5], [6])], [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 6])
    runner = load(tiny.save(made, tmp_path / "m.tflite"), **runtime)
    outputs = runner.submit(values | {"x": np.float32([1])}).result().tensors
    for kind, value in values.items():
        np.testing.assert_array_equal(outputs[kind], value, strict=True)


def test_output_may_be_empty(load, runtime, tmp_path):
    tensors = [tiny.tensor("x", [3], "BOOL"), tiny.tensor("y", [-1, 1], "INT64")]
    runner = load(tiny.save(tiny.model(tensors, [("WHERE", [0], [1])], [0], [1]), tmp_path / "m"), **runtime)
    assert runner.submit({"x": np.zeros(3, bool)}).result().tensors["y"].shape == (0, 1)
    assert runner.submit({"x": np.array([False, True, True])}).result().tensors["y"].tolist() == [[1], [2]]


def test_model_that_cannot_run_at_its_stored_size_loads(load, runtime, tmp_path):
    tensors = [tiny.tensor("x", [1, -1, -1, 1]), tiny.tensor("y", [1, -1, -1, 4])]
    halve = ("SPACE_TO_DEPTH", [0], [1], tiny.table("SpaceToDepthOptions", blockSize=2))
    runner = load(tiny.save(tiny.model(tensors, [halve], [0], [1]), tmp_path / "m"), **runtime)
    odd, even = (runner.submit({"x": np.ones((1, side, 6, 1), "f")}, caller=True) for side in (5, 4))
    assert "failed on this input" in str(odd.exception())
    assert even.result().tensors["y"].shape == (1, 2, 3, 4)
    assert (runner.problem, runner.health()["loads"], runner.health()["errors"]) == (None, 1, 1)


def test_model_that_refuses_zeros_loads_and_a_failing_frame_is_a_problem_until_one_works(load, tmp_path):
    tensors = [tiny.tensor(name, [1], "INT32") for name in "xy"]
    runner = load(tiny.save(tiny.model(tensors, [("FLOOR_DIV", [0, 0], [1])], [0], [1]), tmp_path / "m"))
    assert runner.submit({"x": np.int32([0])}).exception()
    assert "Division by 0" in runner.problem
    assert runner.submit({"x": np.int32([7])}).result().tensors["y"] == [1]
    assert runner.problem is None


def test_inputs_past_the_limit_are_refused(load):
    inputs = {"x": np.broadcast_to(np.float32(0), (10**9, 3))}
    assert "limit of 256 MiB" in str(load(tiny.MADE / "tabular.tflite").submit(inputs).exception())


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (tiny.one_op("NEG", (10**5, 10**5)), "limit of 256 MiB"),
        (tiny.one_op("NEG", kind="BFLOAT16"), "is of bfloat16"),
        (tiny.one_op("Sharpen"), "needs the custom op Sharpen, .*delegate: {library"),
        (tiny.one_op("ADD"), "cannot be run by"),
    ],
)
def test_model_that_can_never_run_is_refused_and_keeps_no_worker(load, processes, tmp_path, made, expected):
    with pytest.raises(ModelError, match=expected) as caught:
        load(tiny.save(made, tmp_path / "m.tflite"))
    assert not isinstance(caught.value, ModelUnavailable)
    assert not processes()


def test_op_newer_than_the_runtime_is_named(load, runtime, tmp_path):
    made = tiny.one_op("NEG")
    made.operatorCodes[0].version = 99
    with pytest.raises(ModelError, match="needs version 99 of the op NEG"):
        load(tiny.save(made, tmp_path / "m.tflite"), **runtime)


def test_lstm_forgets_the_last_request(load, runtime):
    runner = load(needs.shared("data/models/keras_lstm_mnist_ptq.tflite"), **runtime)
    noise = np.random.default_rng(0).integers(0, 255, (6, 1, 28, 28), np.uint8)
    first, second = (
        {n: runner.submit({"x": noise[n]}).result().tensors["output_0"].tolist() for n in order}
        for order in (range(6), reversed(range(6)))
    )
    assert first == second


@pytest.mark.slow
def test_every_shared_model_runs_or_is_refused_by_cause(load):
    refused = {
        "efficientdet_lite0_320": "Flex ops",
        "mobilenet_v1_0.25_128_quant_edgetpu": "Edge TPU",
        "model_invoking_error": "custom op fake-op-double",
        "person_detect": "quantization parameters",
    }
    for path in sorted(needs.shared("data/models").glob("*.tflite")):
        runner = load(path, wait=False)
        try:
            runner.wait_ready()
        except ModelError as error:
            assert refused[path.stem] in str(error)
        else:
            assert list(runner.submit(zeros(runner)).result().tensors) == [
                t.name for t in runner.info.outputs
            ]
        runner.close()


def test_flex_model_is_refused_with_its_ops_and_the_install_command(load, runtime):
    if not runtime and importlib.util.find_spec("tensorflow"):
        pytest.skip("needs an environment without TensorFlow")
    with pytest.raises(ModelError, match=r'Flex ops FlexErf.*pip install "\.\[flex\]".*install --flex'):
        load(tiny.MADE / "flex_tabular.tflite", **runtime)


@pytest.mark.slow
def test_flex_model_runs_in_tensorflow_with_inputs_bound_by_name(load):
    runner = load(tiny.MADE / "flex_tabular.tflite", python=str(needs.python_with("flex")))
    assert_matches_tensorflow(runner, "flex_tabular.tflite")
    assert runner.delegate == "flex"
    assert runner.health()["runtime"].startswith("tensorflow 2.18")


@pytest.mark.slow
def test_flex_detector_with_dynamic_outputs_runs(load):
    path = needs.shared("data/models/efficientdet_lite0_320.tflite")
    runner = load(path, python=str(needs.python_with("flex")))
    outputs = runner.submit(zeros(runner)).result().tensors
    assert outputs["detection_boxes"].shape == (*outputs["detection_scores"].shape, 4)


def test_delegate_library_provides_a_custom_op(load, runtime, tpu, tmp_path):
    tpu.set("fill 5")
    path = tiny.save(tiny.one_op("fake-op-double", kind="UINT8"), tmp_path / "m.tflite")
    runner = load(path, delegate={"library": str(tpu.library)}, **runtime)
    assert runner.submit(zeros(runner)).result().tensors["y"].tolist() == [[5] * 4]
    assert (runner.delegate, runner.problem) == ("libedgetpu.so.1", None)


def test_delegate_that_takes_no_op_is_reported_as_cpu(load, runtime, tpu):
    runner = load(tiny.MADE / "tabular.tflite", delegate={"library": str(tpu.library)}, **runtime)
    assert_matches_tensorflow(runner, "tabular.tflite")
    assert runner.delegate == "cpu"
    assert "takes no part" in runner.problem


def test_a_runtime_without_its_private_list_of_ops_still_runs_the_model(load, tpu, tmp_path):
    patch = "from ai_edge_litert.interpreter import Interpreter\ndel Interpreter._get_ops_details\n"
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "renamed.py").write_text(patch)
    (packages / "a.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport renamed\n")
    keys = {"delegate": {"library": str(tpu.library)}, "python": str(tmp_path / "venv/bin/python")}
    runner = load(tiny.MADE / "tabular.tflite", **keys)
    assert_matches_tensorflow(runner, "tabular.tflite")
    assert "does not tell" in runner.problem


@pytest.mark.parametrize(("library", "expected"), [("libabsent.so", "No such file"), ("libm.so.6", "symbol")])
def test_library_that_is_no_delegate_is_named(load, library, expected):
    with pytest.raises(ModelError, match=f"{library} cannot be loaded.*{expected}"):
        load(tiny.MADE / "tabular.tflite", delegate={"library": library})

"""What a model must get right when it is loaded, and what is mended for it."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edged.core.errors import ModelError, ModelUnavailable
from edged.core.frame import Picture
from edged.runtime.process import WorkerProcess
from edged.runtime.self_check import check_repeatable
from edged.tflite import graph as tflite_graph
from edged.tflite.depthwise import mended
from edged.tflite.model_file import read_model
from tests.support import needs
from tests.support.commands import run
from tests.support.models import Graph, echo_model, fixed_model

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # Of a YOLO model that takes 64×64.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def depthwise(path, channels):
    """Multiplies each channel by its number, with int8 weights that have one scale."""
    graph, shape = Graph(), (1, 2, 2, channels)
    weights = graph.constant(np.arange(channels).reshape(1, 1, 1, -1), "int8", (0.5, 0))
    inputs = [graph.input(shape), weights, graph.constant(np.zeros(channels))]
    return graph.save(path, [graph.apply("DEPTHWISE_CONV_2D", inputs, shape, name="y")], {"labels.txt": "a"})


@pytest.mark.parametrize("runtime", ["litert", "tflite"])
def test_depthwise_weights_with_one_scale_are_mended_in_memory(load, path, caplog, runtime):
    before = depthwise(path, 33).read_bytes()
    model = load(path, **({"python": str(needs.python_with("tflite"))} if runtime == "tflite" else {}))
    for _ in range(2):
        outputs = model.invoke(model.prepare_tensors({"input": np.ones((1, 2, 2, 33))}))
        assert outputs["y"][0, 1, 1].tolist() == pytest.approx(list(range(33)), abs=0.2)
    assert caplog.text.count("mended them in memory") == 1
    assert path.read_bytes() == before


@pytest.mark.parametrize("channels", [2, 3, 8])
def test_the_runtimes_own_schema_reads_what_was_mended(path, channels):
    data = mended(depthwise(path, channels).read_bytes(), read_model(path))
    stored = schema.ModelT.InitFromPackedBuf(data, 0).subgraphs[0].tensors[0].quantization
    assert (list(stored.scale), list(stored.zeroPoint)) == ([0.5] * channels, [0] * channels)
    assert stored.quantizedDimension == 3


def test_a_sound_model_is_left_as_it_is():
    path = needs.shared("data/models/yolov8n_pose_int8.tflite")
    assert mended(path.read_bytes(), read_model(path)) == path.read_bytes()


def test_model_whose_answers_change_is_refused(load, path, monkeypatch):
    graph = Graph()
    graph.input((1, 4))
    graph.save(path, [graph.apply("RANDOM_UNIFORM", [graph.constant([1, 50], "int32")], (1, 50))])
    assert load(path).ready  # It is meant to be random, and its operators say so.
    monkeypatch.setattr(tflite_graph, "_is_random", lambda operator: False)
    with pytest.raises(ModelError, match="two different answers for the same input") as refusal:
        load(path)
    assert not isinstance(refusal.value, ModelUnavailable)


def test_random_operator_in_a_branch_or_loop_is_meant_to_differ_too(load, path):
    graph = Graph()
    graph.input((1, 4))
    noise = graph.apply("RANDOM_UNIFORM", [graph.constant([1, 50], "int32")], (1, 50))
    graph.save(path, [graph.in_a_branch(noise)])
    assert load(path).ready


def test_second_run_is_in_a_new_interpreter(load, path, monkeypatch):
    """Weights that are read from stray memory stay the same for as long as one interpreter lives."""
    sent, send = [], WorkerProcess.send
    monkeypatch.setattr(
        WorkerProcess, "send", lambda *given, **more: (sent.append(given[1]["do"]), send(*given, **more))
    )
    load(depthwise(path, 4))
    assert sent == ["start", "load", "invoke", "rebuild", "invoke"]


def test_rounding_and_nan_are_no_change_of_answer(path):
    info, values = read_model(echo_model(path, (1, 3))), np.array([[300, 0.5, np.nan]], np.float32)
    check_repeatable(info, [values], [values * 1.00001], on_cpu=True)
    check_repeatable(info, [values], [values * 1.002], on_cpu=False)
    for other in (values * 1.002, np.nan_to_num(values), values[:, :2]):
        with pytest.raises(ModelError):
            check_repeatable(info, [values], [other], on_cpu=True)


def yolo(*row):
    return np.tile(np.array(row)[None, :, None], CELLS)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (yolo(0.5, 0.5, 0.2, 0.2, 79), "a score of 79,"),
        (yolo(0.5, 0.5, 0.2, 0.2, -7), "a score of -7,"),
        (yolo(900, 700, 20, 20, 0.01), "boxes that lie far outside the picture"),
        (np.tile([0.5, 0.6, 0.1, 0.2, 0.01, 0], (1, 300, 1)), "boxes that end before they start"),
        (yolo(*[np.nan] * 5), "nothing but NaN"),
    ],
    ids=["percent", "logits", "far", "centre and size", "NaN"],
)
def test_model_whose_decoded_answer_is_out_of_range_is_refused(load, path, output, cause):
    with pytest.raises(ModelError, match=cause):
        load(fixed_model(path, output))


def test_raw_numbers_may_be_anything(load, path):
    assert load(fixed_model(path, yolo(900, 700, 20, 20, 79)), decoder="raw").ready


def test_score_that_goes_out_of_range_later_fails_that_inference(load, path):
    model = load(fixed_model(path, yolo(0.5, 0.5, 0.2, 0.2, 0.5)))
    prepared = model.prepare(Picture((np.zeros((64, 64, 3), np.uint8),)))
    outputs = model.submit(prepared).result()
    for values in outputs.tensors.values():
        values[0, 4, 7] = 60
    with pytest.raises(ModelError, match="a score of 60"):
        model.finish(prepared, outputs, 0.5)


@pytest.mark.parametrize("output", ["int8", "float"])
def test_yolo_whose_scores_were_quantized_with_pixels_is_refused(load, path, output):
    graph, shape, quantization = Graph(), (1, 84, 8400), (2.6, -128)
    end = graph.apply("CONCATENATION", [graph.input((1, 640, 640, 3))], shape, "int8", quantization)
    graph.save(path, [end if output == "int8" else graph.apply("DEQUANTIZE", [end], shape)])
    with pytest.raises(ModelError, match=r"steps of 2\.6.* scores .* are lost.*`yolo export"):
        load(path)
    assert "it cannot be used" in run("inspect", path).stdout


@pytest.mark.parametrize(("count", "status"), [(1024, 0), (300_000, 1)])
def test_check_refuses_a_large_raw_output_on_a_camera(path, tmp_path, clip, count, status):
    fixed_model(path, np.zeros((1, count)))
    config = tmp_path / "edged.yaml"
    config.write_text(f"models: {{m: {{path: {path}}}}}\ncameras: {{door: {{source: {clip.path}}}}}\n")
    result = run("check", "-c", config)
    assert bool(result.exit_code) == bool(status)
    assert ("300,000 raw numbers" in result.output and "`decoder`" in result.output) == bool(status)

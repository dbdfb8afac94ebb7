import hashlib

import numpy as np
import pytest

from edged.config.model import ModelConfig
from edged.core.errors import InputError, ModelError, ModelUnavailable
from edged.core.frame import Picture
from edged.model.model import model_files
from tests.support import needs
from tests.support.models import Graph, echo_model, fixed_model, outline_model
from tests.support.waiting import wait_for

BLACK = Picture((np.zeros((100, 200, 3), np.uint8),))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def test_boxes_of_a_region_are_given_in_the_whole_frame(load, path):
    model = load(fixed_model(path, [[[0.5, -1, 1, 0.5]] * 2], [[0, 0]], [[0.9, 0.1]], [2]))
    prepared = model.prepare(BLACK, (0.5, 0.2, 1, 0.6))
    (found,) = model.finish(prepared, model.submit(prepared).result(), 0.5).detections
    assert found.box == pytest.approx((0.5, 0.4, 0.75, 0.6))


@pytest.mark.parametrize(("batch", "invokes"), [(-1, 1), (1, 7), (4, 2)])
def test_every_sample_gets_its_own_answer_whatever_the_models_batch(load, path, caplog, batch, invokes):
    model = load(echo_model(path, (batch, 2), "int8", (0.5, 3)))
    samples = np.arange(14).reshape(7, 2) / 2
    prepared = [model.prepare_tensors({"input": part}) for part in (samples[:1], samples[1:])]
    assert [each.tensors["echo"].tolist() for each in model.predict_batch(prepared, 0.5)] == samples.tolist()
    assert model.health()["inferences"] == invokes
    outputs = [model.invoke(each) for each in prepared]
    assert [each["echo"].tolist() for each in outputs] == [samples[:1].tolist(), samples[1:].tolist()]
    assert caplog.text.count("cannot be batched") == (batch == 1)


def test_model_that_only_claims_a_dynamic_batch_runs_one_by_one(load, path, caplog):
    graph = Graph()
    inputs = [graph.input((-1, 2)), graph.constant([1, 2], "int32")]
    model = load(graph.save(path, [graph.apply("RESHAPE", inputs, (1, 2), name="echo")]))
    outputs = model.invoke(model.prepare_tensors({"input": np.array([[1, 2], [3, 4]])}))
    assert outputs["echo"].tolist() == [[1, 2], [3, 4]]
    assert "cannot be batched" in caplog.text


def test_one_picture_runs_on_a_model_with_a_fixed_batch(load, path):
    assert load(echo_model(path, (4, 8, 8, 3)), decoder="raw").predict(BLACK, 0.5).tensors["echo"].shape == (
        8,
        8,
        3,
    )


def test_arrays_that_do_not_fit_are_refused_with_what_would(load, path):
    model = load(echo_model(path, (1, 2), "uint8"))
    for real, message in (
        ({"input": np.zeros((1, 3))}, r"shape \[N, 2\], not \[1, 3\]"),
        ({"input": np.zeros((0, 2))}, "shape"),
        ({"x": np.zeros((1, 2))}, "takes the inputs input, but got x"),
        ({"input": np.array([["a", "b"]])}, "only numbers"),
        ({"input": np.array([[1, 256]])}, "whole numbers from 0 to 255"),
        ({"input": np.array([[1, 0.5]])}, "whole numbers"),
        ({"input": np.array([[1, np.nan]])}, "NaN"),
    ):
        with pytest.raises(InputError, match=message):
            model.prepare_tensors(real)
    assert model.input_size is None
    with pytest.raises(InputError, match="not a picture"):
        model.prepare(BLACK)


def test_numbers_are_refused_for_a_string_input(load, path):
    with pytest.raises(InputError, match="only strings"):
        load(echo_model(path, (1, 1), "string")).prepare_tensors({"input": np.zeros((1, 1))})


def test_guesses_are_logged_in_one_line(load, path, caplog):
    load(fixed_model(path, [[1, 2, 3]], last="SOFTMAX"), labels=["a", "b"])
    (line,) = [record.getMessage() for record in caplog.records if record.name == "edged.model.model"]
    assert "`normalize`" in line and "`labels`" in line


def test_fallback_runs_until_the_accelerator_is_back(tpu, load, path):
    compiled = needs.shared("data/models/mobilenet_v1_0.25_128_quant_edgetpu.tflite")
    tpu.unplug()
    model = load(compiled, fallback=fixed_model(path, np.eye(1001)[[2]] * 50, last="SOFTMAX"))
    early = model.prepare(BLACK)
    assert (model.ready, model.health()["state"], model.input_size) == (True, "fallback", (64, 64))
    assert "model.tflite runs on the CPU" in model.problem

    tpu.plug(fill=64)
    wait_for(lambda: model.health()["delegate"] == "edgetpu")
    assert (model.problem, model.input_size) == (None, (128, 128))
    assert model.predict(BLACK, 0.5).classes[0].score == 0.25
    assert model.finish(early, model.submit(early).result(), 0.5).classes[0].label.startswith("goldfish")


def test_absent_accelerator_without_a_fallback_is_unavailable(tpu, load, path):
    tpu.unplug()
    with pytest.raises(ModelUnavailable):
        load(outline_model(path, (1, 8, 8, 3), [(1, 2)]))


def test_fallback_for_another_task_is_refused(load, path):
    other = echo_model(path.with_name("other.tflite"), (1, 8, 8, 3))
    with pytest.raises(ModelError, match="its fallback does image"):
        load(fixed_model(path, [[1, 2]], last="SOFTMAX"), fallback=other)


def test_model_files_are_all_that_decide_it(tmp_path):
    first, spare, own = tmp_path / "a.tflite", tmp_path / "cpu/b.tflite", tmp_path / "own.py"
    config = ModelConfig(path=first, fallback=spare, decoder=f"{own}:Own")
    beside = {folder / name for folder in (tmp_path, spare.parent) for name in ("labels.txt", "labelmap.txt")}
    assert set(model_files(config)) >= {first, spare, own, *beside}
    assert model_files(ModelConfig(path=first, labels=["cat"])) == [first]
    assert model_files(ModelConfig(path=first, labels=own)) == [first, own]


def test_health_tells_one_model_file_from_another(load, path):
    first = load(fixed_model(path, [[1.0, 2.0]], last="SOFTMAX")).health()
    assert (first["sha256"], first["task"]) == (hashlib.sha256(path.read_bytes()).hexdigest(), "classify")
    second = load(echo_model(path, (1, 2))).health()
    assert (second["sha256"], second["task"]) == (hashlib.sha256(path.read_bytes()).hexdigest(), "raw")


def test_ignored_areas_are_gray_in_the_input_wherever_the_region_lies(load, path):
    model = load(echo_model(path, (1, 40, 40, 3), "uint8"), decoder="raw", fit="letterbox")
    prepared = model.prepare(BLACK, (0.5, 0, 1, 0.5), ignore=[[(0.75, 0), (1, 0), (1, 1), (0.75, 1)]])
    seen = prepared.inputs["input"][0, 10:30, :, 0]
    assert (seen[:, :19] == 0).all() and (seen[:, 20:] == 114).all()
    assert not BLACK.planes[0].any()

"""The forms of TensorFlow Serving's predict call, on small real models."""

import base64
import contextlib
import json
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.model import ModelConfig
from edged.core import watchdog
from edged.core.errors import InputError, Overloaded, TooLarge
from edged.model.model import Model
from edged.runtime.workers import Workers
from edged.serving import service
from edged.serving.budget import MAX_HELD_BYTES, Budget, Ticket
from edged.serving.predict_json import parse_request, parsing_cost, write_answer
from edged.serving.service import Serving
from tests.support.models import Graph, echo_model
from tests.support.waiting import wait_for
from tests.web.client import encoded


def half_plus_three(path, shape):
    graph = Graph()
    half = graph.apply("MUL", [graph.input(shape, name="x"), graph.constant(0.5)], shape)
    return graph.save(path, [graph.apply("ADD", [half, graph.constant(3)], shape, name="y")])


def sum_and_product(path):
    graph = Graph()
    both = [graph.input([-1, 2], name=name) for name in "ab"]
    return graph.save(path, [graph.apply(op, both, [-1, 2], name=op.lower()) for op in ("ADD", "MUL")])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shapes = {"list": [-1], "one": [1], "scalar": [], "vector": [3], "row": [1, 3], "fixed": [2, 3]}
    paths = {name: half_plus_three(folder / name, shape) for name, shape in shapes.items()} | {
        "two": sum_and_product(folder / "two"),
        "quantized": echo_model(folder / "quantized", [1, 2], "int8", (0.5, -10)),
        "ids": echo_model(folder / "ids", [1, 1], "int64"),
        "text": echo_model(folder / "text", [1, 1], "string"),
        "picture": echo_model(folder / "picture", [1, 32, 32, 3], "uint8"),
    }
    with Workers() as workers:
        loaded = {
            name: Model(name, ModelConfig(path=path, threads=1), workers) for name, path in paths.items()
        }
        for model in loaded.values():
            model.wait_ready()
        yield loaded


@pytest.fixture(scope="module")
def ask(models):
    def answer(model, request):
        payload = request if isinstance(request, bytes) else json.dumps(request).encode()
        return json.loads(serving.answer(model, payload).result())

    with contextlib.closing(Serving(lambda: models)) as serving:
        yield answer
        wait_for(lambda: serving.budget.held == serving.budget.working == 0, "all memory to be given back")


ROWS = [{"a": [1, 2], "b": [3, 4]}, {"a": [5, 6], "b": [7, 8]}]
FORMS = [
    *(
        (model, "instances", [1.0, 2.0, 5.0], [3.5, 4.0, 5.5])
        for model in ("list", "one", "scalar", "vector")
    ),
    *((model, "instances", [[2, 4, 6]] * 3, [[4, 5, 6]] * 3) for model in ("vector", "row", "fixed")),
    ("list", "instances", [{"x": 2}, {"x": 4}], [4, 5]),
    ("list", "instances", 2, [4]),
    ("list", "instances", list(range(0, 400, 2)), list(range(3, 203))),
    ("list", "inputs", {"x": [2, 4]}, [4, 5]),
    ("list", "inputs", [float("nan"), float("inf"), 0.2], [None, None, 3.1]),
    ("scalar", "inputs", 2, 4),
    ("two", "instances", ROWS, [{"add": [4, 6], "mul": [3, 8]}, {"add": [12, 14], "mul": [35, 48]}]),
    ("two", "inputs", {"b": [[3, 4]], "a": [[1, 2]]}, {"add": [[4, 6]], "mul": [[3, 8]]}),
    ("quantized", "instances", [[1.5, -2]], [[1.5, -2]]),
    ("ids", "instances", [[2**62 + 1]], [[2**62 + 1]]),
    ("text", "instances", [["é"], [{"b64": "aGk="}]], [["é"], ["hi"]]),
]


@pytest.mark.parametrize(("model", "form", "given", "expected"), FORMS)
def test_each_form_gets_the_answer_of_its_form(ask, model, form, given, expected):
    key = "predictions" if form == "instances" else "outputs"
    assert ask(model, {form: given, "signature_name": "serving_default"}) == {key: expected}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_json_as_windows_saves_it_is_read(ask, encoding):
    assert ask("list", '\r\n {"instances": [2]}'.encode(encoding)) == {"predictions": [4]}


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_b64_pictures_are_decoded_in_every_form(ask, encode):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    first, second = ({"b64": encode(encoded(each, "PNG")).decode().rstrip("=")} for each in pixels)
    assert ask("picture", {"instances": [first, second]}) == {"predictions": pixels.tolist()}
    assert ask("picture", {"instances": [{"input": first}]}) == {"predictions": pixels[:1].tolist()}
    assert ask("picture", {"inputs": {"input": second}}) == {"outputs": pixels[1:].tolist()}


@pytest.mark.parametrize(
    ("model", "request_", "words"),
    [
        ("list", {}, "either"),
        ("list", {"instances": [1], "inputs": [1]}, "not both"),
        ("list", {"instances": []}, "empty"),
        ("list", {"instances": [1], "signature_name": "other"}, "serving_default"),
        ("list", {"instances": ["1", None]}, "only numbers"),
        ("list", {"instances": [10**400]}, "too large"),
        ("list", {"instances": [0] * 10_001}, "10,000 samples"),
        ("list", {"inputs": [0] * 10_001}, "10,000 samples"),
        ("list", {"instances": [{"b64": "aGk="}]}, "not a picture"),
        ("list", b"[" * 100_000, "nested too deeply"),
        ("list", b"[1]", "JSON object"),
        ("row", {"instances": [[1, 2, 3], [1]]}, "differ in length"),
        ("two", {"instances": [[1, 2]]}, "keys a, b"),
        ("two", {"inputs": {"a": [[1, 2]]}}, "b is missing"),
        ("two", {"inputs": {"A": [[1, 2]]}}, "did you mean a"),
        ("ids", {"instances": [[0.5]]}, "whole numbers"),
        ("text", {"inputs": [["a" * 2**20], *[["b"]] * 100]}, "too many for their length"),
        ("picture", {"instances": [{"b64": "a"}]}, "Base64"),
        ("lsit", {}, "did you mean list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("no_collection")
def test_a_mistake_is_named(ask, model, request_, words):
    with pytest.raises(InputError, match=words):
        ask(model, request_)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "a", "b", "b64"]), inner)
    ),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=400)
@given(data=st.data(), form=st.sampled_from(["instances", "inputs"]), value=ANY_JSON)
def test_any_json_is_answered_or_refused_in_words(models, ask, data, form, value):
    try:
        answer = ask(data.draw(st.sampled_from(sorted(models))), {form: value})
    except InputError as error:
        assert str(error)
    else:
        assert list(answer) == ["predictions" if form == "instances" else "outputs"]


@pytest.mark.parametrize(
    "item",
    ["0", "0.5", "999", "[]", "[0.5]", "[[[[1]]]]", "{}", '{"x":0.5}', '"ab"', '"\\ud83d\\ude00"', '"😀a"'],
)
@pytest.mark.parametrize("model", ["list", "text"])
def test_parsing_takes_no_more_than_its_estimate(models, model, item):
    body = f'{{"inputs":[{",".join([item] * 10_000)}]}}'.encode()
    tracemalloc.start()
    try:
        with contextlib.suppress(InputError):
            parse_request(body, models[model].info)
        assert tracemalloc.get_traced_memory()[1] <= parsing_cost(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(20_000,), (2, 9000), (3, 100, 50), (0, 4)])
def test_a_long_answer_is_written_exactly_and_counted(shape):
    values, held = np.random.default_rng(0).normal(size=shape).astype(np.float32), []
    answer = write_answer({"y": values}, False, held.append)
    assert np.array_equal(np.float32(json.loads(answer)["outputs"]).reshape(shape), values)
    assert sum(held) == len(answer)


def test_binary_outputs_are_base64():
    answer = write_answer({"jpeg_bytes": np.array([b"\xff\xd8"])}, True, lambda _: None)
    assert json.loads(answer) == {"predictions": [{"b64": "/9g="}]}


def test_memory_is_given_back_only_when_the_work_for_a_caller_who_left_has_ended():
    budget = Budget()
    ticket = Ticket(budget, is_json=False)
    ticket.hold(MAX_HELD_BYTES // 2)
    ticket.set_at_work(True)
    ticket.close()
    for refused in (lambda: Ticket(budget, is_json=False).hold(MAX_HELD_BYTES // 2), lambda: ticket.hold(0)):
        with pytest.raises(Overloaded):
            refused()
    ticket.set_at_work(False)
    assert budget.held == 0
    with pytest.raises(TooLarge):
        Ticket(budget, is_json=False).hold(MAX_HELD_BYTES)


def test_large_json_bodies_leave_room_for_one_of_them_to_be_answered():
    budget = Budget()
    first, second, third = (Ticket(budget, is_json=True) for _ in range(3))
    first.hold(10 * 2**20)
    second.hold(10 * 2**20)
    with pytest.raises(Overloaded):
        third.hold(10 * 2**20)
    first.set_at_work(True)
    first.hold(16 * 2**20)
    assert budget.held == 36 * 2**20


def test_a_burst_of_small_bodies_leaves_room_for_their_answers():
    budget, waiting = Budget(), []
    with pytest.raises(Overloaded):
        for _ in range(500):
            waiting.append(Ticket(budget, is_json=False))
            waiting[-1].hold(2**17)
    waiting[0].set_at_work(True)
    waiting[0].hold(2**19)
    assert budget.held == 44 * 2**20 + 2**19


def test_the_watchdog_sees_a_stuck_request_and_not_a_failed_one(models, monkeypatch):
    monkeypatch.setattr(service, "MAX_STEP_S", 0)
    go_on = threading.Event()

    def is_stalled():
        return any(name.startswith("serving") for name in watchdog.stalled())

    with contextlib.closing(Serving(lambda: go_on.wait(60) and models)) as serving:
        future = serving.answer("list", b"{}")
        wait_for(is_stalled)
        go_on.set()
        assert isinstance(future.exception(), InputError)
        assert not is_stalled()

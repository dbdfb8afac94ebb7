import threading
from concurrent.futures import Future
from contextlib import closing

import pytest

from edged.core.errors import InputError, Overloaded
from edged.serving import service
from tests.mqtt.peers import ask, echo
from tests.support.waiting import wait_for


def answers(heard, count):
    wait_for(lambda: len(heard.messages) >= count)
    return sorted((int(message.properties.CorrelationData), message.value) for message in heard.messages)


@pytest.mark.slow
def test_three_devices_share_a_burst_and_answer_each_request_once(broker, start):
    served, heard = set(), broker.subscribe("edged/replies/#")
    for name in "abc":
        on_predict = lambda *request, name=name: served.add(name) or echo(*request)  # noqa: E731
        start(broker.port, device=name, predict=True, on_predict=on_predict).wait_idle()
    for number in range(300):
        ask(heard, number, f"picture {number}")
    assert answers(heard, 300) == [(number, f"detector: picture {number}") for number in range(300)]
    assert served == set("abc")


def test_retained_requests_and_foreign_response_topics_get_no_answer(broker, start):
    asked, heard = [], broker.subscribe("edged/replies/#")
    start(broker.port, predict=True, on_predict=lambda *r: asked.append(r[1]) or echo(*r)).wait_idle()
    ask(heard, 0, "no", retain=True)
    for topic in ("edged/shed/command", "edged/replies/", "edged/replies/" + "a/" * 300):
        ask(heard, 0, "no", topic)
    heard.publish("edged/predict/detector", "no")
    ask(heard, 1, "yes")
    assert (answers(heard, 1), asked) == ([(1, "detector: yes")], [b"yes"])


def test_errors_are_answered_as_errors(broker, start):
    def on_predict(_model, payload):
        if payload == b"busy":
            raise Overloaded("the model is busy")
        future = Future()
        future.set_exception(InputError("no picture"))
        return future

    heard = broker.subscribe("edged/replies/#")
    start(broker.port, predict=True, on_predict=on_predict).wait_idle()
    for number, payload in enumerate(["busy", "bad", bytes(8 * 2**20 + 1)]):
        ask(heard, number, payload)
    errors = ["the model is busy", "no picture", "the request is larger than 8 MiB"]
    assert [answer["error"] for _, answer in answers(heard, 3)] == errors


def test_a_burst_past_the_queues_length_is_refused_and_the_rest_wait(broker, start, monkeypatch):
    monkeypatch.setattr(service, "MAX_MQTT_REQUESTS", 7)
    heard, go_on = broker.subscribe("edged/replies/#"), threading.Event()
    with closing(service.Serving(lambda: go_on.wait(60) and {})) as serving:
        start(broker.port, predict=True, on_predict=serving.answer).wait_idle()
        for number in range(20):
            ask(heard, number, "a picture")
        refused = answers(heard, 13)
        go_on.set()
        assert [number for number, _ in refused] == list(range(7, 20))
        assert all("too many requests" in answer["error"] for _, answer in refused)
        assert all("no model" in answer["error"] for _, answer in answers(heard, 20)[:7])
        assert serving.budget.held == 0

"""The `infer` command and second models, in the running daemon."""

import time

import pytest

from edged.core.errors import EdgedError, Overloaded
from edged.core.payloads import timestamp
from edged.pipeline import triggers
from tests.daemon.test_commands import send
from tests.mqtt.device import report
from tests.mqtt.peers import Wire
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config
from tests.support.edgetpu import FakeEdgeTpu
from tests.support.waiting import wait_for

CLASSIFIER = "data/models/mobilenet_v1_0.25_128_quant.tflite"
COMPILED = "data/models/mobilenet_v1_0.25_128_quant_edgetpu.tflite"


def test_on_command_infers_only_frames_that_come_after_a_command_also_over_mqtt_3(tmp_path, broker, clip):
    heard = broker.subscribe()
    wire = Wire(broker.port, old=True)
    with wire, Daemon(tmp_path, conveyor_config(wire, clip.path, fps="on_command", lines={})) as daemon:
        heard.wait("belt/status", lambda status: status == "online")
        for count in range(1, 4):
            sent = timestamp(time.time())
            reply = send(heard, "infer")
            assert (reply["ok"], reply["result"]["task"]) == (True, "detect")
            assert reply["result"]["time"] >= sent
            assert daemon.health()["models"]["parts"]["inferences"] == count
        assert send(heard, "pause")["ok"]
        assert send(heard, "infer", camera="belt")["error"] == "there is no picture: belt is paused"
        assert "did you mean belt?" in send(heard, "infer", camera="blet")["error"]
    assert heard.values("event") == []


@pytest.mark.slow
def test_infer_wakes_an_ordinary_camera_on_which_nothing_moves(tmp_path, broker, clip):
    everything = [[[0, 0], [1, 0], [1, 1], [0, 1]]]
    config, heard = conveyor_config(broker, clip.path, eco=True, ignore=everything), broker.subscribe()
    config["cameras"]["other"] = {"source": "rtsp://127.0.0.1:1/none"}
    with Daemon(tmp_path, config) as daemon:
        heard.wait("belt/result")
        daemon.health(lambda health: health["cameras"]["belt"]["frames"] > 60)
        sent = timestamp(time.time())
        assert send(heard, "infer", camera="belt")["result"]["time"] >= sent
        assert send(heard, "infer", camera="other")["error"] == "there is no picture: other is offline"
        assert "needs one camera" in send(heard, "infer")["error"]


def test_waiting_commands_are_bounded_in_number_and_in_time():
    waiting, answers = triggers.Triggers(), []
    for second in range(triggers.MAX_WAITING):
        waiting.add(second, answers.append)
    with pytest.raises(Overloaded):
        waiting.add(99, answers.append)
    first = report()
    waiting.answer(first.frame, first)  # Its frame arrived at 0.
    waiting.expire(triggers.MAX_WAIT_S + 2)
    assert answers[0] is first
    assert [type(answer) for answer in answers[1:]] == [EdgedError, EdgedError]


@pytest.mark.slow
def test_a_second_model_is_added_live(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path), broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("event")
        config["models"]["kinds"] = {"path": str(needs.shared(CLASSIFIER)), "threads": 1}
        config["cameras"]["belt"]["classify"] = {"nut": "kinds", "washer": "kinds", "bolt": "kinds"}
        daemon.write(config)
        health = daemon.health(lambda health: health["models"].get("kinds", {}).get("inferences"))
        assert (health["models"]["parts"]["loads"], health["state"]) == (1, "ok")
        assert heard.wait("belt/state", lambda state: "kinds" in state)["kinds"].keys() == {
            "nut",
            "washer",
            "bolt",
        }


@pytest.mark.slow
def test_a_zones_classifier_shares_an_edge_tpu_with_the_cameras_model(tmp_path, broker, clip):
    tpu, heard = FakeEdgeTpu(tmp_path / "tpu"), broker.subscribe()
    zones = {"left": {"points": [[0, 0], [0.5, 0], [0.5, 1]], "classify": "zone", "settle_s": 0}}
    config = conveyor_config(broker, clip.path, fps="max", motion=False, lines={}, zones=zones, threshold=0)
    config["models"] = {name: {"path": str(needs.shared(COMPILED))} for name in ("whole", "zone")}
    tpu.set("fill 9")
    with Daemon(tmp_path, config, env=tpu.env) as daemon:
        changed = heard.wait("event", lambda event: event.get("zone") == "left")
        heard.wait("belt/state", lambda state: state["zone_labels"] == {"left": changed["label"]})
        wait_for(lambda: len(heard.values("result")) > 30, "results")
        models = daemon.health()["models"]
        assert (len(daemon.workers()), models["zone"]["delegate"]) == (1, models["whole"]["delegate"])
        assert models["whole"]["inferences"] > models["zone"]["inferences"] > 0
    assert {result["model"] for result in heard.values("result")} == {"whole"}

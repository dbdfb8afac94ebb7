"""The MQTT output, wired as the daemon wires it, and things to give it."""

import json
from types import SimpleNamespace

import numpy as np

from edged.config.loader import parse_config
from edged.core.events import Event
from edged.core.frame import Frame, Picture
from edged.core.prediction import Detection, Prediction
from edged.core.report import Report
from edged.outputs.mqtt.output import MqttOutput
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring

PICTURE = Picture((np.zeros((48, 64, 3), np.uint8),))
BOX = (0.1, 0.2, 0.3, 0.4)
ZONE = {"points": [[0, 0], [1, 0], [1, 1]]}
LINE = {"points": [[0.5, 0], [0.5, 1]]}


def make_config(folder, port, device="porch", cameras=None, state_dir=None, **mqtt):
    cameras = {"door": {}} if cameras is None else cameras
    document = {
        "device": device,
        "state_dir": state_dir or f"state-{device}",
        "mqtt": {"host": "127.0.0.1", "port": port, **mqtt},
        "models": {"detector": {"path": "model.tflite"}},
        "cameras": {name: {"source": "rtsp://127.0.0.1/x", **keys} for name, keys in cameras.items()},
    }
    path = folder / f"{device}.yaml"
    path.write_text(json.dumps(document, default=str, ensure_ascii=False))
    return parse_config(path.read_bytes(), path).config


def event(kind="appeared", track=1, label="person", camera="door", **fields):
    return Event(kind, camera, 1.8e9, 1.0, label, 0.75, track, BOX, **fields)


def crossing(track=1, **fields):
    return event("crossed", track, line="exit", direction="right", **fields)


def report(index=0, prediction=None):
    prediction = prediction or Prediction("detect", (Detection("person", 0, 0.75, BOX),))
    return Report("door", "detector", Frame(index, index / 5, 1.8e9, 0.0, lambda: PICTURE), prediction)


class Device(Wiring):
    def __init__(self, folder, port, on_predict=None, task="detect", **settings):
        self._folder, self._port, self.task = folder, port, task

        def mqtt(device):
            if on_predict:
                device._serving = SimpleNamespace(answer=on_predict, close=lambda: None)
            return MqttOutput(device)

        super().__init__(make_config(folder, port, **settings), mqtt)
        self.mqtt, self.cursor = self.outputs[0], self.log.cursor("mqtt")

    @property
    def publisher(self):
        return self.mqtt.publisher

    def configure(self, **settings):
        self.apply(make_config(self._folder, self._port, **settings))

    def camera_status(self, name, status):
        self.device.cameras[name].status = status
        self.publisher.camera(self.device.cameras[name])

    def wait_idle(self):
        wait_for(lambda: self.dispatcher.idle, lambda: f"an idle publisher: {self.mqtt.problem}")
        return self

    def wait_problem(self, words):
        def found():
            return words in (problem := self.problem("mqtt") or "") and problem

        return wait_for(found, lambda: f"{words!r} in {self.mqtt.problem!r}")

"""A broker, an RTSP server and the programs under measurement, all on loopback."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import yaml

from scripts.benchmarking import usage
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.process import Process
from tests.support.rtsp import RtspServer
from tests.support.waiting import wait_for

REFERENCES = Path(__file__).with_name("references.py")
SETTLE_S = 3.0
WINDOWS = 5


@dataclass(frozen=True)
class Heard:
    time: float
    payload: bytes

    @property
    def value(self) -> dict:
        return json.loads(self.payload)


@dataclass(frozen=True)
class Window:
    """A stretch of steady running, and the share of one core that each program took in it."""

    start: float
    end: float
    cores: dict[str, float]

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Rig(ExitStack):
    """Programs are known by name, which is also their device name on the broker."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.programs: dict[str, Process] = {}
        self._heard: dict[tuple[str, str], list[Heard]] = defaultdict(list)

    def open(self) -> None:
        self.broker = self.enter_context(Mosquitto(self.folder / "broker"))
        self.rtsp = self.enter_context(RtspServer(self.folder / "rtsp"))
        self.broker.subscribe("edged/#").client.on_message = self._on_message

    def edged(
        self,
        name: str,
        model: Path,
        cameras: int = 1,
        models: int = 1,
        top: dict | None = None,
        **camera: object,
    ) -> None:
        """Starts a daemon whose cameras are dealt out to its models. `top` has further keys of its config."""
        settings = {"source": self.rtsp.url(), "objects": ["person"]} | camera
        config = {
            "device": name,
            "state_dir": f"{name}-state",
            "mqtt": {"host": "127.0.0.1", "port": self.broker.port},
            "models": {f"model{number}": {"path": str(model), "threads": 1} for number in range(models)},
            "cameras": {f"camera{n}": settings | {"model": f"model{n % models}"} for n in range(cameras)},
        }
        path = self.folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump(json.loads(json.dumps(config | (top or {})))))
        self.start(name, "-m", "edged", "run", "-c", path)

    def baseline(self, name: str, model: Path, source: object = None) -> None:
        source = source or self.rtsp.url()
        self.start(name, "-P", REFERENCES, "plain", model, source, self.broker.port, f"edged/{name}")

    def start(self, name: str, *arguments: object) -> None:
        program = Process([sys.executable, *arguments], self.folder / f"{name}.log")
        self.programs[name] = self.enter_context(program)

    def stop(self, name: str) -> None:
        self.programs.pop(name).stop()

    def play(self, clip: Path, loop: bool) -> float:
        """Starts the stream once all programs are up, waits for a result from each, and tells its start."""
        self.wait_for_all("status")
        self.rtsp.publish(clip, loop=loop)
        self.rtsp.wait_for_log("is publishing to path")
        started = time.time()
        self.wait_for_all("result")
        return started

    def wait_for_all(self, kind: str) -> None:
        for name, program in self.programs.items():
            wait_for(
                lambda name=name: self._heard[name, kind],
                lambda name=name, program=program: f"a {kind} from {name}:\n{program.log}",
            )

    def wait_for_cameras(self, name: str, count: int) -> None:
        wait_for(
            lambda: len({result.value["camera"] for result in self.heard(name, "result")}) == count,
            lambda: f"a result from each of {count} cameras:\n{self.programs[name].log}",
        )

    def measure(self, seconds: float) -> Window:
        start, before = time.time(), self._cpu_s()
        time.sleep(max(0.5, seconds))
        end, after = time.time(), self._cpu_s()
        return Window(start, end, {name: (after[name] - before[name]) / (end - start) for name in after})

    def windows(self, seconds: float, count: int = WINDOWS) -> list[Window]:
        """Measures for this long in all, in equal windows."""
        return [self.measure(seconds / count) for _ in range(count)]

    def pss_mib(self, name: str) -> float:
        return usage.pss_mib(self.programs[name].process.pid)

    def heard(self, name: str, kind: str, window: Window | None = None) -> list[Heard]:
        heard = list(self._heard[name, kind])
        return [each for each in heard if window is None or window.start <= each.time < window.end]

    def results_a_second(self, name: str, windows: list[Window]) -> float:
        results = sum(len(self.heard(name, "result", window)) for window in windows)
        return results / sum(window.seconds for window in windows)

    def events(self, name: str) -> list[dict]:
        return list({each.value["id"]: each.value for each in self.heard(name, "event")}.values())

    def excerpt(self, clip: Path, start_s: float, seconds: float, *options: object) -> Path:
        path = self.folder / "excerpt.mp4"
        command = [needs.program("ffmpeg"), "-v", "error", "-ss", start_s, "-t", seconds, "-i", clip]
        subprocess.run([*map(str, [*command, *options, path])], check=True, stdin=subprocess.DEVNULL)
        return path

    def _cpu_s(self) -> dict[str, float]:
        for name, program in self.programs.items():
            assert program.process.poll() is None, f"{name} has ended:\n{program.log}"
        return {name: usage.cpu_s(program.process.pid) for name, program in self.programs.items()}

    def _on_message(self, _client, _data, message) -> None:
        levels = message.topic.split("/")
        self._heard[levels[1], levels[-1]].append(Heard(time.time(), message.payload))

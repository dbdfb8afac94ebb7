"""`edged run` as a child process, with an ordinary config file."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from scripts.conveyor.broker import HOST

DEVICE = "demo"
TOPICS = f"edged/{DEVICE}/"
FPS = 15
STOP_TIMEOUT_S = 15
GATE_NAME, GATE_POINTS = "gate", [[0.5, 0.15], [0.5, 0.85]]
GATE = {"anchor": "center", "lines": {GATE_NAME: {"points": GATE_POINTS}}}


@dataclass(frozen=True)
class Setup:
    source: str
    model: Path
    labels: Path | None
    counts_parts: bool
    mqtt_port: int
    http_port: int


@contextmanager
def running_daemon(setup: Setup, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """It logs warnings and errors to our standard error, and keeps its files in `folder`."""
    # What the user typed goes by the environment: it needs no escaping, and a password reaches no file.
    typed = {"DEMO_SOURCE": setup.source, "DEMO_MODEL": str(setup.model), "DEMO_LABELS": str(setup.labels)}
    (folder / "demo.yaml").write_text(yaml.safe_dump(_config(setup), sort_keys=False))
    command = [sys.executable, "-m", "edged", "run", "-c", "demo.yaml"]
    daemon = subprocess.Popen(command, cwd=folder, env=os.environ | typed, stdin=subprocess.DEVNULL)
    try:
        yield daemon
    finally:
        daemon.terminate()
        try:
            daemon.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()


def counts_as_it_began(folder: Path) -> bool:
    """Whether the config still has the demo's own line, and nothing that hides parts from it."""
    camera = yaml.safe_load((folder / "demo.yaml").read_text())["cameras"]["main"]
    gate = camera.get("lines", {}).get(GATE_NAME, {})
    return gate.get("points") == GATE_POINTS and not camera.keys() & {"ignore", "mask", "region"}


def _config(setup: Setup) -> dict[str, object]:
    model = {"path": "${DEMO_MODEL}"} | ({"labels": "${DEMO_LABELS}"} if setup.labels else {})
    camera = {"source": "${DEMO_SOURCE}", "loop": True, "fps": FPS} | (GATE if setup.counts_parts else {})
    return {
        "device": DEVICE,
        "state_dir": "state",
        "log_level": "warning",
        "health_interval_s": 5,
        "mqtt": {"host": HOST, "port": setup.mqtt_port},
        "http": {"listen": f"{HOST}:{setup.http_port}"},
        "models": {"main": model},
        "cameras": {"main": camera},
    }

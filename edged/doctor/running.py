"""What a running daemon says of the parts that it holds, which are not to be opened twice."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from edged.config.installed import SERVICE_CONFIG
from edged.core.errors import EdgedError
from edged.core.payloads import Json
from edged.daemon.control import ask
from edged.doctor.finding import Finding, failure


@dataclass(frozen=True)
class Running:
    """What is known of a daemon that runs on this machine."""

    holds_devices: bool = False  # A daemon runs, with this config or with the service's.
    health: Json | None = None  # Of the daemon that was started with this file.
    current: Json = field(default_factory=dict)  # The same, if it runs the file as it is now.
    silence: EdgedError | None = None  # Why that daemon gives no health.

    def camera(self, name: str) -> list[Finding]:
        """The daemon's findings on a camera. Empty if it knows nothing of it."""
        if not (camera := self.current.get("cameras", {}).get(name)):
            return []
        if problems := self._problems(f"cameras.{name}"):
            return [failure("camera", name, problem) for problem in problems]
        if camera["state"] == "offline":  # It is still connecting.
            return []
        return [Finding("camera", name, "in_use", f"in use by the daemon, which finds it {camera['state']}")]

    def model(self, name: str) -> list[Finding]:
        """The daemon's findings on a model. Empty if it knows nothing of it."""
        if not (model := self.current.get("models", {}).get(name)):
            return []
        if problems := self._problems(f"models.{name}"):
            return [failure("model", name, problem) for problem in problems]
        where = f"{model['delegate']}, with {model['runtime']}" if model["delegate"] else "still loading"
        return [
            Finding("delegate", name, "in_use", f"in use by the daemon: {where}"),
            Finding("model", name, "in_use", f"in use by the daemon; inferences: {model['inferences']}"),
        ]

    def own_findings(self) -> Iterator[Finding]:
        """The findings on the daemon itself, with the problems that are no camera's or model's."""
        if self.silence:
            yield failure("daemon", None, self.silence)
        if self.health is None:
            return
        yield Finding(
            "daemon", None, "pass", f"edged {self.health['version']}, up for {self.health['uptime_s']:.0f} s"
        )
        told = {f"{kind}.{name}" for kind in ("cameras", "models") for name in self.current.get(kind, ())}
        for problem in self.health["problems"]:
            if problem["part"] not in told:
                yield failure("daemon", None, f"{problem['part']}: {problem['message']}")

    def _problems(self, part: str) -> list[str]:
        return [problem["message"] for problem in self.current["problems"] if problem["part"] == part]


def find_running(config_path: Path, sha256: str | None = None) -> Running:
    """Asks the daemon that runs this file. `sha256` is of the file as it is now."""
    try:
        health = ask(config_path, "health")
    except EdgedError as error:
        return Running(holds_devices=True, silence=error)
    if health is None:
        return Running(holds_devices=_usual_daemon_runs())
    is_current = health["config"]["state"] == "applied" and health["config"]["sha256"] == sha256
    return Running(True, health, health if is_current else {})


def _usual_daemon_runs() -> bool:
    """Whether the service runs. People try a new config beside the one in service."""
    try:
        return ask(Path(os.environ.get("EDGED_CONFIG") or SERVICE_CONFIG), "health") is not None
    except EdgedError:
        return True

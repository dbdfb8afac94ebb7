"""The real daemon in a process of its own."""

import sys

import psutil
import yaml

from edged.core.errors import ConfigError, EdgedError
from edged.daemon.control import ask
from scripts.conveyor.scene import MODEL
from tests.support.process import Process
from tests.support.waiting import wait_for


def conveyor_config(broker, source, **camera):
    return {
        "device": "box",
        "health_interval_s": 0.5,
        "mqtt": {"host": "127.0.0.1", "port": broker.port},
        "models": {"parts": {"path": str(MODEL), "threads": 1}},
        "cameras": {
            "belt": {
                "source": str(source),
                "loop": True,
                "anchor": "center",
                "lines": {"middle": {"points": [[0.5, 0], [0.5, 1]]}},
                **camera,
            }
        },
    }


class Daemon(Process):
    def __init__(self, folder, config, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.state_dir = folder / "edged.yaml", folder / "state"
        self.write(config)
        command = [sys.executable, "-m", "edged", "run", "-c", self.path]
        super().__init__(
            command, folder / "edged.log", env={"STATE_DIRECTORY": str(self.state_dir), **(env or {})}
        )

    def write(self, config):
        self.path.write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))

    def health(self, matches=lambda _: True):
        """Its health, once that matches. It needs no broker."""
        last = None

        def asked():
            nonlocal last
            assert self.process.poll() is None, self.log
            try:
                last = ask(self.path, "health")
            except EdgedError:
                return None
            return last if last and matches(last) else None

        return wait_for(asked, lambda: f"another health than {last}:\n{self.log}")

    def problem(self, part):
        """The message of that part's problem, once it has one."""
        return problems(self.health(lambda health: part in problems(health)))[part]

    def reload(self):
        """Why the file was refused, or None."""
        try:
            assert ask(self.path, "reload") == {}
        except ConfigError as error:
            return str(error)
        return None

    def workers(self):
        return psutil.Process(self.process.pid).children()


def problems(health):
    return {problem["part"]: problem["message"] for problem in health["problems"]}

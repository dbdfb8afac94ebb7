"""The daemon under test, with its config file and a wall clock of its own."""

import hashlib
import json
import secrets
import signal
import sys
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import psutil
import yaml

from edged.core.errors import EdgedError
from edged.daemon.control import ask
from scripts.benchmarking import usage
from scripts.conveyor.scene import LABELS, MODEL
from scripts.soaking.clock import Clock
from scripts.soaking.disk import read_only_shim
from scripts.soaking.flatness import Sample
from scripts.soaking.history import History
from scripts.soaking.log_files import DATABASE, LogFiles
from scripts.soaking.saved import KEEP_MB
from tests.support.needs import ROOT
from tests.support.process import Process, edged, free_port
from tests.support.slow_disk import slow_disk
from tests.support.waiting import wait_for

CLASSIFIER = ROOT / "tests/data/converted/plain.tflite"  # Untrained, but sure when given 0..255.
HOOK = Path(__file__).with_name("hook.py")
LINE = "gate"
LOG_READERS = 5  # The threads that may read the log at once.
SLOW_SYNC_MS = 2000
ZONE = {"middle": {"points": [[0.3, 0.1], [0.7, 0.1], [0.7, 0.9], [0.3, 0.9]]}}


class Device(Process):
    def __init__(self, folder: Path, state_dir: Path, broker_port: int, source: str, service: str) -> None:
        self.path, self.state_dir, self.clock = folder / "edged.yaml", state_dir, Clock(folder)
        self.files, self._hook_file = LogFiles(state_dir), folder / "hook.jsonl"
        self._hook_file.touch()
        line = {LINE: {"points": [[0.5, 0.1], [0.5, 0.9]]}}
        belt = {"source": source, "fps": 15, "anchor": "center", "lines": line, "zones": ZONE}
        belt |= {"classify": dict.fromkeys(LABELS, "kinds"), "save": {"pictures": True, "clips": True}}
        self.config = {
            "device": "soak",
            "state_dir": str(state_dir),
            "health_interval_s": 0.5,
            "mqtt": {"host": "127.0.0.1", "port": broker_port},
            "http": {"listen": f"127.0.0.1:{free_port()}", "token": secrets.token_hex()},
            "on_event": f"{HOOK}:note",
            # No step of the clock may make anything old enough to be deleted.
            "history": {"keep_days": 3650, "keep_mb": KEEP_MB},
            "alerts": {"part": {"when": {"line": LINE}, "cooldown_s": 10, "picture": True, "send": service}},
            "models": {
                "parts": {"path": str(MODEL), "labels": list(LABELS), "threads": 1},
                "kinds": {"path": str(CLASSIFIER), "normalize": {"mean": 0, "std": 1}, "threads": 1},
            },
            "cameras": {"belt": belt},
        }
        self.life = 0
        self.write(yaml.safe_dump(self.config))
        command = [sys.executable, "-m", "edged", "run", "-c", self.path]
        self.slow_disk_flag = folder / "slow-disk"  # Its syncs are slow while this exists.
        slow, clock = slow_disk(folder, SLOW_SYNC_MS), self.clock.environment
        preload = f"{slow['LD_PRELOAD']}:{read_only_shim(folder)}:{clock['LD_PRELOAD']}"
        environment = slow | clock | {"LD_PRELOAD": preload, "SLOW_SYNC_WHILE": str(self.slow_disk_flag)}
        environment |= {"SOAK_DISK": str(state_dir.parent), "SOAK_HOOK_FILE": str(self._hook_file)}
        super().__init__(command, folder / "edged.log", env=environment)

    def start(self) -> "Device":
        self.life += 1
        self.env["SOAK_LIFE"] = str(self.life)
        return super().start()

    def write(self, text: str) -> None:
        new = self.path.with_suffix(".new")
        new.write_text(text)
        new.replace(self.path)
        self.config_sha256 = hashlib.sha256(text.encode()).hexdigest()

    def edit(self, text: str) -> None:
        self.write(text)
        wait_for(self._catches_sighup, "edged to handle SIGHUP")
        self.process.send_signal(signal.SIGHUP)

    def apply(self, config: dict) -> None:
        """An edit that is in force when this returns."""
        self.health()
        self.write(yaml.safe_dump(config))
        assert ask(self.path, "reload") == {}

    def health(self) -> dict:
        """It needs no broker."""

        def asked() -> dict | None:
            with suppress(EdgedError):
                return ask(self.path, "health")
            return None

        return wait_for(asked, "edged to tell its health")

    def workers(self) -> list[psutil.Process]:
        """Not the hook's processes, since an event whose call dies is rightly not given again."""
        found = []
        for process in self._lasting()[1:]:
            with suppress(psutil.NoSuchProcess):
                found += [] if str(HOOK) in process.cmdline() else [process]
        return found

    def lacks_a_worker(self) -> bool:
        return len(self.workers()) < len(self.config["models"])

    def hook_calls(self) -> list[tuple[int, dict]]:
        """Each event that the hook has had, with the life that gave it."""
        return [tuple(json.loads(line)) for line in self._hook_file.read_text().split("\n")[:-1]]

    def count_hook_calls(self) -> int:
        """Once it has had every event so far."""
        wait_for(lambda: not self.health()["on_event"]["waiting"], "the hook to catch up")
        return self._hook_file.read_bytes().count(b"\n")

    def list_events(self) -> list[dict]:
        """The history, as its page gets it. It tries again while edged mends the file."""
        http = self.config["http"]
        address = f"http://{http['listen']}/events?limit=10000"
        request = urllib.request.Request(address, headers={"Authorization": f"Bearer {http['token']}"})

        def listed() -> tuple[list[dict]] | None:
            with suppress(OSError, HTTPException), urllib.request.urlopen(request, timeout=60) as answer:
                return (json.load(answer),)
            return None

        return wait_for(listed, "GET /events to be answered")[0]

    def sample(self) -> Sample | None:
        """None if a worker ends while it is being read."""
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            processes = self._lasting()
            return Sample(
                memory_mib=sum(usage.anonymous_mib(process.pid) for process in processes),
                descriptors=sum(process.num_fds() for process in processes)
                - self._passing_files(processes[0]),
                threads=sum(process.num_threads() for process in processes),
                log_bytes=self.log_path.stat().st_size,
            )
        return None

    def read_history(self) -> History:
        """While edged is down."""
        listing = edged("events", "--json", "-c", self.path)
        assert listing.returncode == 0, f"edged events failed: {listing.stderr}"
        rows = map(json.loads, listing.stdout.splitlines())
        return History([row for row in rows if row["type"] != "alert"], self.files.counts(LINE))

    def _lasting(self) -> list[psutil.Process]:
        """Its processes, without the short-lived ones that send an alert or read the config."""
        found = []
        for process in usage.family(self.process.pid):
            with suppress(psutil.NoSuchProcess):
                found += [] if "edged.core.child" in " ".join(process.cmdline()) else [process]
        return found

    def _passing_files(self, daemon: psutil.Process) -> int:
        """Those that come and go: one clip under way, and what SQLite keeps for its next readers."""
        paths = [Path(file.path) for file in daemon.open_files()]
        spare = max(0, paths.count(self.state_dir / DATABASE) - 1)
        return any(path.suffix == ".mp4" for path in paths) + min(spare, LOG_READERS)

    def _catches_sighup(self) -> bool:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        caught = next(int(line.split()[1], 16) for line in lines if line.startswith("SigCgt"))
        return bool(caught >> (signal.SIGHUP - 1) & 1)

"""Programs that a test starts, freezes and ends."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count

from tests.support.waiting import wait_for

_ports = count(os.getpid() * 211)


def free_port():
    """Below the range that the kernel gives to clients, so it stays free while its server is down."""
    while True:
        port = 10000 + next(_ports) % 22000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def edged(*arguments, **options):
    """Runs the command to its end."""
    command = [sys.executable, "-m", "edged", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=500, **options)


class Process:
    def __init__(self, command, log_path, port=None, env=None):
        self.command, self.log_path, self.port, self.env = list(map(str, command)), log_path, port, env
        self.process = None

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (self.env or {}),
            )
        if self.port:
            wait_for(lambda: listens(self.port), lambda: f"{self.command[0]} to listen:\n{self.log}")
        return self

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log, lambda: f"{text!r} in:\n{self.log}")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        """Ends it politely, and gives its exit status."""
        self.thaw()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

"""One hook process, from the daemon's side."""

import json
import socket
import subprocess
import sys
from contextlib import suppress

from edged.config.hook import HookFunction
from edged.core.payloads import Json, dumps
from edged.outputs.hook import host

MAX_CALL_S = 60.0  # For loading the file, too.
EXIT_S = 0.5  # For its own tidying up, such as switching a relay off.
MAX_KILL_S = 5.0


class HookRaised(Exception):
    """The hook raised an exception, or its file cannot be read. The message says which, and where."""


class HookLost(Exception):
    """The process has hung or died. The message says which."""


class HookProcess:
    """Runs `host.py`. The thread that makes it must outlive it, since the process ends with that thread."""

    def __init__(self, function: HookFunction) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            arguments = [str(function.file), function.name, str(theirs.fileno())]
            command = [sys.executable, "-uPB", host.__file__, *arguments]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._socket.settimeout(MAX_CALL_S)
        self._answers = self._socket.makefile("rb")

    @property
    def alive(self) -> bool:
        """Whether the process is still there."""
        return self._process.poll() is None

    def wait_loaded(self) -> None:
        """Waits until the file has been run."""
        self._exchange(b"")

    def call(self, event: Json, state: Json) -> None:
        """Calls the function with an event and its camera's state, and waits until it returns."""
        self._exchange(dumps([event, state]).encode() + b"\n")

    def interrupt(self) -> None:
        """Ends the call that another thread is waiting for."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Lets the process end by itself, or else kills it. The programs that it has started end too."""
        self.interrupt()
        try:
            self._process.wait(EXIT_S)
        except subprocess.TimeoutExpired:
            self._process.send_signal(host.END_SIGNAL)
            with suppress(subprocess.TimeoutExpired):  # A program that is stuck in a driver dies late.
                self._process.wait(MAX_KILL_S)
        self._answers.close()
        self._socket.close()

    def _exchange(self, line: bytes) -> None:
        try:
            if line:
                self._socket.sendall(line)
            failure = json.loads(self._answers.readline(1000))
        except TimeoutError:
            raise HookLost(f"did not return in {MAX_CALL_S:g} s, and was stopped") from None
        except (OSError, ValueError):
            raise HookLost("ended its process") from None
        if failure:
            raise HookRaised(failure)

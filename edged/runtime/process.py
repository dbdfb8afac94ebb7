"""Worker processes, from the daemon's side: starting or forking one, messages, and its end.

Spares are started ahead of need: one while the daemon imports, and its forks for further models.
"""

import ctypes
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edged.core.errors import ModelError
from edged.core.model import Tensor
from edged.core.watchdog import MAX_STALL_S, heartbeat
from edged.runtime import worker

_PIPE_BYTES = 2**16
_GRACE_S = 0.3
_FORK_TIMEOUT_S = 10.0

# Delegates read variables of their own, so all others are passed on.
_PRIVATE_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|MQTT|^NOTIFY_|^WATCHDOG_", re.I)
_URL = re.compile(r"\w://")

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.005
_LIBC = ctypes.CDLL(None, use_errno=True)

RUNTIMES = ("ai_edge_litert", "tflite_runtime", "tensorflow")  # The first that imports is used.
_START_TIMEOUT_S = 180.0

log = logging.getLogger(__name__)


class WorkerFailure(Exception):
    """A failure of a worker process. Its text is the bare reason."""


class Refused(WorkerFailure):
    """The runtime raised an exception of this `kind`. The process lives on."""

    def __init__(self, reason: str, kind: str) -> None:
        super().__init__(reason)
        self.kind = kind


class FailedCheck(WorkerFailure):
    """The model ran, and failed its self-check with this `error`. The process lives on."""

    def __init__(self, error: ModelError) -> None:
        super().__init__(str(error))
        self.error = error


class Lost(WorkerFailure):
    """The process is of no more use."""


class Hung(Lost):
    """The process did not answer in time."""


class Died(Lost):
    """The process ended, with this status and this last output."""

    def __init__(self, status: int | None, output: str) -> None:
        super().__init__(f"its worker {_ending(status)}")
        self.status, self.output = status, output


def as_failure(error: Exception) -> WorkerFailure:
    """Treats any other error, such as no memory for an answer, as the loss of the worker."""
    return error if isinstance(error, WorkerFailure) else Lost(f"its worker was given up after {error!r}")


class WorkerProcess:
    """A worker process and the channel to it. It dies with the thread that made it.

    With `fork_of`, it is a copy of that worker, which must hold no model. It then dies with the main thread.
    """

    _process: "subprocess.Popen[bytes] | AdoptedChild"

    def __init__(self, python: str | None, fork_of: "WorkerProcess | None" = None) -> None:
        ours, theirs = socket.socketpair()
        # Neither end blocks, so a talkative runtime loses output and never waits or fills memory.
        self._output_pipe, output_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._channel = worker.Channel(ours)
        for end in (ours, theirs):
            end.setblocking(True)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
        try:
            if fork_of:
                self._process = self._fork(fork_of, theirs.fileno(), output_end)
            else:
                self._process = _spawn(python, theirs.fileno(), output_end)
        except (OSError, WorkerFailure):
            ours.close()
            os.close(self._output_pipe)
            raise
        finally:
            theirs.close()
            os.close(output_end)

    def send(
        self, message: dict[str, Any], timeout_s: float, tensors: Sequence[Tensor] = (), fd: int | None = None
    ) -> None:
        """Sends a message. The timeout covers the answer too."""
        self._channel.deadline = time.monotonic() + timeout_s
        with self._waiting():
            self._channel.send(message, tensors)
            if fd is not None:
                socket.send_fds(self._channel.connection, [b"\0"], [fd])

    def receive(self) -> tuple[dict[str, Any], list[Tensor]]:
        """Waits for the answer. Raises Refused if the runtime raised an exception."""
        with self._waiting():
            answer, tensors = self._channel.receive()
        self._read_output()  # Only what it writes as it dies is of use.
        if "error" in answer:
            raise Refused(answer["error"], answer["kind"])
        return answer, tensors

    def call(self, message: dict[str, Any], timeout_s: float, fd: int | None = None) -> dict[str, Any]:
        """Sends a message, and waits for the answer."""
        self.send(message, timeout_s, fd=fd)
        return self.receive()[0]

    def check_alive(self) -> None:
        """Raises Died if the process has ended."""
        if self._process.poll() is not None:
            raise self._death()

    def hang_up(self) -> None:
        """From any thread: tells the worker to end, and wakes whoever waits for it."""
        with suppress(OSError):
            self._channel.connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Ends the process, by force if need be."""
        self.hang_up()
        if self._wait() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # `python:` may name a wrapper script.
            self._wait(1.0)  # One that is stuck in a driver is left behind.
        self._channel.connection.close()
        os.close(self._output_pipe)

    def _fork(self, original: "WorkerProcess", connection: int, output: int) -> "AdoptedChild":
        with _adopting_orphans():  # So that the fork outlives its original.
            original.send({"do": "fork"}, _FORK_TIMEOUT_S)
            socket.send_fds(original._channel.connection, [b"\0"], [connection, output])
            original.receive()
        self._channel.deadline = original._channel.deadline
        return AdoptedChild(self._channel.receive()[0]["pid"])

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Turns the channel's errors into the worker's failures. The watchdog allows for its timeout."""
        heartbeat(max(0.0, (self._channel.deadline or 0) - time.monotonic()) + MAX_STALL_S)
        try:
            yield
        except BlockingIOError:
            raise Hung("its worker stopped answering") from None
        except (EOFError, OSError):
            self._wait()
            raise self._death() from None

    def _wait(self, timeout_s: float = _GRACE_S) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        return self._process.returncode

    def _death(self) -> Died:
        return Died(self._process.returncode, self._read_output().decode(errors="replace"))

    def _read_output(self) -> bytes:
        try:
            return os.read(self._output_pipe, _PIPE_BYTES)
        except BlockingIOError:
            return b""


def _spawn(python: str | None, connection: int, output: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [python or sys.executable, Path(worker.__file__).resolve(), str(connection)],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=[connection],
        env=_environment(foreign=python is not None),
        process_group=0,
    )


def _ending(status: int | None) -> str:
    if status is None:
        return "ended"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"


def _environment(foreign: bool) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (_PRIVATE_NAME.search(name) or _URL.search(value))
    }
    if foreign:
        environment.pop("PYTHONPATH", None)
        environment.pop("PYTHONHOME", None)
    # numpy only carries tensors there, so its pool of threads would be pure cost.
    return environment | {"OPENBLAS_NUM_THREADS": "1"}


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Meanwhile, a descendant whose parent ends becomes a child of the main thread. Raises OSError."""
    if _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        raise OSError(ctypes.get_errno(), "this system lets no process adopt another")
    try:
        yield
    finally:
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


class AdoptedChild:
    """An adopted process, with those methods of subprocess.Popen that wait for its end."""

    def __init__(self, pid: int) -> None:
        """Raises OSError if it is no child of this process."""
        self.pid = pid
        self.returncode: int | None = None
        self.poll()

    def poll(self) -> int | None:
        """Gives its exit status, or None while it runs."""
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode

    def wait(self, timeout: float) -> int:
        """Gives its exit status, or raises subprocess.TimeoutExpired."""
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(_POLL_S)
        return status


def start_spare() -> WorkerProcess:
    """Starts a worker ahead of need. Call it on the main thread, since a worker dies with its thread."""
    process = WorkerProcess(None)
    _send_start(process)
    return process


def multiplied(spare: WorkerProcess, count: int) -> list[WorkerProcess]:
    """Makes up to `count` spares of one. They share the memory that Python, numpy and the runtime take.

    A failure only means fewer spares. If it has a lasting cause, the next worker will report that.
    """
    workers, spares = [spare], []
    try:
        spare.receive()
        while len(workers) < count:
            workers.append(WorkerProcess(None, fork_of=spare))
    except (WorkerFailure, OSError) as failure:
        log.debug("the workers will not share their memory: %s", failure)
        workers.pop(0).close()  # It may be in the middle of a message.
    for process in workers:
        try:
            _send_start(process)
            spares.append(process)
        except Lost:
            process.close()
    return spares


def _send_start(process: WorkerProcess) -> None:
    process.send({"do": "start", "runtimes": RUNTIMES}, _START_TIMEOUT_S)

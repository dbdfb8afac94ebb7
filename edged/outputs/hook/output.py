"""The output that gives each event to the user's `on_event` function, and the process that runs it."""

import json
import math
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from edged.config.hook import HookFunction
from edged.core.backoff import Backoff
from edged.core.files import stamps
from edged.core.payloads import Json, dumps
from edged.core.problems import PASSING_S
from edged.core.watchdog import heartbeat, start_thread
from edged.events.log import StoredEvent
from edged.outputs.hook import host
from edged.outputs.output import Device, Output

MAX_CALL_S = 60.0  # For loading the file, too.
EXIT_S = 0.5  # For its own tidying up, such as switching a relay off.
MAX_KILL_S = 5.0
PART = "on_event"
MAX_WAITING_EVENTS = 100_000
SLOW_S = 10.0  # From an event's arrival until the hook has returned from it.
FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 300.0  # For a hook that cannot be loaded.

# The state of a camera that has left the config. Its last events still come, and must find the usual keys.
_NOTHING_IN_VIEW: Json = {"objects": {}, "zones": {}, "lines": {}, "label": None}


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


class HookOutput(Output):
    """Calls the hook with one event at a time, in order, from a thread of its own.

    A saved edit of the hook's file starts it anew, and ends a call that has been slow.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._cursor = device.log.cursor("hook")
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._process: HookProcess | None = None
        self._loaded: object = None  # The version of the function that the process runs.
        self._retry = Backoff(FIRST_RETRY_S, LONGEST_RETRY_S)
        self._behind_since: float | None = None
        self._behind_by = 0  # The events that were waiting then, and that it has yet to get through.
        self._calls = self._errors = 0
        self._closing = False
        device.problems.watch(PART, self._slowness, "slow")

    @property
    def idle(self) -> bool:
        """Whether the hook has had every event, or cannot be loaded."""
        return not (self._cursor.waiting and self._retry.is_due)

    def configure(self) -> None:
        """Starts the thread for the first hook. The events that wait for a hook go when it is removed."""
        if self._function:
            self._cursor.open(MAX_WAITING_EVENTS)
            self._thread = self._thread or start_thread(PART, self._run)
        else:
            self._cursor.discard()
            self._interrupt()
        self._wake.set()

    def supervise(self) -> None:
        """Wakes the thread when the hook has been edited or has ended, or is due for another try."""
        is_edited, process = self._loaded != self._version(), self._process
        if is_edited and self._slowness():
            self._interrupt()
        needs_loading = not process.alive if process else self._function and self._retry.is_due
        if is_edited or needs_loading or self._cursor.waiting:
            self._wake.set()

    def stored(self, events: Sequence[StoredEvent]) -> None:
        """Wakes the thread."""
        self._wake.set()

    def health(self) -> Json:
        """Its calls and errors, and the events that wait for it or were given up."""
        events = {"waiting": self._cursor.waiting, "dropped": self._cursor.dropped}
        return {PART: {"calls": self._calls, "errors": self._errors, **events}} if self._function else {}

    def close(self, deadline: float) -> None:
        """Gives the hook until then for the events that wait. It gets the others at the next start."""
        if self._thread:
            while not self.idle and time.monotonic() < deadline:
                time.sleep(0.02)
            self._closing = True
            self._interrupt()
            self._wake.set()
            self._thread.join(EXIT_S + 0.1)

    @property
    def _function(self) -> HookFunction | None:
        return None if self._closing else self._device.config.on_event

    def _version(self) -> object:
        return (function := self._function) and (function, stamps([function.file]))

    def _slowness(self) -> str | None:
        since, function = self._behind_since, self._function
        if function and since is not None and time.monotonic() - since > SLOW_S:
            return f"{function} is over {SLOW_S:g} s behind; have it return sooner, or start a thread"
        return None

    def _interrupt(self) -> None:
        if process := self._process:
            process.interrupt()

    def _run(self) -> None:
        while not self._closing:
            heartbeat(3 * MAX_CALL_S)
            self._wake.clear()
            self._keep_loaded()
            if self._process and (waiting := self._cursor.read(0, 1)):
                self._call(self._process, waiting[0][0], waiting[0][1].published())
            else:
                self._behind_since, self._behind_by = None, 0
                heartbeat(math.inf)
                self._wake.wait()
        self._stop_process()

    def _keep_loaded(self) -> None:
        if (version := self._version()) != self._loaded:
            self._stop_process()
            self._loaded, self._behind_by = version, 0
            self._retry.reset()
            self._device.problems.report(PART, None)
        elif self._process and not self._process.alive:
            self._give_up("ended its process")
        if (function := self._function) and not self._process and self._retry.is_due:
            self._behind_since = time.monotonic()
            try:
                self._process = HookProcess(function)
                self._process.wait_loaded()
            except (HookLost, HookRaised, OSError) as error:
                self._give_up(f"cannot be loaded: it {error}")

    def _call(self, process: HookProcess, position: int, event: Json) -> None:
        if event["type"] == "alert":
            self._behind_by -= 1
            self._cursor.acknowledge(position)
            return
        if self._behind_by <= 0:
            self._behind_since, self._behind_by = time.monotonic(), self._cursor.waiting
        try:
            process.call(event, self._device.state(event["camera"]) or _NOTHING_IN_VIEW)
            self._retry.reset()
        except HookRaised as error:
            self._fail(str(error))
        except HookLost as error:
            if self._closing:  # It was cut short, and gets the event again at the next start.
                return
            self._give_up(str(error))
        self._calls, self._behind_by = self._calls + 1, self._behind_by - 1
        self._cursor.acknowledge(position)

    def _give_up(self, words: str) -> None:
        self._stop_process()
        self._fail(words, self._retry.fail())

    def _fail(self, words: str, for_s: float = 0.0) -> None:
        self._errors += 1
        if function := self._function:
            self._device.problems.report(PART, f"{function} {words}", for_s=for_s + PASSING_S)

    def _stop_process(self) -> None:
        if self._process:
            self._process.close()
        self._process = None

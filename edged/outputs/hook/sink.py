"""The sink that gives each event to the user's `on_event` function."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from edged.config.hook import HookFunction
from edged.core.payloads import Json
from edged.outputs.hook.process import EXIT_S, HookLost, HookProcess, HookRaised
from edged.pipeline.output import Sink, StoredEvent

MAX_WAITING_EVENTS = 1000
SLOW_S = 10.0  # From an event's arrival until the hook has returned from it.
FAILURE_SHOWN_S = 60.0
RETRY_S = (1.0, 300.0)  # The first and the longest wait before a hook that failed to load is tried again.
_TICK_S = 0.5


class HookSink(Sink):
    """Calls the hook with one event at a time, in order, from a thread of its own.

    A saved edit of the hook's file starts it anew, and ends a call that has been slow.
    """

    def __init__(self, function: HookFunction, state: Callable[[str], Json]) -> None:
        self.function, self._state = function, state
        self._changed = threading.Condition()
        self._waiting: deque[tuple[float, Json]] = deque()
        self._process: HookProcess | None = None
        self._loaded: object = None  # The version of the function that the process runs.
        self._busy_since: float | None = None
        self._failure: tuple[float, str] | None = None  # Until when it is shown, and its words.
        self._retry_at, self._retry_s = 0.0, RETRY_S[0]
        self._calls = self._errors = self._dropped = 0
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="hook", daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        """Whether the hook has had every event, or cannot be loaded."""
        with self._changed:
            return self._busy_since is None and not (self._waiting and self._retry_at < time.monotonic())

    @property
    def problem(self) -> str | None:
        """What is wrong with the hook, or was in the last minute."""
        failure = self._failure
        if self._is_slow():
            return f"{self.function} is over {SLOW_S:g} s behind; have it return sooner, or start a thread"
        return f"{self.function} {failure[1]}" if failure and time.monotonic() < failure[0] else None

    def health(self) -> Json:
        """Its entry in `health`."""
        return {
            "calls": self._calls,
            "errors": self._errors,
            "waiting": len(self._waiting),
            "dropped": self._dropped,
        }

    def events(self, events: Sequence[StoredEvent]) -> None:
        """Queues the events. Past the bound, the oldest are dropped."""
        with self._changed:
            self._waiting += [(time.monotonic(), payload) for _, payload in events]
            while len(self._waiting) > MAX_WAITING_EVENTS:
                self._waiting.popleft()
                self._dropped += 1
            self._changed.notify()

    def tick(self) -> None:
        """Ends a slow call once the hook has been edited."""
        if self._is_slow() and (process := self._process) and self._loaded != self._version():
            process.interrupt()

    def close(self, timeout_s: float) -> None:
        """Gives the hook this long for the events that wait, and then stops it."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(max(0.0, timeout_s))
        with self._changed:
            self._waiting.clear()
        if process := self._process:
            process.interrupt()
        self._thread.join(EXIT_S + 0.1)

    def _is_slow(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > SLOW_S

    def _version(self) -> object:
        try:
            status = self.function.file.stat()
        except OSError:
            return self.function
        return self.function, status.st_ino, status.st_size, status.st_mtime_ns

    def _run(self) -> None:
        while not (self._closing and not (self._waiting and self._process)):
            self._keep_loaded()
            if self._process and (event := self._take()):
                self._call(self._process, event)
            self._busy_since = None
            with self._changed:
                self._changed.wait_for(lambda: self._closing or (self._waiting and self._process), _TICK_S)
        self._stop_process()

    def _take(self) -> Json | None:
        with self._changed:
            if not self._waiting:
                return None
            self._busy_since, event = self._waiting.popleft()
            return event

    def _keep_loaded(self) -> None:
        if (version := self._version()) != self._loaded:
            self._stop_process()
            self._loaded, self._failure, self._retry_at, self._retry_s = version, None, 0.0, RETRY_S[0]
        elif self._process and not self._process.alive:
            self._give_up("ended its process")
        if self._process or time.monotonic() < self._retry_at:
            return
        self._busy_since = time.monotonic()
        try:
            self._process = HookProcess(self.function)
            self._process.wait_loaded()
        except (HookLost, HookRaised, OSError) as error:
            self._give_up(f"cannot be loaded: it {error}")

    def _call(self, process: HookProcess, event: Json) -> None:
        try:
            process.call(event, self._state(event["camera"]))
            self._retry_s = RETRY_S[0]
        except HookRaised as error:
            self._fail(str(error))
        except HookLost as error:
            self._give_up(str(error))
        self._calls += 1

    def _give_up(self, words: str) -> None:
        self._stop_process()
        self._retry_at = time.monotonic() + self._retry_s
        self._fail(words, self._retry_s)
        self._retry_s = min(2 * self._retry_s, RETRY_S[1])

    def _fail(self, words: str, for_s: float = 0.0) -> None:
        self._errors += 1
        self._failure = time.monotonic() + for_s + FAILURE_SHOWN_S, words

    def _stop_process(self) -> None:
        if self._process:
            self._process.close()
        self._process = None

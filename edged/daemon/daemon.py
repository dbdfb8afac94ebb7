"""The daemon's main thread: it applies configs, carries out commands, and tells systemd how it is."""

import logging
import os
import queue
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edged.core import watchdog
from edged.core.commands import Command
from edged.core.errors import ConfigError, EdgedError
from edged.daemon.control import Control
from edged.daemon.reload.reloader import Outcome, Reloader
from edged.daemon.service import Service

MAX_STATUS_CHARACTERS = 900
TICK_S, QUICK_TICK_S = 1.0, 0.5
MAX_STOP_S = 4
MAX_MIGRATION_S = 3600  # How long systemd waits for the event log to open. A large old one is copied first.

log = logging.getLogger(__name__)


class Daemon:
    """The main loop. Other threads and signals only queue work, which it does one thing at a time."""

    def __init__(self, reloader: Reloader) -> None:
        self._reloader = reloader
        # Signal handlers may use a SimpleQueue. The limit on the rate of commands bounds it.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._notifier = Notifier()
        self._service: Service | None = None
        self._stopping = False
        reloader.wake = lambda: self._work.put(lambda: None)

    def run(self) -> None:
        """Runs until a signal stops it, or until every file has ended."""
        Control(self._reloader.path, self._queue_command)
        signal.signal(signal.SIGHUP, lambda *_: self._work.put(self._reloader.request))
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, self._on_stop_signal)
        self._notifier.status("loading models")
        try:
            while not self._stopping:
                if outcome := self._reloader.take_outcome():
                    self._on_outcome(outcome)
                self._reloader.advance(self._service.loaded if self._service else None)
                if self._service:
                    self._supervise(self._service)
                with suppress(queue.Empty):
                    self._work.get(timeout=self._tick_s())()
        finally:
            self._notifier.send("STOPPING=1")
            if self._service:
                self._service.close()
        log.info("stopped")

    def _tick_s(self) -> float:
        """How long to wait for work. It is less while a file is being saved, or if `health` is due sooner."""
        interval_s = self._service.device.config.health_interval_s if self._service else TICK_S
        return QUICK_TICK_S if self._reloader.is_change_pending or interval_s < TICK_S else TICK_S

    def _on_stop_signal(self, *_: object) -> None:
        self._work.put(self._stop)
        # A stuck part cannot hold it up: the last will says `offline`, and the next start ends its tracks.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
        signal.alarm(MAX_STOP_S)

    def _stop(self) -> None:
        self._stopping = True

    def _queue_command(self, command: Command) -> None:
        self._work.put(partial(self._run_command, command))

    def _run_command(self, command: Command) -> None:
        if self._service:
            self._service.commands.run(command)
        elif command.name == "reload":
            self._reloader.request(lambda error: command.reply(ConfigError(error) if error else {}))
        else:
            command.reply(EdgedError("the daemon is still starting; try again"))

    def _on_outcome(self, outcome: Outcome) -> None:
        error, loaded = outcome.error, outcome.loaded
        if self._service:
            error = self._service.reload(loaded) if loaded else error
        elif loaded:
            self._notifier.send(f"EXTEND_TIMEOUT_USEC={MAX_MIGRATION_S * 10**6}")
            self._service = Service(loaded, error is not None, self._reloader, self._queue_command)
            error = error and f"{error}\nThe last good config runs instead."
        else:
            self._notifier.status(f"invalid configuration: {error}")
            raise ConfigError(error)
        self._service.device.problems.report("config", error)
        self._supervise(self._service)
        self._notifier.send("READY=1")
        for caller in outcome.callers:
            caller(error)

    def _supervise(self, service: Service) -> None:
        is_done = service.finished  # Asked first, since `health` may be due at every tick.
        service.supervise()
        self._notifier.status(service.status_line())
        if not watchdog.stalled():
            self._notifier.feed_watchdog()
        if is_done:
            log.info("every file has ended")
            self._stop()


class Notifier:
    """Tells systemd that edged is ready, alive or stopping, as sd_notify(3) does. Otherwise it is idle."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child process speaks for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._watchdog_s = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6
        self._status = ""
        self._fed_at = float("-inf")

    def send(self, message: str) -> None:
        """Sends one message, such as READY=1. A failure is ignored."""
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
                notify.settimeout(1)
                notify.connect(self._address)
                notify.send(message.encode(errors="replace"))

    def status(self, text: str) -> None:
        """Sets the line that `systemctl status` shows."""
        if text != self._status:
            self._status = text
            self.send(f"STATUS={'; '.join(text.splitlines())[:MAX_STATUS_CHARACTERS]}")

    def feed_watchdog(self) -> None:
        """Tells the watchdog that all is well, at most four times in its interval."""
        if self._watchdog_s and time.monotonic() - self._fed_at >= self._watchdog_s / 4:
            self._fed_at = time.monotonic()
            self.send("WATCHDOG=1")

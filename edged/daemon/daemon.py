"""The daemon's main thread: it applies configs, carries out commands, and watches over the parts."""

import logging
import os
import queue
import signal
import time
from collections.abc import Callable
from functools import partial

from edged import __version__
from edged.core.errors import ConfigError, EdgedError
from edged.core.payloads import Json
from edged.daemon import undrawn
from edged.daemon.control import Answer, Control
from edged.daemon.health import Health, status_line
from edged.daemon.notify import Notifier
from edged.daemon.outputs import DaemonOutputs
from edged.daemon.parts import Parts, camera_entries
from edged.daemon.problems import ProblemLog
from edged.daemon.reload import last_good
from edged.daemon.reload.loaded_config import LoadedConfig
from edged.daemon.reload.probation import TRIAL_S, BrokerProbation
from edged.daemon.reload.reloader import Outcome, Reloader
from edged.daemon.reload.saver import LastGoodSaver
from edged.daemon.services import Services
from edged.daemon.view import DaemonView
from edged.outputs.mqtt.commands import Command

TICK_S = 0.5
LISTEN_RETRY_S = 5.0
MAX_STOP_S = 4

log = logging.getLogger(__name__)


class Daemon:
    """The main loop. Other threads and signals only queue work, which it does one thing at a time."""

    _probation: BrokerProbation

    def __init__(self, reloader: Reloader) -> None:
        self._reloader, self._path = reloader, reloader.path
        # Signal handlers may use a SimpleQueue. The limit on the rate of commands bounds it.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._notifier, self._health, self._problem_log = Notifier(), Health(), ProblemLog()
        reloader.wake = self._queued(lambda: None)
        self._view = DaemonView(self._health)
        self._services = Services(self._view)
        self._saver = LastGoodSaver()
        self._parts: Parts | None = None
        self._rejection: str | None = None
        self._listen_failure: str | None = None
        self._listen_again_at = 0.0
        self._connected = self._stopping = False

    def run(self) -> None:
        """Runs until a signal stops it, or until every file has ended."""
        Control(self._path, self._queued(self._on_control))
        signal.signal(signal.SIGHUP, lambda *_: self._work.put(self._reloader.request))
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, self._on_stop_signal)
        self._notifier.status("loading models")
        try:
            while not self._stopping:
                if outcome := self._reloader.take_outcome():
                    self._on_outcome(outcome)
                self._reloader.advance(self._parts.candidate if self._parts else None)
                if self._parts:
                    self._supervise(self._parts)
                try:
                    self._work.get(timeout=TICK_S)()
                except queue.Empty:
                    continue
        finally:
            self._notifier.send("STOPPING=1")
            self._services.close()
            if self._parts:
                self._parts.close()
            self._saver.finish()
        log.info("stopped")

    def _queued(self, handler: Callable[..., None]) -> Callable[..., None]:
        return lambda *arguments: self._work.put(partial(handler, *arguments))

    def _on_stop_signal(self, *_: object) -> None:
        self._work.put(self._stop)
        # A stuck part cannot hold it up: the last will says `offline`, and the next start ends its tracks.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
        signal.alarm(MAX_STOP_S)

    def _stop(self) -> None:
        self._stopping = True

    def _on_outcome(self, outcome: Outcome) -> None:
        error, candidate = outcome.error, outcome.candidate
        if self._parts is None:
            if candidate is None:
                self._notifier.status(f"invalid configuration: {error}")
                raise ConfigError(error)
            self._parts = self._start(candidate, is_last_good=error is not None)
            error = error and f"{error}\nThe last good config runs instead."
        elif candidate:
            error = self._reload(self._parts, candidate)
        self._rejection = error
        self._supervise(self._parts)
        self._notifier.send("READY=1")
        for caller in outcome.callers:
            caller(error)

    def _start(self, candidate: LoadedConfig, is_last_good: bool) -> Parts:
        config = candidate.config
        saved, broker_worked = last_good.load(self._path, config.state_dir) or (None, False)
        self._probation = BrokerProbation(config, saved.config if saved and broker_worked else None)
        outputs = DaemonOutputs(config, self._queued(self._on_command), self._services.predict)
        parts = self._view.parts = Parts(candidate, outputs)
        self._listen(parts)  # First, so that whoever hears `online` finds the server there.
        self._apply(parts, candidate)
        self._saver.candidate = None if is_last_good else candidate
        log.info("edged %s runs %s as the device %s", __version__, self._path, config.device)
        return parts

    def _reload(self, parts: Parts, candidate: LoadedConfig) -> str | None:
        running = parts.candidate
        try:
            if not self._listen_failure or candidate.config.http != running.config.http:
                self._services.listen(candidate.config.http)
                self._listen_failure = None
        except EdgedError as error:
            candidate.close(but_for=running)
            return str(candidate.file.error([(("http", "listen"), str(error))]))
        self._apply(parts, candidate)
        self._saver.candidate = candidate
        if (candidate.file.content, candidate.digests) != (running.file.content, running.digests):
            log.info("applied %s", self._path)
        return None

    def _apply(self, parts: Parts, candidate: LoadedConfig) -> None:
        logging.getLogger("edged").setLevel(candidate.config.log_level.upper())
        self._probation.want(candidate.config)
        parts.outputs.configure(self._probation.config, camera_entries(candidate))
        parts.apply(candidate)

    def _listen(self, parts: Parts) -> None:
        """Tries to start the HTTP server. At boot its address may not exist yet, so this is retried."""
        self._listen_again_at = time.monotonic() + LISTEN_RETRY_S
        try:
            self._services.listen(parts.candidate.config.http)
            self._listen_failure = None
        except EdgedError as error:
            self._listen_failure = str(error)

    def _on_command(self, command: Command) -> None:
        parts = self._parts
        assert parts  # The broker is one of them.
        if command.name == "reload":
            self._reloader.request(lambda error: parts.outputs.reply(command, error))
            return
        if command.name == "infer":
            parts.infer(command)
            return
        try:
            parts.carry_out(command)
            error = None
        except EdgedError as failure:
            error = str(failure)
        self._supervise(parts)  # So that the reply comes after the status that it changed.
        parts.outputs.reply(command, error)

    def _on_control(self, request: str, answer: Answer) -> None:
        if request == "reload":
            self._reloader.request(lambda error: answer({"error": error}))
        elif self._parts and request == "history":
            self._parts.outputs.flush_history(answer)
        elif self._parts and request.startswith("accept_view "):
            answer(self._accept_view(self._parts, request.partition(" ")[2] or None))
        elif self._parts and request.startswith(undrawn.REQUEST):
            answer(undrawn.picture_answer(request, self._view.config, self._view.latest))
        elif self._parts:
            answer(self._health.payload(self._parts))
        else:
            answer({"refused": "the daemon is still starting; try again"})

    def _accept_view(self, parts: Parts, camera: str | None) -> Json:
        try:
            parts.carry_out(Command(None, "accept_view", camera))
        except EdgedError as error:
            return {"refused": str(error)}
        self._supervise(parts)
        return {}

    def _supervise(self, parts: Parts) -> None:
        self._follow_broker(parts)
        if self._listen_failure and time.monotonic() >= self._listen_again_at:
            self._listen(parts)
        if parts.outputs.outbox.owns_folder and not self._probation.undecided:
            self._saver.keep(broker_worked=self._probation.passed)
        parts.follow_timetable()
        if publisher := parts.outputs.publisher:
            for name, camera in parts.cameras.items():
                publisher.camera_status(name, camera.status)
        parts.keep_views()
        if sink := parts.outputs.history_sink:
            sink.watch(parts.watched())

        stalled = parts.stalled()
        problems = self._problems(parts) | dict.fromkeys(stalled, "its loop is stuck; edged needs a restart")
        self._problem_log.update(problems, time.monotonic())
        self._health.problems = problems
        done = parts.finished and parts.outputs.idle  # Asked first, since `health` may be due at every tick.
        self._health.publish_if_due(parts)
        self._notifier.status(status_line(parts, problems))
        if not stalled:
            self._notifier.feed_watchdog()
        if done:
            log.info("every file has ended")
            self._stop()

    def _follow_broker(self, parts: Parts) -> None:
        publisher = parts.outputs.publisher
        # Having no broker counts as reaching it, so that `mqtt: false` passes its probation.
        was_connected, self._connected = self._connected, publisher is None or publisher.connected
        if self._connected and not was_connected:
            for camera in parts.cameras.values():
                camera.look_again()  # Subscribers should not have to wait for something to move.
        if self._probation.observe(self._connected, publisher.problem if publisher else None):
            parts.outputs.configure(self._probation.config)

    def _problems(self, parts: Parts) -> dict[str, str]:
        rejection = self._rejection
        if self._probation.failure and not rejection:
            reason = (
                f"no connection in {TRIAL_S:g} s, so the old settings are in use: {self._probation.failure}"
            )
            rejection = str(parts.candidate.file.error([(("mqtt",), reason)]))
        throttled = "the board is throttled; check its power supply and cooling"
        found = {
            "config": rejection,
            **dict(parts.problems()),
            "http": self._listen_failure,
            "state_dir": self._saver.problem,
            "system": throttled if self._health.throttled else None,
        }
        return {part: message for part, message in found.items() if message}

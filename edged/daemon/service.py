"""All that runs once a config is loaded: the event log, the cameras and the outputs, joined together."""

import gc
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

from edged import __version__
from edged.core.commands import Command
from edged.core.errors import EdgedError
from edged.core.files import make_private
from edged.core.memory import return_free_memory
from edged.core.payloads import Json, timestamp
from edged.core.problems import ProblemLog, Problems
from edged.daemon.cameras import Cameras
from edged.daemon.commands import REMOTE, Commands
from edged.daemon.reload.last_good import LastGoodSaver, with_working_broker
from edged.daemon.reload.loaded_config import LoadedConfig
from edged.daemon.reload.probation import BrokerProbation
from edged.daemon.reload.reloader import Reloader
from edged.daemon.system import System
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.model.model import Model
from edged.outputs.alerts.output import AlertsOutput
from edged.outputs.dispatcher import Dispatcher
from edged.outputs.hook.output import HookOutput
from edged.outputs.media.output import MediaOutput
from edged.outputs.mqtt.output import MqttOutput
from edged.outputs.output import Device
from edged.outputs.web.output import WebOutput

FLUSH_S = 2.5  # How long a stop waits for the disk and the outputs.

_STATE_FILES = ("*.sqlite3*", "*.ballast", "state.json", "media", "views", "last-good")

log = logging.getLogger(__name__)


class Service:
    """The running parts. Starting and reloading apply a config by the same code. For the main thread."""

    def __init__(
        self, loaded: LoadedConfig, is_last_good: bool, reloader: Reloader, run: Callable[[Command], None]
    ) -> None:
        self.loaded, config, problems = loaded, loaded.config, Problems()
        problems.report("config", None)  # So that it comes first.
        self._started, self._problem_log = time.monotonic(), ProblemLog()
        self._system = System(config.state_dir)
        problems.watch("system", self._system.problem)
        self._probation = BrokerProbation(config, with_working_broker(loaded.file))
        # An earlier release followed the umask. The folder itself may hold other things, and so stays.
        for path in chain.from_iterable(map(config.state_dir.glob, _STATE_FILES)):
            make_private(path)
        event_log = EventLog(config, problems, SystemClocks())
        self.device = device = Device(
            config, reloader.path.absolute(), event_log, problems, self.health, run, REMOTE
        )
        self._mqtt = MqttOutput(device)
        # The server is first, so that whoever hears `online` finds it there.
        self._outputs = [WebOutput(device), MediaOutput(device), self._mqtt, HookOutput(device)]
        self._dispatcher = Dispatcher(self._outputs, event_log, problems)
        self._outputs.append(alerts := AlertsOutput(device, self._dispatcher))
        disk = ThreadPoolExecutor(1, "state_dir")  # For the files beside the log, which are written seldom.
        self._cameras, self._saver = Cameras(device, self._dispatcher, disk), LastGoodSaver(disk, problems)
        self.commands = Commands(device, self._dispatcher, self._mqtt, alerts, reloader, self.supervise)
        self._apply(loaded)
        self._saver.loaded = None if is_last_good else loaded
        log.info("edged %s runs %s as the device %s", __version__, reloader.path, config.device)

    @property
    def finished(self) -> bool:
        """Whether every camera is a file that has ended, and all that they showed has gone out."""
        return self._cameras.finished and self._dispatcher.idle

    def reload(self, loaded: LoadedConfig) -> str | None:
        """Switches to another config, or says why not."""
        running = self.loaded
        try:
            for output in self._outputs:
                output.claim(loaded.config)
        except EdgedError as error:
            loaded.close(but_for=running)
            return str(loaded.file.error([(error.key, error)]))
        self._apply(loaded)
        self._saver.loaded = loaded
        if (loaded.file.content, loaded.digests) != (running.file.content, running.digests):
            log.info("applied %s", loaded.file.path)
        return None

    def supervise(self) -> None:
        """Lets every part follow the time and the others. Call it often."""
        device, probation = self.device, self._probation
        # Having no broker counts as reaching it, so that `mqtt: false` passes its probation.
        if probation.observe(self._mqtt.connected or not self._mqtt.publisher, self._mqtt.problem):
            self._apply(self.loaded, is_new=False)
        if device.log.is_usable and not probation.undecided:
            self._saver.keep(broker_worked=probation.passed)
        self._system.measure(device.config.health_interval_s)  # Throttling is a problem too.
        self._cameras.supervise()
        for output in self._outputs:
            output.supervise()
        self._problem_log.update(device.problems.current(), time.monotonic())

    def health(self) -> Json:
        """The `health` payload as of now. Any thread may ask."""
        device, problems = self.device, self.device.problems.current()
        return {
            "state": "degraded" if problems else "ok",
            "problems": [{"part": part, "message": message} for part, message in problems.items()],
            "version": __version__,
            "time": timestamp(time.time()),
            "uptime_s": round(time.monotonic() - self._started),
            "system": self._system.measure(),
            "cameras": {name: camera.health() for name, camera in device.cameras.items()},
            "models": {name: model.health() for name, model in device.models.items()},
            **{key: entry for output in self._outputs for key, entry in output.health().items()},
            "output": {"dropped_results": self._dispatcher.dropped},
            "config": {
                "state": "rejected" if "config" in problems else "applied",
                "sha256": self.loaded.file.sha256,
            },
        }

    def status_line(self) -> str:
        """The one line that `systemctl status` shows."""
        reasons = {name: camera.coverage.status.reason for name, camera in self.device.cameras.items()}
        cameras = [f"{name} {reason or 'watching'}" for name, reason in reasons.items()]
        if problems := self.device.problems.current():
            told = [f"{part}: {message}" for part, message in problems.items()]
            return f"degraded: {'; '.join([*told, *cameras])}"
        broker = "broker connected" if self._mqtt.connected else "connecting to the broker"
        return f"ok: {', '.join([*cameras, broker if self._mqtt.publisher else 'no broker'])}"

    def close(self) -> None:
        """Stops the cameras, and stores and sends what is waiting, as far as a few seconds allow."""
        self.device.stop_serving()
        self._cameras.pause()
        self._dispatcher.close(time.monotonic() + FLUSH_S)
        self._cameras.join(time.monotonic() + 0.5)
        self._saver.finish()

    def _apply(self, loaded: LoadedConfig, is_new: bool = True) -> None:
        device, old, probation = self.device, self.loaded, self._probation
        logging.getLogger("edged").setLevel(loaded.config.log_level.upper())
        if is_new:
            probation.want(loaded.config)
        reverted = probation.failure and str(loaded.file.error([(("mqtt",), probation.failure)]))
        device.problems.report("config", reverted, "broker")
        for name in device.models.keys() - loaded.models.keys():
            device.problems.forget(f"models.{name}")
        self.loaded, device.models, device.config = loaded, loaded.models, probation.config
        self._dispatcher.writer.then(partial(device.log.configure, device.config))
        self._cameras.configure()
        for name, model in loaded.models.items():
            device.problems.watch(f"models.{name}", partial(_model_problem, model))
        for output in self._outputs:
            output.configure()
        self._cameras.serve()
        old.close(but_for=loaded)
        gc.collect()  # A camera and its feed refer to each other, and hold whole frames.
        return_free_memory()


def _model_problem(model: Model) -> str | None:
    return model.problem or model.guesses

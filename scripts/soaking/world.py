"""The daemon and all that is around it, on loopback."""

import random
import time
from contextlib import ExitStack, closing
from pathlib import Path

from scripts.soaking.camera import Camera
from scripts.soaking.device import Device
from scripts.soaking.disk import Disk
from scripts.soaking.ledger import Death, Ledger
from scripts.soaking.mqtt_wire import MqttWire
from scripts.soaking.observer import Observer
from scripts.soaking.proxy import Proxy
from scripts.soaking.rtsp_wire import Damage, RtspWire
from scripts.soaking.saved import SavedFiles
from tests.support.broker import AclMosquitto
from tests.support.receiver import Receiver
from tests.support.rtsp import RtspServer

LAP_S = 16


class World(ExitStack):
    def open(self, folder: Path, seed: int) -> None:
        self.ledger, self.damage = Ledger(), Damage(random.Random(seed))
        self.reports_due: list[float | None] = []  # For each, the time of the report of damage before it.
        self.broker = self.enter_context(AclMosquitto(folder / "broker"))
        self.rtsp = self.enter_context(RtspServer(folder / "rtsp"))
        self.disk = self._keep(Disk(folder / "disk"))
        self.saved = SavedFiles(self.disk.path / "state/media")
        self.camera = self._keep(Camera(self.rtsp.url(), folder, seed, LAP_S))
        self.broker_link = self._keep(Proxy(self.broker.port, self._new_mqtt_wire))
        self.camera_link = self._keep(Proxy(self.rtsp.port, lambda: RtspWire(self.damage)))
        self.observer = Observer(self.broker)
        source = f"rtsp://127.0.0.1:{self.camera_link.port}/camera"
        self.service = self.enter_context(Receiver())
        self.device = Device(
            folder, self.disk.path / "state", self.broker_link.port, source, self.service.address
        )
        self.enter_context(self.device)

    def record_death(self) -> None:
        is_unwritable = self.disk.is_full or self.disk.is_read_only
        self.ledger.deaths[self.device.life] = Death(self.device.files.events(), is_unwritable)
        self.ledger.alerts |= self.device.files.alerts()

    def _new_mqtt_wire(self) -> MqttWire:
        life = self.device.life

        def on_event(event: dict) -> None:
            self.saved.hear(event, time.monotonic())
            self.ledger.arrivals.append((life, event))

        return MqttWire(on_event)

    def _keep(self, part):
        return self.enter_context(closing(part))

"""Delivers the stored alerts to one address, in order, from a cursor and a thread of its own."""

import hashlib
import logging
import math
import threading
import time
from collections import Counter
from contextlib import nullcontext

from pydantic import SecretStr

from edged.config.alerts import AlertConfig
from edged.core.backoff import Backoff
from edged.core.payloads import Json
from edged.core.watchdog import heartbeat, start_thread
from edged.events.queries import MEDIA_FOLDER
from edged.events.rows import EventRow
from edged.outputs.alerts.rules import duration_words
from edged.outputs.alerts.services import Notification, place_of, send
from edged.outputs.output import Device

FOLDER = "alerts"  # Of the receipts, in the state folder.
MAX_WAITING_EVENTS = 500_000  # Of any type.
BATCH = 100
FIRST_RETRY_S, LONGEST_RETRY_S = 2.0, 120.0
LATE_S = 30.0
DROP_SHOWN_S = 86400.0
UNFIT, UNFIT_TRIES = (400, 413, 415, 422), 3  # After so many such answers, the picture is left out.

# Each delivery is a process. Those that are retries leave room for the services that work.
_deliveries, _retries = threading.Semaphore(4), threading.Semaphore(2)

log = logging.getLogger(__name__)


def cursor_name(address: SecretStr) -> str:
    """Stands for an address in the state folder. It is also the path of its receipts."""
    return f"{FOLDER}/{hashlib.sha256(address.get_secret_value().encode()).hexdigest()[:12]}"


class Sender:
    """One address. Thread-safe, and no method waits for the service."""

    def __init__(self, device: Device, address: SecretStr, counts: Counter[tuple[str, str]]) -> None:
        self._device, self._address, self._counts = device, address, counts
        self._name = cursor_name(address)
        self.cursor = device.log.cursor(self._name)
        self.cursor.open(MAX_WAITING_EVENTS)
        self._retry, self._unfit = Backoff(FIRST_RETRY_S, LONGEST_RETRY_S), 0
        self._wake, self._is_closed = threading.Event(), False
        self._failure: tuple[str, str, float] | None = None  # The alert, the words, and until when they show.
        start_thread("alerts", self._run)

    @property
    def idle(self) -> bool:
        """Whether it has sent all that it can for now."""
        return not (self.cursor.waiting and self._retry.is_due)

    def owes_alerts(self) -> bool:
        """Whether an alert may be among the events that wait. It may read the disk."""
        waiting, rows = self.cursor.waiting, self.cursor.read(0, BATCH)
        return len(rows) < waiting or any(row.type == "alert" for _, row in rows)

    def wake(self) -> None:
        """Has it look at what waits."""
        if not self.idle:
            self._wake.set()

    def problem(self, name: str) -> str | None:
        """Why that alert does not get through to this address, if it does not."""
        alert, (failed, words, until) = self._device.config.alerts.get(name), self._failure or ("", "", 0.0)
        if alert and failed == name and self._address in alert.send and time.monotonic() < until:
            return f"{place_of(self._address, alert.send)}: {words}; try: edged alerts test {name}"
        return None

    def close(self) -> None:
        """Ends its thread."""
        self._is_closed = True
        self._wake.set()

    def _run(self) -> None:
        while not self._is_closed:
            heartbeat(math.inf)  # It waits only for children, and each has a time limit.
            self._wake.wait()
            self._wake.clear()
            while not self._is_closed and self._retry.is_due and (rows := self.cursor.read(0, BATCH)):
                for position, row in rows:
                    if self._is_closed or (row.type == "alert" and not self._is_done(row)):
                        break
                    self._unfit = 0
                    self.cursor.acknowledge(position)

    def _is_done(self, row: EventRow) -> bool:
        """Sends an alert, unless it is not for this address or is too old. False calls for a retry."""
        config, payload, stamp = self._device.config, row.published(), dict(row.event().stamp or {})
        alert = config.alerts.get(name := payload["alert"])
        if not (alert and stamp and self._address in alert.send):  # A test has no stamp.
            return True
        if self._device.log.clock.age_s(stamp) > alert.retry_s:
            self._counts[name, "dropped"] += 1
            words = f"an alert was dropped, unsent after {duration_words(alert.retry_s)}"
            self._failure = name, words, time.monotonic() + DROP_SHOWN_S
            log.warning("alerts.%s: %s: %s", name, place_of(self._address, alert.send), words)
            return True
        with _retries if self._retry.failures else nullcontext(), _deliveries:
            answer = send(
                self._address, self._notification(alert, payload, stamp), config.state_dir / self._name
            )
        if answer.is_sent:
            self._counts[name, "sent"] += 1
            self._failure = None
            self._retry.reset()
        else:
            self._failure = name, f"{answer.words}, and edged keeps trying", math.inf
            self._unfit += answer.status in UNFIT
            self._retry.fail()
        return answer.is_sent

    def _notification(self, alert: AlertConfig, payload: Json, stamp: Json) -> Notification:
        device, path, remark = self._device, payload.get("picture"), ""
        if (age_s := device.log.clock.age_s(stamp)) > LATE_S:
            fired = time.strftime("%H:%M:%S", time.localtime(time.time() - age_s))
            remark = f" (late: this was {duration_words(age_s)} ago, at {fired})"
        may_show = path and alert.picture and self._unfit < UNFIT_TRIES and device.still_to_mask(path) == ()
        picture = device.config.state_dir / MEDIA_FOLDER / str(path) if may_show else None
        return Notification.of(device.config.device, payload, picture, remark)

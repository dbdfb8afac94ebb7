"""Delivers the stored alerts to one address, from a cursor and a thread of its own."""

import hashlib
import logging
import math
import threading
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

from pydantic import SecretStr

from edged.config.alerts import AlertConfig
from edged.core.backoff import Backoff
from edged.core.watchdog import heartbeat, start_thread
from edged.events.queries import MEDIA_FOLDER
from edged.events.rows import EventRow
from edged.outputs.alerts.rules import duration_words
from edged.outputs.alerts.services import Notification, place_of, read_receipts, send
from edged.outputs.output import Device

FOLDER = "alerts"  # Of the receipts, in the state folder.
MAX_WAITING_EVENTS = 500_000  # Of any type.
BATCH = 100
MAX_AHEAD = 2000  # Alerts that are read past an unsent one. The receipts must hold twice as many.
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


@dataclass(eq=False)
class _Unsent:
    """An alert that waits for its first try, or for another."""

    name: str
    row: EventRow
    position: int  # In the cursor.
    number: int  # Among the alerts for this address.
    tries: int = 0
    unfit: int = 0  # How many of them had such an answer.
    refusal: str = ""


class Sender:
    """One address. Thread-safe, and no method waits for the service.

    First tries and retries each have a back-off, so that later alerts pass one that is refused. The cursor
    stays before the oldest unsent alert, and after a restart the receipts tell which have passed it.
    """

    def __init__(self, device: Device, address: SecretStr, counts: Counter[tuple[str, str]]) -> None:
        self._device, self._address, self._counts = device, address, counts
        self._receipts = device.config.state_dir / cursor_name(address)
        self._cursor = device.log.cursor(cursor_name(address))
        self._cursor.open(MAX_WAITING_EVENTS)
        self._first, self._retry = (Backoff(FIRST_RETRY_S, LONGEST_RETRY_S) for _ in range(2))
        self._unsent: list[_Unsent] = []
        self._position = self._number = 0  # Of the last event that was read, and of the last alert.
        self._held = 0  # The events that were read and still wait, behind an unsent alert.
        self._wake, self._is_closed = threading.Event(), False
        self._drops: dict[str, tuple[str, float]] = {}  # By alert: the words, and until when they show.
        start_thread("alerts", self._run)

    @property
    def idle(self) -> bool:
        """Whether it has sent all that it can for now."""
        return self._cursor.waiting == self._held and not self._next()

    def owes_alerts(self) -> bool:
        """Whether an alert may be among the events that wait. It may read the disk."""
        waiting, rows = self._cursor.waiting, self._cursor.read(0, BATCH)
        return len(rows) < waiting or any(row.type == "alert" for _, row in rows)

    def wake(self) -> None:
        """Has it look at what waits."""
        if not self.idle:
            self._wake.set()

    def problem(self, name: str) -> str | None:
        """Why that alert does not get through to this address, if it does not."""
        refusals = [(each.refusal, math.inf) for each in self._unsent if each.name == name and each.tries]
        words, until = refusals[-1] if refusals else self._drops.get(name, ("", 0.0))
        if (alert := self._rule(name)) and time.monotonic() < until:
            return f"{place_of(self._address, alert.send)}: {words}; try: edged alerts test {name}"
        return None

    def close(self) -> None:
        """Ends its thread."""
        self._is_closed = True
        self._wake.set()

    def _run(self) -> None:
        heartbeat(math.inf)  # It waits only for the disk and for children, and each child has a time limit.
        delivered = set(read_receipts(self._receipts))
        while self._wake.wait() and not self._is_closed:
            self._wake.clear()
            while not self._is_closed:
                waiting = self._cursor.waiting
                has_read, unsent = self._read(delivered), self._next()
                if not (has_read or unsent):
                    self._held = waiting if self._unsent else 0
                    break
                if unsent:
                    self._take_turn(unsent)
                before_unsent = (each.position - 1 for each in self._unsent)
                self._cursor.acknowledge(min(before_unsent, default=self._position))

    def _read(self, delivered: set[str]) -> bool:
        """Takes this address's alerts from the next events, if there are any. A test has no stamp."""
        if any(self._number - each.number >= MAX_AHEAD for each in self._unsent):
            return False
        rows = self._cursor.read(self._position, BATCH)
        for position, row in rows:
            self._position = position
            if row.type == "alert" and (event := row.event()).stamp and self._rule(name := event.alert or ""):
                self._number += 1
                if row.id not in delivered:
                    self._unsent.append(_Unsent(name, row, position, self._number))
        return bool(rows)

    def _next(self) -> _Unsent | None:
        """The alert whose turn it is. Among the new ones, those of a rule that is being refused come last."""
        refused = [each for each in self._unsent if each.tries]
        if refused and self._retry.is_due:
            return refused[0]
        new = [each for each in self._unsent if not each.tries] if self._first.is_due else []
        failing = {each.name for each in refused}
        return min(new, key=lambda each: each.name in failing, default=None)

    def _take_turn(self, unsent: _Unsent) -> None:
        """A refused alert stays first until it has had a try without its picture. Then it takes turns."""
        others = [each for each in self._unsent if each is not unsent]
        if self._is_done(unsent):
            self._unsent = others
        elif unsent.tries > UNFIT_TRIES:
            self._unsent = [*others, unsent]
        if not self._unsent:
            self._retry.reset()

    def _is_done(self, unsent: _Unsent) -> bool:
        """Sends an alert, unless it is no longer for this address or is too old. False calls for a retry."""
        if not (alert := self._rule(name := unsent.name)):
            return True
        if self._age_s(unsent) > alert.retry_s:
            self._counts[name, "dropped"] += 1
            words = f"an alert was dropped, unsent after {duration_words(alert.retry_s)}"
            self._drops[name] = words, time.monotonic() + DROP_SHOWN_S
            log.warning("alerts.%s: %s: %s", name, place_of(self._address, alert.send), words)
            return True
        is_in_doubt = unsent.tries or self._first.failures
        with _retries if is_in_doubt else nullcontext(), _deliveries:
            answer = send(self._address, self._notification(alert, unsent), self._receipts)
        if answer.is_sent:
            self._counts[name, "sent"] += 1
            self._drops.pop(name, None)
            self._first.reset()
            if is_in_doubt:  # The service is back.
                self._retry.reset()
            return True
        if self._retry.is_due:
            self._retry.fail()
        if answer.status in UNFIT:
            unsent.unfit += 1
        elif not unsent.tries:
            self._first.fail()
        unsent.refusal = f"{answer.words}, and edged keeps trying"
        unsent.tries += 1
        return False

    def _age_s(self, unsent: _Unsent) -> float:
        return self._device.log.clock.age_s(unsent.row.event().stamp or {})

    def _rule(self, name: str) -> AlertConfig | None:
        """The alert of that name, if it goes to this address."""
        alert = self._device.config.alerts.get(name)
        return alert if alert and self._address in alert.send else None

    def _notification(self, alert: AlertConfig, unsent: _Unsent) -> Notification:
        device, payload = self._device, unsent.row.published()
        path, remark = payload.get("picture"), ""
        if (age_s := self._age_s(unsent)) > LATE_S:
            fired = time.strftime("%H:%M:%S", time.localtime(time.time() - age_s))
            remark = f" (late: this was {duration_words(age_s)} ago, at {fired})"
        may_show = path and alert.picture and unsent.unfit < UNFIT_TRIES and device.still_to_mask(path) == ()
        picture = device.config.state_dir / MEDIA_FOLDER / str(path) if may_show else None
        return Notification.of(device.config.device, payload, picture, remark)

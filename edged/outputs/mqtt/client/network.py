"""Runs the thread that keeps a connection to the broker, for ever."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable

from edged.config.network import MqttConfig
from edged.core.backoff import Backoff
from edged.core.watchdog import heartbeat, start_thread
from edged.events.cursor import Cursor
from edged.outputs.mqtt.client import failures
from edged.outputs.mqtt.client.connect import Connector, Features
from edged.outputs.mqtt.client.delivery import Delivery, OverdueEvents
from edged.outputs.mqtt.client.failures import BrokerError, HungUp
from edged.outputs.mqtt.client.identity import client_id
from edged.outputs.mqtt.client.link import Link
from edged.outputs.mqtt.client.rate_limit import RateLimit
from edged.outputs.mqtt.client.refusals import Refusals
from edged.outputs.mqtt.client.send_queue import SendQueue
from edged.outputs.mqtt.client.unconfirmed import Bandwidth
from edged.outputs.mqtt.topics import Message, Topics

FIRST_RETRY_S = 0.25
MAX_RETRY_S = 4.0
STEADY_S = 8.0  # A connection that lasts this long has outlived a twin's next try.
HANG_UPS_OF_A_TWIN = 3
MAX_CONNECT_S = 300.0  # For the watchdog. A name lookup has no timeout of ours.
FLUSH_S = 1.0
CLOSE_S = 1.7
_TICK_S, _IDLE_TICK_S = 0.5, 3.0
_OVERDUE = "events have waited over a minute"

log = logging.getLogger(__name__)


class Network:
    """The connection to the broker. `on_message` runs on its thread, and must not block."""

    def __init__(
        self,
        config: MqttConfig,
        topics: Topics,
        cursor: Cursor,
        on_message: Callable[[Message], None],
    ) -> None:
        self.send_queue = SendQueue()
        self.subscriptions: set[str] = set()  # Replaced whole.
        self.bandwidth = Bandwidth()
        self.features = Features(config.retain, config.qos)  # Of the latest connection.
        self._config, self._topics, self._cursor = config, topics, cursor
        self._on_message = on_message
        self._client_id = config.client_id or client_id(topics.prefix, topics.device)
        will = Message(topics.of("status"), b"offline", qos=1, retain=True)
        self._connector = Connector(config, self._client_id, will)
        self._refusals, self._rate_limit, self._overdue = Refusals(), RateLimit(), OverdueEvents(cursor)
        self._delivered: dict[str, int] = {}
        self._link: Link | None = None
        self._failure: str | None = None
        self._has_searched = False
        self._retry = Backoff(FIRST_RETRY_S, MAX_RETRY_S)
        self._quick_hang_ups = 0
        self._closing = threading.Event()
        self._closing_since = math.inf
        self._final_messages: list[Message] = []
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Starts the thread."""
        self._thread = start_thread("mqtt", self._run)

    @property
    def connected(self) -> bool:
        """Whether the broker has accepted a connection that still holds."""
        return self._link is not None

    @property
    def idle(self) -> bool:
        """Whether it is connected, and the broker has all that was given."""
        link = self._link
        return bool(link and self.send_queue.empty and not self._cursor.waiting and link.settled)

    @property
    def problem(self) -> str | None:
        """What is wrong with the connection or with delivery, in words for `health`."""
        problem = self._connection_problem()
        if not self._overdue.found:
            return problem
        if problem:
            return f"{problem} ({_OVERDUE})"
        return f"{_OVERDUE}; the link or the broker is too slow for them, or is catching up after an outage"

    def close(self, final_messages: list[Message]) -> None:
        """Sends what waits and then these messages, as far as CLOSE_S allows, and ends the thread."""
        self._final_messages, self._closing_since = final_messages, time.monotonic()
        self._closing.set()
        self.send_queue.wake()
        if self._thread:
            self._thread.join(CLOSE_S + 0.1)

    def _connection_problem(self) -> str | None:
        if self._quick_hang_ups >= HANG_UPS_OF_A_TWIN:
            return failures.evicted(self._config, self._client_id)
        if not (link := self._link):
            return self._failure
        if denied := sorted(link.denied.copy()):
            return failures.subscription_denied(denied[0])
        if not link.features.shared_subscriptions and any(map(_is_shared, self.subscriptions)):
            return failures.cannot_share(link.is_v5)
        return self._refusals.problem

    def _run(self) -> None:
        while True:
            started = time.monotonic()
            try:
                self._connect_and_serve()
            except BrokerError as error:
                self._failure = str(error)
            except Exception as error:
                failure = (
                    f"the MQTT connection met a fault in edged ({type(error).__name__}); please report it"
                )
                log.log(logging.DEBUG if failure == self._failure else logging.ERROR, failure, exc_info=True)
                self._failure = failure
            self._link = None
            self.send_queue.disconnected()
            if self._rest(started):
                break
        self.send_queue.close()

    def _rest(self, started: float) -> bool:
        """Waits for the next try, at a random moment so that a fleet returns spread out. True to end."""
        wait_s = self._retry.fail()
        until = max(started, time.monotonic() - wait_s / 2) + wait_s * random.uniform(0.6, 1)
        return self._closing.wait(until - time.monotonic())

    def _connect_and_serve(self) -> None:
        heartbeat(MAX_CONNECT_S)
        self._overdue.check()
        try:
            connection = self._connector.connect()
        except BrokerError:
            self._quick_hang_ups = 0
            raise
        if self._closing_for(FLUSH_S):  # A successor may be online by now.
            connection.close()
            return
        self.features = connection.features
        self._serve(Link(self._config, connection, self._refusals, self.bandwidth, self._rate_limit))

    def _serve(self, link: Link) -> None:
        began, said_goodbye = time.monotonic(), False
        self.send_queue.connected(last=self._topics.of("status"))
        self._link = link
        delivery = Delivery(self._cursor, self._topics, link, self._delivered)
        log.info("mqtt: connected to %s as %s", failures.address(self._config), self._client_id)
        try:
            if link.features.retain and not self._has_searched:  # Once, since a broker may hang up on it.
                self._has_searched = True
                link.fetch_retained(self._topics.camera("+", "snapshot"))
            while not (self._closing.is_set() and (self.idle or self._closing_for(FLUSH_S))):
                self._exchange(link, delivery)
                if time.monotonic() - began > STEADY_S:
                    self._quick_hang_ups = 0
                    self._retry.reset()
                    self._rate_limit.steady()
            said_goodbye = self._say_goodbye(link)
        except HungUp as error:
            self._blame(link, error, lasted_s=time.monotonic() - began)
            raise
        finally:
            link.close(politely=said_goodbye)
            delivery.acknowledge()

    def _exchange(self, link: Link, delivery: Delivery) -> None:
        heartbeat()
        self._overdue.check()
        self.send_queue.reset_wake()
        wanted = self.subscriptions
        if not link.features.shared_subscriptions:
            wanted = {topic for topic in wanted if not _is_shared(topic)}
        link.subscribe_to(wanted)
        self.send_queue.send_urgent(link)
        more = delivery.send()
        self.send_queue.send(link, events_wait=delivery.is_behind)
        link.wait(0 if more else self._tick_s(link), self.send_queue.wake_fd)
        while link.inbox:
            self._on_message(link.inbox.popleft())

    def _tick_s(self, link: Link) -> float:
        """How long to wait for the socket. With nothing under way, only the keepalive needs attention."""
        if self._closing.is_set():
            return 0.02
        is_quiet = self.idle and not link.has_unconfirmed
        return max(_TICK_S, min(_IDLE_TICK_S, self._config.keepalive_s / 5)) if is_quiet else _TICK_S

    def _say_goodbye(self, link: Link) -> bool:
        """Sends the final messages. False if the broker may lack them, so that it must publish the will."""
        unsent = list(self._final_messages)
        while (unsent or not link.settled) and not self._closing_for(CLOSE_S):
            self.send_queue.reset_wake()
            while unsent and link.send(unsent[0]):
                del unsent[0]
            link.wait(0.02, self.send_queue.wake_fd)
        return link.settled and not unsent

    def _blame(self, link: Link, error: HungUp, lasted_s: float) -> None:
        if error.reason == failures.TAKEN_OVER:
            self._quick_hang_ups = HANG_UPS_OF_A_TWIN
        elif link.explain_hang_up():
            self._quick_hang_ups = 0
            self._retry.reset()
        elif lasted_s < STEADY_S:
            self._quick_hang_ups += 1

    def _closing_for(self, seconds: float) -> bool:
        return time.monotonic() > self._closing_since + seconds


def _is_shared(topic: str) -> bool:
    return topic.startswith("$share/")

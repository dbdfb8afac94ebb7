"""Sends and receives over one connection, only as fast as the broker confirms.

paho's own thread, queues and reconnection are not used: they grow without bound, and repeat a refused
message for ever. Each link has a new client, and only the thread that made it may call it.
"""

import fcntl
import math
import termios
import time
from collections import deque
from dataclasses import replace

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edged.config.network import MqttConfig
from edged.outputs.mqtt.client import failures
from edged.outputs.mqtt.client.connect import Connection, exchange
from edged.outputs.mqtt.client.rate_limit import RateLimit
from edged.outputs.mqtt.client.refusals import SMALL_BYTES, Outcome, Refusals
from edged.outputs.mqtt.client.unconfirmed import Bandwidth, Done, Sent, Unconfirmed, packet_size
from edged.outputs.mqtt.topics import Message

MAX_IN_FLIGHT = 20  # Of QoS 1.
RECEIPT_EVERY_S = 1.0
LAGGING_S = 1.5  # After so long without an answer, nothing more is sent until one comes.
SILENT_S = 6.0  # With the wait for a receipt and a new connection, a dead link is replaced within 10 s.
_DENIED = "not authorized; allow the topic in its ACL"
_TOO_LARGE = "they are too large; raise its limit on the size of a message"
_OVER_QUOTA = "they exceed its quota, even at one a second; raise that"


class Link:
    """One connection in use. It follows what the broker allows, and notices one that has frozen."""

    def __init__(
        self,
        config: MqttConfig,
        connection: Connection,
        refusals: Refusals,
        bandwidth: Bandwidth | None = None,
        rate_limit: RateLimit | None = None,
    ) -> None:
        self.is_v5, self.features = connection.is_v5, connection.features
        self.inbox: deque[Message] = deque()
        self.denied: set[str] = set()  # Subscriptions.
        self._config, self._connection, self._refusals = config, connection, refusals
        self._bandwidth, self._rate_limit = bandwidth or Bandwidth(), rate_limit or RateLimit()
        self._client = connection.client
        self._window = min(MAX_IN_FLIGHT, getattr(connection.offer, "ReceiveMaximum", MAX_IN_FLIGHT))
        self._unconfirmed = Unconfirmed(self._bandwidth)
        self._alone = False  # A suspect is on the wire or waits for it to clear, so nothing may join.
        self._receipts: dict[int | None, Sent] = {}  # Those asked for, with what each will confirm.
        self._receipt_due = False
        self._answers: deque[tuple[int, ReasonCode | None]] = deque()  # A receipt has no reason code.
        self._subscribing: dict[int | None, str] = {}
        self._subscribed: set[str] = set()
        self._progress_at = time.monotonic()
        self._delay_s = math.inf  # Until the rate limit lets a message go that it has just held back.
        self._queued_bytes = 0
        self._last_refusal: tuple[str, int] | None = None  # If that was the broker's latest answer.
        self._disconnect_reason: ReasonCode | None = None
        self._client.on_publish = lambda _c, _d, mid, reason, _p: self._answers.append((mid, reason))
        self._client.on_unsubscribe = lambda _c, _d, mid, _reasons, _p: self._answers.append((mid, None))
        self._client.on_subscribe = lambda _c, _d, mid, reasons, _p: self._on_subscribe(mid, reasons[0])
        self._client.on_message = lambda _c, _d, message: self.inbox.append(_incoming(message))
        self._client.on_disconnect = lambda _c, _d, _f, why, _p: setattr(self, "_disconnect_reason", why)

    @property
    def settled(self) -> bool:
        """Whether all is written, and all is confirmed but live messages."""
        return not (self._unconfirmed.reliable or self._unconfirmed.awaited or self._client.want_write())

    @property
    def is_subscribed(self) -> bool:
        """Whether every subscription has been answered."""
        return not self._subscribing

    @property
    def has_unconfirmed(self) -> bool:
        """Whether the broker has yet to confirm anything, live messages included."""
        return bool(self._unconfirmed or self._subscribing)

    @property
    def room(self) -> int:
        """How many more messages of QoS 1 may be sent now."""
        # Where one may be throttled, the next must not overtake it.
        window = 1 if self._rate_limit.spaces_all else self._window
        return max(0, window - self._unconfirmed.reliable)

    @property
    def is_busy(self) -> bool:
        """Whether a picture sent now would keep the next event waiting too long."""
        return self._unconfirmed.bytes > self._bandwidth.idle_bytes

    @property
    def is_full(self) -> bool:
        """Whether even a result sent now would keep the next event waiting too long."""
        return self._unconfirmed.bytes > self._bandwidth.backlog_bytes

    def explain_hang_up(self) -> bool:
        """Learns from what was on the wire when the broker hung up. True if that is the likely cause."""
        if self._last_refusal:  # Some versions of Mosquitto hang up after saying no.
            self._refusals.blame(*self._last_refusal)
            return True
        retained = any(sent.retained and sent.size <= SMALL_BYTES for sent in self._unconfirmed)
        if self._disconnect_reason and self._disconnect_reason.value in failures.THROTTLED:
            if self._rate_limit.exceeded(retained, time.monotonic()):
                return True
        elif retained:
            self._rate_limit.hung_up()
        return self._refusals.hung_up([(sent.topic, sent.size) for sent in self._unconfirmed])

    def send(self, message: Message, done: Done | None = None) -> bool:
        """Sends a message, or returns False if it must wait. `done` is told the outcome, now or later."""
        if (refusal := self._expected_refusal(message)) is not None:
            if done:
                done(refusal)
            return True
        reliable = message.qos > 0
        if message.qos > self.features.qos or message.retain > self.features.retain:
            qos, retain = min(message.qos, self.features.qos), message.retain and self.features.retain
            message = replace(message, qos=qos, retain=retain)
        if self._client.want_write() or self._is_lagging() or (reliable and not self.room):
            return False
        if (delay_s := self._rate_limit.delay_s(message)) > 0:
            self._delay_s = min(self._delay_s, delay_s)
            return False
        suspect = self._refusals.is_suspect(message.topic, len(message.payload))
        if (suspect or self._alone) and self._unconfirmed:
            self._alone = self._receipt_due = True
            return False
        self._alone = suspect
        self._publish(message, reliable, done)
        # A prompt receipt for health also measures the link, before the first picture has to fit it.
        self._receipt_due |= reliable or suspect or done is not None
        if self._unconfirmed.unasked_bytes > self._bandwidth.idle_bytes:
            self._ask_for_receipt()
        return True

    def subscribe_to(self, filters: set[str]) -> None:
        """Makes these the only subscriptions."""
        if filters == self._subscribed:
            return
        for gone in self._subscribed - filters:
            self._client.unsubscribe(gone)
            self.denied.discard(gone)
        for new in sorted(filters - self._subscribed):
            self._start_waiting()
            # Otherwise a broker clears the retain flag of what it passes on at once.
            options = SubscribeOptions(qos=1, retainAsPublished=True) if self.is_v5 else None
            self._subscribing[self._client.subscribe(new, 0 if options else 1, options)[1]] = new
        self._subscribed = filters

    def fetch_retained(self, topic_filter: str) -> None:
        """Has the broker send what it retains there, if it allows that, and nothing later."""
        self._client.subscribe(topic_filter)
        self._client.unsubscribe(topic_filter)

    def wait(self, timeout_s: float, wake: int | None) -> None:
        """Reads and writes once the socket or `wake` is ready. Raises BrokerError when the link is lost."""
        self._check_open()
        if self._receipt_due or time.monotonic() - self._unconfirmed.unasked_since > RECEIPT_EVERY_S:
            self._ask_for_receipt()
        timeout_s, self._delay_s = min(timeout_s, self._delay_s), math.inf
        if exchange(self._client, self._connection.socket, timeout_s, wake):
            self._progress_at = time.monotonic()
        self._take_answers()
        self._check_open()
        self._check_alive()

    def close(self, politely: bool) -> None:
        """Closes the connection. After a close that is not polite, the broker publishes the will."""
        if politely:
            self._connection.close()
        self._connection.socket.close()

    def _publish(self, message: Message, reliable: bool, done: Done | None) -> None:
        properties = None
        if message.correlation is not None and self.is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.CorrelationData = message.correlation
        elif message.event_id and self.is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.UserProperty = ("event_id", message.event_id)
        self._start_waiting()
        sent = self._unconfirmed.add(message, reliable, done)
        # For QoS 0, paho would build objects for this callback that cost more than the sending does.
        on_publish, self._client.on_publish = self._client.on_publish, None
        info = self._client.publish(message.topic, message.payload, message.qos, message.retain, properties)
        self._client.on_publish = on_publish
        sent.mid = info.mid if message.qos else None
        self._rate_limit.sent(message)

    def _expected_refusal(self, message: Message) -> Outcome | None:
        if packet_size(message) > self.features.max_packet_bytes:
            self._refusals.refused(message.topic, len(message.payload), _TOO_LARGE)
            return Outcome.TOO_LARGE
        return self._refusals.expected(message.topic, len(message.payload))

    def _ask_for_receipt(self) -> None:
        """QoS 0 gets no answer. Unsubscribing from nothing does, once the broker has read all before it."""
        self._receipt_due = False
        if self._unconfirmed.unasked_bytes:
            self._start_waiting()
            self._receipts[self._client.unsubscribe("-")[1]] = self._unconfirmed.ask()

    def _on_subscribe(self, mid: int, reason: ReasonCode) -> None:
        if (topic := self._subscribing.pop(mid, None)) and reason.is_failure:
            self.denied.add(topic)

    def _take_answers(self) -> None:
        while self._answers:
            mid, reason = self._answers.popleft()
            if reason is None:
                answered = self._receipts.pop(mid, None)
            else:
                answered = next((sent for sent in self._unconfirmed if sent.mid == mid), None)
            if answered is None:
                continue
            self._last_refusal = None
            for sent in self._unconfirmed.confirm(answered):
                if sent is answered and reason and reason.is_failure:
                    outcome = self._take_refusal(sent, reason)
                else:
                    outcome = Outcome.ACCEPTED
                    self._refusals.accepted(sent.topic, sent.size, acknowledged=sent.mid is not None)
                if sent.done:
                    sent.done(outcome)

    def _take_refusal(self, sent: Sent, reason: ReasonCode) -> Outcome:
        if reason.value == failures.PACKET_TOO_LARGE:
            self._last_refusal = sent.topic, sent.size
            self._refusals.refused(sent.topic, sent.size, _TOO_LARGE)
            return Outcome.TOO_LARGE
        self._refusals.postpone(sent.topic)
        if reason.value not in failures.THROTTLED:
            self._last_refusal = sent.topic, 0
            denied = reason.value == failures.NOT_AUTHORIZED
            self._refusals.refused(sent.topic, 0, _DENIED if denied else str(reason))
        elif not self._rate_limit.exceeded(sent.retained, sent.at):
            self._refusals.refused(sent.topic, 0, _OVER_QUOTA)
        return Outcome.REFUSED

    def _is_waiting(self) -> bool:
        asked = self._unconfirmed.bytes > self._unconfirmed.unasked_bytes
        return asked or bool(self._subscribing) or self._client.want_write()

    def _start_waiting(self) -> None:
        if not self._is_waiting():
            self._progress_at = time.monotonic()

    def _is_lagging(self) -> bool:
        return time.monotonic() - self._progress_at > LAGGING_S and self._is_waiting()

    def _check_alive(self) -> None:
        now, oldest = time.monotonic(), next(iter(self._unconfirmed), None)
        if oldest and oldest.overtaken_at and now - oldest.overtaken_at > SILENT_S:
            self._rate_limit.exceeded(oldest.retained, oldest.at)
            raise failures.ignored(self._config, oldest.topic)
        # Behind a long message a ping would be late, and paho would give up a link that works.
        if not self._is_waiting():
            if self._client.loop_misc() or not self._client.socket():
                raise failures.silent(self._config)
            return
        if not self._is_lagging():
            return
        # A link that is only slow still takes bytes from the kernel's queue.
        queued = int.from_bytes(fcntl.ioctl(self._connection.socket, termios.TIOCOUTQ, bytes(4)), "little")
        if queued != self._queued_bytes:
            self._queued_bytes, self._progress_at = queued, now - LAGGING_S
        # A hop that buffers takes them all at once, so there only the link's speed says how long to wait.
        silent_s = now - self._progress_at
        if silent_s > max(SILENT_S, 2 * self._unconfirmed.bytes / self._bandwidth.bytes_per_s):
            self._bandwidth.timed_out(self._unconfirmed.bytes, silent_s)
            raise failures.silent(self._config)

    def _check_open(self) -> None:
        if self._client.socket() is None:
            reason = self._disconnect_reason.value if self._disconnect_reason else None
            why = f" ({self._disconnect_reason})" if reason not in (None, 0, 128) else ""
            broker = failures.address(self._config)
            raise failures.HungUp(f"the broker at {broker} ended the connection{why}; see its log", reason)


def _incoming(message: paho.MQTTMessage) -> Message:
    return Message(
        message.topic,
        bytes(message.payload),
        message.qos,
        bool(message.retain),
        getattr(message.properties, "CorrelationData", None),
        getattr(message.properties, "ResponseTopic", None),
    )

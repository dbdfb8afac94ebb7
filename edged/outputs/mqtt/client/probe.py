"""Connections beside a daemon that may be running: a trial for `doctor`, and a subscriber for `watch`."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import paho.mqtt.client as paho

from edged.config.network import MqttConfig
from edged.core.errors import EdgedError
from edged.outputs.mqtt.client import failures
from edged.outputs.mqtt.client.connect import Connection, Connector, exchange
from edged.outputs.mqtt.client.failures import BrokerError, HungUp, address
from edged.outputs.mqtt.client.link import Link
from edged.outputs.mqtt.client.refusals import Refusals
from edged.outputs.mqtt.topics import Message, Topics

RETRY_S = 1.0
PAUSE_S = 0.25


def _connect_beside_daemon(config: MqttConfig, will: Message | None = None) -> Connection:
    """Connects with a client id of its own, so that it does not evict the daemon."""
    # A broker that only takes client ids with a certain start also takes this one.
    connector = Connector(config, f"{config.client_id or 'edged'}{secrets.token_hex(6)}", will)
    try:
        return connector.connect()
    except BrokerError as error:
        if error.reason not in failures.TOO_MANY_LOGINS:
            raise
        return connector.connect()


def try_broker(config: MqttConfig, device: str) -> str:
    """Tries a will, the daemon's subscriptions and a retained message, and says what the broker allows.

    Raises an EdgedError with the cause and the fix. The message is empty and has a topic of its own, so it
    leaves nothing behind and nobody takes it for the daemon's.
    """
    topics = Topics(config.prefix, device)
    message = Message(topics.of("doctor"), b"", qos=1, retain=True)
    refusals = Refusals()
    link = Link(config, _connect_beside_daemon(config, will=message), refusals)
    try:
        _try_link(link, topics.subscriptions(config), message)
    except HungUp:
        if not refusals.problem:
            raise BrokerError(
                f"the broker at {address(config)} hangs up at a subscription or a retained message",
                fix=f"allow {topics.of('#')} in its ACL, or set mqtt.retain: false or mqtt.qos: 0",
            ) from None
    finally:
        with suppress(OSError):
            link.close(politely=True)
    if refusals.problem:
        raise BrokerError(f"{refusals.problem}. edged writes to all of {topics.of('#')}")
    if link.denied:
        raise BrokerError(failures.subscription_denied(min(link.denied)))
    if config.predict and not link.features.shared_subscriptions:
        raise BrokerError(failures.cannot_share(link.is_v5))
    return f"{address(config)} accepts {_terms(config, link)}; topics start with {topics.of('')}"


def _try_link(link: Link, subscriptions: set[str], message: Message) -> None:
    link.subscribe_to(subscriptions)
    while not link.send(message):
        link.wait(0.1, None)
    while not (link.settled and link.is_subscribed):
        link.wait(0.1, None)


def _terms(config: MqttConfig, link: Link) -> str:
    terms = {
        " over TLS": config.tls,
        " through a WebSocket": config.websocket,
        f" as {config.username}": config.username,
        ", without retained messages": not link.features.retain,
        ", at QoS 0 only": not link.features.qos,
    }
    return ("MQTT 5" if link.is_v5 else "MQTT 3.1.1") + "".join(term for term in terms if terms[term])


@dataclass(frozen=True)
class Received:
    """A message that has been received."""

    topic: str
    payload: Any  # A JSON object as a dict, and anything else as text.
    retained: bool


def listen(config: MqttConfig, filters: Sequence[str]) -> Iterator[Received | BrokerError | None]:
    """Yields messages for ever, None at each pause, and an error while the broker is away.

    Only a failure of the first connection is raised.
    """
    connection = _connect_beside_daemon(config)
    while True:
        try:
            yield from _receive(connection, filters)
        finally:
            connection.close()
        yield BrokerError(f"lost the broker at {address(config)}; trying again")
        while True:
            time.sleep(RETRY_S)
            try:
                connection = _connect_beside_daemon(config)
                break
            except BrokerError as error:
                yield error


def _receive(connection: Connection, filters: Sequence[str]) -> Iterator[Received | None]:
    client = connection.client
    messages: list[paho.MQTTMessage] = []
    denied: list[bool] = []
    client.on_message = lambda _c, _d, message: messages.append(message)
    client.on_subscribe = lambda _c, _d, _mid, reasons, _p: denied.extend(r.is_failure for r in reasons)
    # At QoS 1 a broker's limit on queued messages would cut off the retained ones of a large fleet.
    client.subscribe([(topic, 0) for topic in filters])
    while client.socket():
        if not exchange(client, connection.socket, PAUSE_S):
            yield None
        if any(denied):
            raise EdgedError(
                f"the broker denies the subscription to {filters[denied.index(True)]}; see its ACL"
            )
        while messages:
            message = messages.pop(0)
            yield Received(message.topic, _parsed(bytes(message.payload)), bool(message.retain))
        client.loop_misc()


def _parsed(payload: bytes) -> Any:
    text = payload.decode(errors="replace")
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text

"""Subscribes to what devices publish, for `edged watch`."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import paho.mqtt.client as paho

from edged.config.network import MqttConfig
from edged.core.errors import EdgedError
from edged.outputs.mqtt.client.connect import Connection, exchange
from edged.outputs.mqtt.client.failures import BrokerError, address
from edged.outputs.mqtt.client.probe import visit

RETRY_S = 1.0
PAUSE_S = 0.25


@dataclass(frozen=True)
class Heard:
    """A message that has been received."""

    topic: str
    payload: Any  # A JSON object as a dict, and anything else as text.
    retained: bool


def listen(config: MqttConfig, filters: Sequence[str]) -> Iterator[Heard | BrokerError | None]:
    """Yields messages for ever, None at each pause, and an error while the broker is away.

    Only a failure of the first connection is raised.
    """
    connection = visit(config)
    while True:
        try:
            yield from _hear(connection, filters)
        finally:
            connection.close()
        yield BrokerError(f"lost the broker at {address(config)}; trying again")
        while True:
            time.sleep(RETRY_S)
            try:
                connection = visit(config)
                break
            except BrokerError as error:
                yield error


def _hear(connection: Connection, filters: Sequence[str]) -> Iterator[Heard | None]:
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
            yield Heard(message.topic, _parsed(bytes(message.payload)), bool(message.retain))
        client.loop_misc()


def _parsed(payload: bytes) -> Any:
    text = payload.decode(errors="replace")
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text

"""Makes short connections beside a daemon that may be running, for `doctor` and `watch`."""

import secrets
from contextlib import suppress

from edged.config.network import MqttConfig
from edged.outputs.mqtt.client import failures
from edged.outputs.mqtt.client.connect import Connection, connect
from edged.outputs.mqtt.client.failures import BrokerError, HungUp, address
from edged.outputs.mqtt.client.link import Link
from edged.outputs.mqtt.client.refusals import Refusals
from edged.outputs.mqtt.topics import Message, Topics


def visit(config: MqttConfig, will: Message | None = None) -> Connection:
    """Connects with a client id of its own, so that it does not evict the daemon."""
    # A broker that only takes client ids with a certain start also takes this one.
    return connect(config, f"{config.client_id or 'edged'}{secrets.token_hex(6)}", will)


def try_broker(config: MqttConfig, device: str) -> str:
    """Tries a will, the daemon's subscriptions and a retained message, and says what the broker allows.

    Raises an EdgedError with the cause and the fix. The message is empty and has a topic of its own, so it
    leaves nothing behind and nobody takes it for the daemon's.
    """
    topics = Topics(config.prefix, device)
    message = Message(topics.of("doctor"), b"", qos=1, retain=True)
    refusals = Refusals()
    link = Link(config, visit(config, will=message), refusals)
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

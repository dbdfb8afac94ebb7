"""An MQTT broker inside this process, and a subscriber to it."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edged.core.errors import EdgedError

HOST = "127.0.0.1"
START_TIMEOUT_S = 60


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def start_broker() -> int:
    """Gives its port. It keeps nothing on disk, and ends with the process."""
    port = free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    for library in ("amqtt", "transitions"):  # They warn of ordinary things, such as the offer of MQTT 5.
        logging.getLogger(library).setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    return port


def subscribe(port: int, topic: str, on_message: Callable[[MQTTMessage], None]) -> None:
    """Returns once the broker has confirmed, so that nothing published afterwards is missed."""
    confirmed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe(topic, qos=1)
    client.on_subscribe = lambda *_: confirmed.set()
    client.on_message = lambda _client, _data, message: on_message(message)
    client.connect(HOST, port)
    client.loop_start()
    if not confirmed.wait(START_TIMEOUT_S):
        raise EdgedError(f"the demo's broker on port {port} does not answer; run the demo again")

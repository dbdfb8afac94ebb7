"""An MQTT broker inside this process, and a subscriber to it."""

import asyncio
import io
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from edged.core.errors import EdgedError

HOST = "127.0.0.1"
START_TIMEOUT_S = 60
_UNSUPPORTED_VERSION = b"\x20\x02\x00\x01"  # A CONNACK.


class _Broker(Broker):
    """amqtt reads on before it checks the version, and an MQTT 5 client's properties leave it waiting."""

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            opening = await reader.readuntil(b"MQTT") + await reader.readexactly(1)
            if opening[-1] == MQTTv311:
                rewound = _Rewound(opening, reader)
                await self.external_connected(rewound, StreamWriterAdapter(writer), listener_name)
            else:
                writer.write(_UNSUPPORTED_VERSION)


class _Rewound(StreamReaderAdapter):
    def __init__(self, already_read: bytes, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self._already_read = io.BytesIO(already_read)

    async def read(self, n: int = -1) -> bytes:
        data = self._already_read.read(n)
        return data + await super().read(max(-1, n - len(data)))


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
        broker = _Broker(config)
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

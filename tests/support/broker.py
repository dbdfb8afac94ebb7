"""A real Mosquitto, and a subscriber that keeps all it hears."""

import getpass
import json
import signal
import threading
from dataclasses import dataclass

import paho.mqtt.client as paho

from tests.support import needs
from tests.support.process import Process, free_port
from tests.support.waiting import wait_for


class Mosquitto(Process):
    def __init__(self, folder, settings="allow_anonymous true"):
        folder.mkdir(parents=True, exist_ok=True)
        port, config = free_port(), folder / "mosquitto.conf"
        config.write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 0\nset_tcp_nodelay true\n"
            f"listener {port} 127.0.0.1\n{settings}\n"
        )
        super().__init__([needs.program("mosquitto"), "-c", config], folder / "log", port)
        self._subscribers = []

    def subscribe(self, topic="#", **options):
        self._subscribers.append(Subscriber(self.port, topic, **options))
        return self._subscribers[-1]

    def __exit__(self, *_):
        self.kill()
        for subscriber in self._subscribers:
            subscriber.close()


class AclMosquitto(Mosquitto):
    """Its ACL can change while it runs. With a `queue_limit` of 0, 2.0.11 hangs up at each refusal."""

    def __init__(self, folder, denied=None, queue_limit=1_000_000):
        self._acl = folder / "acl"
        super().__init__(
            folder, f"allow_anonymous true\nacl_file {self._acl}\nmax_queued_messages {queue_limit}"
        )
        self.deny(denied)

    def deny(self, topic):
        """Refuses this topic from now on, and allows all others."""
        self._acl.write_text((f"topic deny {topic}\n" if topic else "") + "topic readwrite #\n")
        if self.process:
            reloads = self.log.count("Reloading config")
            self.process.send_signal(signal.SIGHUP)
            wait_for(lambda: self.log.count("Reloading config") > reloads, "the ACL to be read")


@dataclass
class Message:
    topic: str
    payload: bytes
    retained: bool
    qos: int
    properties: object

    @property
    def value(self):
        """JSON parsed, a word as text, and a picture as bytes."""
        try:
            text = self.payload.decode()
        except UnicodeDecodeError:
            return self.payload
        return json.loads(text) if text.startswith("{") else text


class Subscriber:
    """Subscribes again whenever the broker is back. `prepare(client)` can set a login or TLS."""

    def __init__(self, port, topic="#", protocol=paho.MQTTv5, prepare=None):
        self.messages = []
        self.subscribed = threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_message = lambda _client, _data, m: self.messages.append(
            Message(m.topic, m.payload, bool(m.retain), m.qos, m.properties)
        )
        self.client.reconnect_delay_set(0.05, 0.05)
        if prepare:
            prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        wait_for(self.subscribed.is_set, "the subscription")

    def values(self, ending):
        """The payloads so far on topics that end so."""
        return [message.value for message in list(self.messages) if message.topic.endswith(ending)]

    def wait(self, ending, matches=lambda value: value != "", timeout=60):
        """The first such payload that matches, or that is not empty, among those heard since `clear`."""
        found = wait_for(
            lambda: [value for value in self.values(ending) if matches(value)],
            lambda: f"a message on {ending}; the last were {self.values(ending)[-3:]!r:.3000}",
            timeout,
        )
        return found[0]

    def clear(self):
        self.messages.clear()

    def publish(self, topic, payload, **options):
        body = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(topic, body, **{"qos": 1, **options}).wait_for_publish(60)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

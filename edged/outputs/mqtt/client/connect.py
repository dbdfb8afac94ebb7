"""Opens a connection: TCP, TLS, WebSocket, the login, and the most that the broker allows."""

import math
import select
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edged.config.network import MqttConfig, TlsConfig
from edged.outputs.mqtt.client import failures
from edged.outputs.mqtt.client.failures import BrokerError, HungUp, LoginUnanswered
from edged.outputs.mqtt.topics import Message

CONNECT_TIMEOUT_S = 5.0
FIRST_ANSWER_S = 2.0
LOGIN_GAP_S = 1.1  # Cloud brokers allow a client one connect a second.
MAX_UNSENT_BYTES = 16384  # In the kernel, whose own buffer would hide minutes of lag on a slow link.
MAX_PACKET_BYTES = 16 * 2**20  # An MQTT 5 broker withholds what is larger.

_TCP_NOTSENT_LOWAT = 25  # Pythons that are built for old systems, such as conda's, lack the name.


@dataclass(frozen=True)
class Features:
    """What both the config and the broker allow."""

    retain: bool = True
    qos: int = 1
    shared_subscriptions: bool = True
    max_packet_bytes: int = 2**28


@dataclass(frozen=True)
class Connection:
    """A client that the broker has accepted. No thread runs it."""

    client: paho.Client
    socket: "paho.SocketLike"
    offer: Properties | None  # What an MQTT 5 broker announces about itself.
    features: Features = Features()

    @property
    def is_v5(self) -> bool:
        """Whether it speaks MQTT 5, and not 3.1.1."""
        return self.client.protocol == paho.MQTTv5

    def close(self) -> None:
        """Disconnects cleanly, so that the broker sends no will."""
        self.client.disconnect()
        self.socket.close()


class _Client(paho.Client):
    def _sock_send(self, buf: bytes | bytearray) -> int:
        # paho's WebSocket reports a frame that is partly written as 0 bytes, and paho then loses the packet.
        if not (sent := super()._sock_send(buf)):
            raise BlockingIOError
        return sent


class Connector:
    """Connects one client, again and again. One connect can take several logins to agree on the terms."""

    def __init__(self, config: MqttConfig, client_id: str, will: Message | None) -> None:
        self._config, self._client_id, self._will = config, client_id, will
        self._login_at = -math.inf
        self._spaces_logins = False  # Also within one connect, once one has failed.

    def connect(self) -> Connection:
        """Returns a new connection, or raises a BrokerError with the cause and the fix."""
        self._await_gap()
        last_login_at = self._login_at
        try:
            return self._connect_with_newest_protocol()
        except BrokerError:
            self._spaces_logins |= self._login_at > last_login_at
            raise

    def _connect_with_newest_protocol(self) -> Connection:
        try:
            return self._connect_v5(FIRST_ANSWER_S)
        except (HungUp, LoginUnanswered):
            pass
        except BrokerError as error:
            if error.reason != failures.UNSUPPORTED_VERSION:
                raise
            try:
                return self._connect_v3()
            except HungUp:
                raise failures.will_refused(self._config) from None
        # Some old brokers meet MQTT 5 with silence or a hang-up. So does a new one that is frozen or
        # restarting, so once the broker is known to be there, it is asked again.
        self._connect_v3().close()
        try:
            return self._connect_v5(min(CONNECT_TIMEOUT_S, 1 + 3 * (time.monotonic() - self._login_at)))
        except BrokerError:
            return self._connect_v3()

    def _connect_v5(self, timeout_s: float) -> Connection:
        """A broker turns down a will that it cannot keep, and says what is wrong with it."""
        features = Features(self._config.retain, self._config.qos)
        while True:
            try:
                return self._log_in(paho.MQTTv5, features, timeout_s)
            except BrokerError as error:
                if error.reason == failures.RETAIN_NOT_SUPPORTED and features.retain:
                    features = replace(features, retain=False)
                elif error.reason == failures.QOS_NOT_SUPPORTED and features.qos:
                    features = replace(features, qos=0)
                else:
                    raise

    def _connect_v3(self) -> Connection:
        features = Features(self._config.retain, self._config.qos, shared_subscriptions=False)
        return self._log_in(paho.MQTTv311, features, CONNECT_TIMEOUT_S)

    def _log_in(self, protocol: MQTTProtocolVersion, features: Features, timeout_s: float) -> Connection:
        config, client = self._config, _new_client(self._config, self._client_id, protocol)
        if will := self._will:
            client.will_set(
                will.topic, will.payload, min(will.qos, features.qos), will.retain & features.retain
            )
        properties = None
        if protocol == paho.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = MAX_PACKET_BYTES
        # paho tells a TLS alert that comes after the handshake only to its log.
        errors: list[str] = []
        client.on_log = lambda _c, _d, level, text: (
            errors.append(text) if level == paho.MQTT_LOG_ERR else None
        )
        if self._spaces_logins:
            self._await_gap()
        try:
            client.connect(config.host, config.port, config.keepalive_s, properties=properties)
        except (OSError, UnicodeError) as error:
            raise failures.unreachable(config, error) from None
        self._login_at = time.monotonic()
        sock, offer = _await_answer(config, client, errors, timeout_s)
        client.on_log = None
        return Connection(client, sock, offer, _as_announced(features, offer))

    def _await_gap(self) -> None:
        # Not time.sleep, which fails where libfaketime shifts the clock.
        threading.Event().wait(max(0.0, self._login_at + LOGIN_GAP_S - time.monotonic()))


def _new_client(config: MqttConfig, client_id: str, protocol: MQTTProtocolVersion) -> paho.Client:
    client = _Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=protocol,
        transport="websockets" if config.websocket else "tcp",
        reconnect_on_failure=False,
    )
    client.connect_timeout = CONNECT_TIMEOUT_S
    if config.websocket:
        client.ws_set_options(config.websocket)
    if config.username:
        password = config.password.get_secret_value() if config.password else None
        client.username_pw_set(config.username, password)
    if config.tls:
        client.tls_set_context(_tls_context(config.tls))
    return client


def _await_answer(
    config: MqttConfig, client: paho.Client, errors: list[str], timeout_s: float
) -> tuple["paho.SocketLike", Properties | None]:
    answers: list[tuple[ReasonCode, Properties | None]] = []
    client.on_connect = lambda _c, _d, _flags, reason, offer: answers.append((reason, offer))
    deadline = time.monotonic() + timeout_s
    while not answers and (sock := client.socket()):
        if (left_s := deadline - time.monotonic()) <= 0:
            sock.close()
            raise LoginUnanswered(str(failures.silent(config)))
        exchange(client, sock, left_s)
    if answers and (reason := answers[0][0]).is_failure:
        raise failures.refused(config, reason.value, str(reason))
    if not (answers and (sock := client.socket())):
        raise failures.closed_at_once(config, " ".join(errors))
    with socket.socket(fileno=socket.dup(sock.fileno())) as tcp:  # A WebSocket has no options of its own.
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            tcp.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
    return sock, answers[0][1]


def _as_announced(asked: Features, offer: Properties | None) -> Features:
    return Features(
        asked.retain and bool(getattr(offer, "RetainAvailable", True)),
        min(asked.qos, getattr(offer, "MaximumQoS", 1)),
        asked.shared_subscriptions and bool(getattr(offer, "SharedSubscriptionAvailable", True)),
        getattr(offer, "MaximumPacketSize", asked.max_packet_bytes),
    )


def exchange(client: paho.Client, sock: "paho.SocketLike", timeout_s: float, wake: int | None = None) -> bool:
    """Waits for the socket, or for `wake`, and lets paho read and write. True if anything came in."""
    if client.socket() is None:  # paho closes it as soon as any write fails.
        return False
    poll = select.poll()
    poll.register(sock, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
    if wake is not None:
        poll.register(wake, select.POLLIN)
    decrypted = hasattr(sock, "pending") and sock.pending() > 0
    ready = dict(poll.poll(0 if decrypted else timeout_s * 1000)).get(sock.fileno(), 0)
    readable = decrypted or bool(ready & ~select.POLLOUT)
    if readable:
        client.loop_read()
    if client.want_write():
        client.loop_write()
    return readable


def _tls_context(tls: TlsConfig) -> ssl.SSLContext:
    """Builds the TLS settings. That is done for each connection, so that renewed certificates are used."""
    try:
        context = ssl.create_default_context(cafile=tls.ca)
    except OSError:
        raise BrokerError(f"mqtt.tls.ca: cannot read a certificate in PEM form from {tls.ca}") from None
    # Python 3.13 turns this on, and it rejects most home-made CAs for lack of a key usage extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if tls.alpn:
        context.set_alpn_protocols([tls.alpn])
    if tls.cert:
        try:
            context.load_cert_chain(tls.cert, tls.key, password=_no_passphrase)
        except OSError as error:
            if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
                raise BrokerError(
                    f"mqtt.tls.key: this is not the key of {tls.cert}", fix="name its own"
                ) from None
            raise BrokerError(
                f"mqtt.tls.cert: cannot read a certificate and its key in PEM form from {tls.cert} "
                f"and {tls.key or 'no mqtt.tls.key'}"
            ) from None
    return context


def _no_passphrase() -> str:
    raise BrokerError(
        "mqtt.tls.key: the key has a passphrase", fix="remove it with: openssl pkey -in OLD -out NEW"
    )

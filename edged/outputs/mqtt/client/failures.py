"""Explains why a broker cannot be used, and what to do about it."""

import socket
import ssl

from paho.mqtt.client import WebsocketConnectionError

from edged.config.network import MqttConfig
from edged.core.errors import EdgedError

# Reason codes of MQTT 5. paho translates those of 3.1.1 into them.
UNSUPPORTED_VERSION = 132
NOT_AUTHORIZED = 135
TAKEN_OVER = 142
PACKET_TOO_LARGE = 149
RETAIN_NOT_SUPPORTED = 154
QOS_NOT_SUPPORTED = 155
THROTTLED = (145, 150, 151)  # Packet identifier in use, message rate too high, quota exceeded.
TOO_MANY_LOGINS = (136, 137, 151, 159)  # Unavailable, busy, quota exceeded, connection rate exceeded.


class BrokerError(EdgedError):
    """The broker cannot be reached, or the connection is lost."""

    kind = "broker"

    def __init__(self, message: str, reason: int | None = None, *, fix: str | None = None) -> None:
        super().__init__(message, fix=fix)
        self.reason = reason  # The broker's own reason code, if it gave one.


class HungUp(BrokerError):
    """The broker ended the connection, or its answer made no sense."""


class LoginUnanswered(BrokerError):
    """The connection is open, but the request to log in gets no answer."""


def address(config: MqttConfig) -> str:
    """The broker's host and port, as one would type them."""
    return f"[{config.host}]:{config.port}" if ":" in config.host else f"{config.host}:{config.port}"


def unreachable(config: MqttConfig, error: Exception) -> BrokerError:
    """The error for a socket that could not be opened."""
    broker = f"the broker at {address(config)}"
    match error:
        case ssl.SSLCertVerificationError():
            return BrokerError(f"the certificate of {broker} {_certificate_fault(config, error)}")
        case WebsocketConnectionError():
            return BrokerError(
                f"{broker} opens no WebSocket at that path",
                fix="check mqtt.websocket, mqtt.port and mqtt.tls",
            )
        case ssl.SSLError() | ConnectionResetError() | BrokenPipeError():
            return closed_at_once(config, str(error))
        case socket.gaierror() | UnicodeError():
            return BrokerError(
                f"cannot find the broker {config.host} by name", fix="check mqtt.host and the DNS"
            )
        case ConnectionRefusedError():
            return BrokerError(
                f"{broker} refuses the connection", fix="check that it runs and listens on that port"
            )
        case TimeoutError():
            return silent(config)
    cause = getattr(error, "strerror", None) or error
    return BrokerError(f"cannot reach {broker}: {cause}", fix="check the network and mqtt.host")


def silent(config: MqttConfig) -> BrokerError:
    """The error for a broker that has stopped answering."""
    return BrokerError(f"the broker at {address(config)} does not answer", fix="check it and the network")


def ignored(config: MqttConfig, topic: str) -> BrokerError:
    """The error for a broker that answers later messages and not this one."""
    return BrokerError(
        f"the broker at {address(config)} ignores a message on {topic}", fix="check its rate limits"
    )


def will_refused(config: MqttConfig) -> BrokerError:
    """The error for an MQTT 3.1.1 broker that hangs up at the login, which is all that it can do."""
    return HungUp(
        f"the broker at {address(config)} hangs up at the login",
        fix="if it allows no retained messages or only QoS 0, set mqtt.retain: false or mqtt.qos: 0",
    )


def closed_at_once(config: MqttConfig, details: str) -> BrokerError:
    """The error for a hang-up before the login is answered. `details` may name a TLS alert."""
    broker, details = f"the broker at {address(config)}", details.lower().replace("_", " ")
    if not config.tls:
        return HungUp(
            f"{broker} closes the connection at once",
            fix="check mqtt.port, and whether it needs mqtt.tls or mqtt.websocket",
        )
    if "alert certificate required" in details or (
        "alert handshake failure" in details and not config.tls.cert
    ):
        return BrokerError(f"{broker} wants a client certificate", fix="set mqtt.tls.cert and mqtt.tls.key")
    if "alert" in details and any(word in details for word in ("certificate", "unknown ca", "decrypt")):
        return BrokerError(
            f"{broker} rejects the client certificate", fix="use a current one that its CA signed"
        )
    if "no application protocol" in details:
        return BrokerError(
            f"{broker} does not know the protocol in mqtt.tls.alpn", fix="see its documentation"
        )
    certificate = "accepts mqtt.tls.cert" if config.tls.cert else "needs no client certificate"
    return HungUp(
        f"TLS with {broker} fails",
        fix=f"check that it speaks TLS on that port, and {certificate}, "
        "and whether it needs mqtt.websocket or mqtt.tls.alpn",
    )


def refused(config: MqttConfig, reason: int, name: str) -> BrokerError:
    """The error for a login that the broker turns down with a reason code."""
    broker = f"the broker at {address(config)}"
    if reason in (134, 135) and config.username:
        message, fix = (
            f"{broker} rejects the login of {config.username}",
            "check mqtt.username and mqtt.password",
        )
    elif reason in (134, 135):
        message, fix = f"{broker} wants a login", "set mqtt.username and mqtt.password"
    elif reason == 133:
        message, fix = f"{broker} rejects the client id", "set mqtt.client_id to one that it allows"
    else:
        message, fix = f"{broker} turns the connection down ({name})", "see its log"
    return BrokerError(message, reason, fix=fix)


def evicted(config: MqttConfig, client_id: str) -> str:
    """The problem of two clients that keep taking each other's place."""
    return (
        f"the broker at {address(config)} keeps ending the connection, as it does when another client "
        f"has the same id ({client_id}); give each device its own device name or mqtt.client_id"
    )


def subscription_denied(topic: str) -> str:
    """The problem of a subscription that the broker turns down."""
    return f"the broker denies the subscription to {topic}; allow it in its ACL"


def cannot_share(is_v5: bool) -> str:
    """The problem of a broker that cannot spread predict requests over devices."""
    if is_v5:
        return "the broker has no shared subscriptions, which mqtt.predict needs; turn that off"
    return "the broker speaks only MQTT 3.1.1, and mqtt.predict needs 5; upgrade it or turn that off"


def _certificate_fault(config: MqttConfig, error: ssl.SSLCertVerificationError) -> str:
    match error.verify_code:  # OpenSSL's X509_V_ERR numbers.
        case 9:
            return "is not valid yet; check this device's clock"
        case 10:
            return "has expired; renew it, or check this device's clock"
        case 62 | 64:
            return f"is not for the name {config.host}; set mqtt.host to a name that it holds"
    return f"is not trusted ({error.verify_message}); set mqtt.tls.ca to the CA that signed it"

"""Encrypted connections to cameras. Nothing is sent until the certificate has been accepted."""

import hashlib
import select
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from edged.config.source import Trust
from edged.core import watchdog
from edged.core.errors import SourceError
from edged.core.files import write_atomically
from edged.sources.stream import explain_network

Server = tuple[str, int]

_CHUNK_BYTES = 64 * 1024
_unsaved: dict[Path, str] = {}  # Fingerprints that the disk has not taken yet.


class UnknownCertificate(SourceError):
    """A camera shows another certificate than the one that was accepted."""


class HttpsConnection(HTTPConnection):
    """HTTP over a connection whose certificate has been accepted."""

    default_port = 443

    def __init__(self, host: str, timeout: float, trust: Trust | None) -> None:
        super().__init__(host, timeout=timeout)
        self._timeout_s, self._trust = timeout, trust

    def connect(self) -> None:
        """Connects, or raises a SourceError for the certificate."""
        self.sock = connect((self.host, self.port), self._timeout_s, self._trust)


def connect(server: Server, timeout_s: float, trust: Trust | None) -> ssl.SSLSocket:
    """Connects to a camera. With no `trust` it is a stranger, for whom an authority must vouch."""
    pin_file = trust.state_dir / f"{_pin_name(server[0])}-{server[1]}" if trust and trust.state_dir else None
    if trust is None or trust.ca:
        try:
            context = _verifying(trust.ca) if trust and trust.ca else _system_authorities()
            connection = _handshake(server, timeout_s, context)
        except ssl.SSLCertVerificationError as error:
            fix = "check tls.ca, the name in the address, and the clock" if trust else "check the clock"
            raise SourceError(f"a certificate is refused ({error.verify_message})", fix=fix) from None
    else:
        connection = _connect_to_known(server, timeout_s, trust, pin_file)
    # Also one that an authority vouches for, or an impostor would later count as a first sight.
    if pin_file:
        _remember(pin_file, fingerprint(connection))
    return connection


def trust_in(host: str, state_dir: Path) -> Trust:
    """Only the certificates that a host has shown on any port, if there are any. It remembers no other."""
    try:
        files = [file for file in state_dir.iterdir() if file.name.rpartition("-")[0] == _pin_name(host)]
    except (FileNotFoundError, NotADirectoryError):
        return Trust()
    except OSError as error:
        problem = f"cannot read the known certificates in {state_dir}, so no login was sent: {error.strerror}"
        raise SourceError(problem, fix="use sudo") from None
    return Trust(tuple(known for file in files for known in _recall(file) or ()))


def _pin_name(host: str) -> str:
    return f"certificate-{quote(host.lower())}"


def _connect_to_known(server: Server, timeout_s: float, trust: Trust, pin_file: Path | None) -> ssl.SSLSocket:
    known = trust.fingerprints or _recall(pin_file)
    connection = _handshake(server, timeout_s, _unverified())
    if known is not None and (shown := fingerprint(connection)) not in known:
        connection.close()
        refusal = UnknownCertificate(
            "its certificate is not the one that edged knows, so no login was sent",
            fix=f'if you reset or replaced the camera, give it the key tls: {{fingerprint: "{shown}"}}',
        )
        if trust.fingerprints:
            raise refusal
        try:
            connection = _handshake(server, timeout_s, _system_authorities())
        except ssl.SSLCertVerificationError:
            raise refusal from None
    return connection


def fingerprint(connection: ssl.SSLSocket) -> str:
    """The SHA-256 of the server's certificate, as browsers and openssl show it."""
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").digest().hex(":").upper()


def _unverified() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _verifying(ca: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(ca)
    except OSError:
        raise SourceError(f"{ca} holds no certificate", fix="give tls.ca a PEM file") from None
    return context


_system_authorities = lru_cache(ssl.create_default_context)  # Too slow to load for each snapshot.


def _handshake(server: Server, timeout_s: float, context: ssl.SSLContext) -> ssl.SSLSocket:
    with socket.create_connection(server, timeout_s) as plain:
        return context.wrap_socket(plain, server_hostname=server[0])


def _recall(pin_file: Path | None) -> tuple[str, ...] | None:
    """The fingerprint that was accepted last, or None at first sight."""
    try:
        return (_unsaved.get(pin_file) or pin_file.read_text("latin-1").strip(),) if pin_file else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:  # Without it, a first sight cannot be told from an impostor.
        problem = f"cannot read {pin_file}, so its certificate cannot be checked: {error.strerror}"
        raise SourceError(problem, fix="use sudo, or give the camera the key tls") from None


def _remember(pin_file: Path, accepted: str) -> None:
    with suppress(SourceError):
        if pin_file not in _unsaved and _recall(pin_file) == (accepted,):
            return
    _unsaved[pin_file] = accepted
    with suppress(OSError):  # Tried again at the next connection.
        write_atomically(pin_file, f"{accepted}\n".encode(), 0o644)  # Root's tools write it too.
        _unsaved.pop(pin_file, None)


@contextmanager
def tunnel(server: Server, timeout_s: float, trust: Trust) -> Iterator[int]:
    """Yields a port on loopback that leads to the camera.

    FFmpeg cannot check a fingerprint, and a check on another connection would prove nothing about its own.
    """
    try:
        first = connect(server, timeout_s, trust)
    except OSError as error:
        raise explain_network(error) from None

    def serve() -> None:
        camera = first
        with suppress(OSError, SourceError), first, listener:
            while True:  # An RTMP login takes several connections, one after another.
                watchdog.heartbeat(float("inf"))  # The feed's own timeouts end every wait here.
                with listener.accept()[0] as client:
                    camera = camera if camera.fileno() >= 0 else connect(server, timeout_s, trust)
                    with camera, suppress(OSError):
                        _relay(client, camera)

    listener = socket.create_server(("127.0.0.1", 0))
    watchdog.start_thread("tls", serve)
    try:
        yield listener.getsockname()[1]
    finally:
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)  # Ends the thread, which closes what it has used.


def _relay(client: socket.socket, camera: ssl.SSLSocket) -> None:
    """Copies both ways until one side hangs up."""
    timeout_s, poller = camera.gettimeout(), select.poll()
    poller.register(client, select.POLLIN)
    poller.register(camera, select.POLLIN)
    while True:
        for ready, _ in poller.poll():
            source, sink = (client, camera) if ready == client.fileno() else (camera, client)
            camera.settimeout(0 if source is camera else timeout_s)
            with suppress(ssl.SSLWantReadError):  # Half a record, or one of TLS's own.
                if not (data := source.recv(_CHUNK_BYTES)):
                    return
                sink.sendall(data)

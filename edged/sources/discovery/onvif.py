"""Asks an ONVIF camera for its streams."""

import base64
import hashlib
import re
import secrets
import socket
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from email.message import Message
from functools import partial
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from edged.config.source import Trust
from edged.core.errors import SourceError
from edged.sources import tls
from edged.sources.discovery import soap
from edged.sources.discovery.found import FoundStream
from edged.sources.http import explained
from edged.sources.login import Login
from edged.sources.stream import TIMEOUT_S, LoginRefused

DEVICE_PATH = "/onvif/device_service"
MAX_PROFILES = 64  # A recorder has two or three for each of its cameras.
MAX_NAME_LENGTH = 60

_DEVICE, _MEDIA = (f"http://www.onvif.org/ver10/{service}/wsdl" for service in ("device", "media"))
_MEDIA2 = "http://www.onvif.org/ver20/media/wsdl"
_SCHEMA = "http://www.onvif.org/ver10/schema"
_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
_CODECS = {"H264": "h264", "H265": "hevc", "JPEG": "mjpeg", "MPEG4": "mpeg4"}
_STREAM_SETUP = (
    f'<StreamSetup><Stream xmlns="{_SCHEMA}">RTP-Unicast</Stream>'
    f'<Transport xmlns="{_SCHEMA}"><Protocol>RTSP</Protocol></Transport></StreamSetup>'
)
_WITHOUT_CAPABILITIES = "<IncludeCapability>false</IncludeCapability>"
_MEDIA_TERMS = {  # The arguments of GetProfiles and of GetStreamUri, and where a profile has its encoder.
    _MEDIA: ("", _STREAM_SETUP, "VideoEncoderConfiguration"),
    _MEDIA2: ("<Type>VideoEncoder</Type>", "<Protocol>RTSP</Protocol>", "Configurations/VideoEncoder"),
}


class _SoapResponse(NamedTuple):
    status: int
    headers: Message
    message: Element

    @property
    def is_refusal(self) -> bool:
        fault = self.message.find(".//Fault")
        reason = "" if fault is None else "".join(fault.itertext())
        return self.status in (401, 403) or bool(
            re.search(r"(?i)not ?authori[sz]ed|FailedAuthentication|InvalidSecurity", reason)
        )


class OnvifCamera:
    """One camera's ONVIF services. It talks to no other host, whatever addresses the camera gives."""

    def __init__(
        self, service: str, username: str | None = None, password: str = "", trust: Trust | None = None
    ) -> None:
        self._service, self._username, self._password = service, username, password
        self._trust = trust or Trust()
        self._host = bracketed(urlsplit(service).hostname or "")
        self._clock_offset = timedelta()

    def read_clock(self) -> bool:
        """Whether it speaks ONVIF. This reads its clock, which a login's timestamp must follow."""
        try:
            message = _post(self._service, self._trust, _DEVICE, "GetSystemDateAndTime").message
        except SourceError:
            return False
        parts = ("Date/Year", "Date/Month", "Date/Day", "Time/Hour", "Time/Minute", "Time/Second")
        year, month, day, hour, minute, second = (soap.number(message, f"UTCDateTime/{p}") for p in parts)
        if year < 9999:
            with suppress(ValueError):
                its_time = datetime(year, month, day, hour, minute, second, 0, UTC)
                self._clock_offset = its_time - datetime.now(UTC)
        return message.tag == "Envelope"

    def name(self) -> str:
        """Its maker and model."""
        about = self._call(self._service, _DEVICE, "GetDeviceInformation")
        return camera_name(soap.text(about, "Manufacturer"), soap.text(about, "Model"))

    def streams(self) -> list[FoundStream]:
        """The stream of each media profile. Media2 is asked first, since Media1 cannot describe H.265."""
        try:
            services = self._call(self._service, _DEVICE, "GetServices", _WITHOUT_CAPABILITIES)
            addresses = {
                soap.text(each, "Namespace"): soap.text(each, "XAddr") for each in services.iter("Service")
            }
            if _MEDIA2 in addresses and (found := self._streams(addresses[_MEDIA2], _MEDIA2)):
                return found
        except (LoginRefused, tls.UnknownCertificate):
            raise
        except SourceError:
            pass  # An old camera may hang up on a call that it does not know.
        offered = self._call(self._service, _DEVICE, "GetCapabilities", "<Category>Media</Category>")
        return self._streams(soap.text(offered, "Media/XAddr"), _MEDIA)

    def _streams(self, address: str, namespace: str) -> list[FoundStream]:
        media = self._service
        if named := on_host(address, self._host, "http"):
            # Behind a forwarded port it names its own address, and then its port is wrong too.
            is_direct = f"//{self._host}" in address
            media = named if is_direct else urlsplit(media)._replace(path=urlsplit(named).path).geturl()
        wanted, setup, encoder = _MEDIA_TERMS[namespace]
        streams = []
        for profile in self._call(media, namespace, "GetProfiles", wanted).findall(".//Profiles")[
            :MAX_PROFILES
        ]:
            token = f"<ProfileToken>{escape(profile.get('token', ''))}</ProfileToken>"
            uri = soap.text(self._call(media, namespace, "GetStreamUri", setup + token), "Uri")
            if source := on_host(uri, self._host, "rtsp"):
                width, height, fps = (
                    soap.number(profile, f"{encoder}/{path}")
                    for path in ("Resolution/Width", "Resolution/Height", "RateControl/FrameRateLimit")
                )
                codec = _CODECS.get(soap.text(profile, f"{encoder}/Encoding"))
                streams.append(
                    FoundStream(source, codec, (width, height) if width and height else None, fps or None)
                )
        return streams

    def _call(self, url: str, namespace: str, action: str, arguments: str = "") -> Element:
        """Asks without the login, and then once with it, in both of the forms that cameras take."""
        post = partial(_post, url, self._trust, namespace, action, arguments)
        answer = post()
        if answer.is_refusal and self._username:
            headers = {}
            if "WWW-Authenticate" in answer.headers:
                login = Login(url, self._username, self._password)
                login.take_challenge(answer.headers)
                proof = login.authorization("POST", _selector(url))
                if url.startswith("https") or proof.startswith("Digest"):  # Basic is the password itself.
                    headers["Authorization"] = proof
            answer = post(self._token(self._username), headers)
        if answer.is_refusal:
            raise LoginRefused
        return answer.message

    def _token(self, username: str) -> str:
        """A WS-Security UsernameToken, which proves the password without showing it."""
        nonce = secrets.token_bytes(16)
        created = (datetime.now(UTC) + self._clock_offset).strftime("%Y-%m-%dT%H:%M:%SZ")
        digest = hashlib.sha1(nonce + created.encode() + self._password.encode()).digest()
        return (
            f'<Security xmlns="{_WSS}-wssecurity-secext-1.0.xsd"><UsernameToken>'
            f"<Username>{escape(username)}</Username>"
            f'<Password Type="{_WSS}-username-token-profile-1.0#PasswordDigest">'
            f"{base64.b64encode(digest).decode()}</Password>"
            f'<Nonce EncodingType="{_WSS}-soap-message-security-1.0#Base64Binary">'
            f"{base64.b64encode(nonce).decode()}</Nonce>"
            f'<Created xmlns="{_WSS}-wssecurity-utility-1.0.xsd">{created}</Created>'
            "</UsernameToken></Security>"
        )


def on_host(url: str, host: str, scheme: str) -> str | None:
    """A camera's own address, moved to `host` and without a login. None if it is not of this scheme."""
    parts = re.fullmatch(
        rf"({scheme}s?)://(?:[^/]*@)?(?:\[[^/]*\]|[^/:]*)(?::(\d{{1,5}}))?(/[!-~]*)?", url, re.A
    )
    if not parts or not 0 < int(parts[2] or 1) < 65536:
        return None
    return f"{parts[1]}://{host}{f':{parts[2]}' if parts[2] else ''}{parts[3] or '/'}"


def camera_name(maker: str, model: str) -> str:
    """A short name from two texts, of which one often repeats the other."""
    return (maker if model in maker else model if maker in model else f"{maker} {model}")[:MAX_NAME_LENGTH]


def bracketed(host: str) -> str:
    """The host as a URL has it."""
    return f"[{host}]" if ":" in host else host


def _selector(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def _post(
    url: str,
    trust: Trust,
    namespace: str,
    action: str,
    arguments: str = "",
    token: str = "",
    headers: dict[str, str] | None = None,
) -> _SoapResponse:
    """One request, which follows no redirect and is bounded in size and in time."""
    body = soap.envelope(f'<{action} xmlns="{namespace}">{arguments}</{action}>', token)
    kind = {"Content-Type": f'application/soap+xml; charset=utf-8; action="{namespace}/{action}"'}
    server = urlsplit(url).netloc
    connection = (
        tls.HttpsConnection(server, TIMEOUT_S, trust)
        if url.startswith("https")
        else HTTPConnection(server, timeout=TIMEOUT_S)
    )
    with explained(TIMEOUT_S), closing(connection):
        connection.connect()
        # The socket's own timeout would never end an answer that trickles in.
        limit = threading.Timer(2 * TIMEOUT_S, _hang_up, [connection.sock])
        limit.start()
        try:
            connection.request("POST", _selector(url), body, kind | (headers or {}))
            with connection.getresponse() as response:
                message = soap.parse(response.read(soap.MAX_ANSWER_BYTES + 1))
                return _SoapResponse(response.status, response.headers, message)
        finally:
            limit.cancel()


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

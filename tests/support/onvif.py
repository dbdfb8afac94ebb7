"""Stand-ins for an ONVIF camera's services and for its answer to WS-Discovery, written from the standard."""

import base64
import hashlib
import re
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.support.namespace import check_isolated

NAMESPACES = {
    "env": "http://www.w3.org/2003/05/soap-envelope",
    "tds": "http://www.onvif.org/ver10/device/wsdl",
    "trt": "http://www.onvif.org/ver10/media/wsdl",
    "tr2": "http://www.onvif.org/ver20/media/wsdl",
    "tt": "http://www.onvif.org/ver10/schema",
    "d": "http://schemas.xmlsoap.org/ws/2005/04/discovery",
    "wsa": "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "wsse": "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd",
    "wsu": "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd",
}
NOT_AUTHORIZED = (
    "<env:Fault><env:Code><env:Value>env:Sender</env:Value>"
    "<env:Subcode><env:Value>ter:NotAuthorized</env:Value></env:Subcode></env:Code></env:Fault>"
)


def message(body):
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in NAMESPACES.items())
    return (
        f'<?xml version="1.0"?><env:Envelope {declared}><env:Body>{body}</env:Body></env:Envelope>'.encode()
    )


def announcement(service, types="dn:NetworkVideoTransmitter", scopes=("name/Acme", "hardware/Porch%202")):
    scopes = " ".join(f"onvif://www.onvif.org/{scope}" for scope in scopes)
    match = f"<d:Types>{types}</d:Types><d:Scopes>{scopes}</d:Scopes><d:XAddrs>{service}</d:XAddrs>"
    return message(f"<d:ProbeMatches><d:ProbeMatch>{match}</d:ProbeMatch></d:ProbeMatches>")


class OnvifCamera(ThreadingHTTPServer):
    """Has a profile for each (address, width, height). Its clock is years off, as after a power cut.

    `scheme` is how it takes the login: `token` in the message, or `digest` or `basic` in HTTP. `media` holds
    `Media`, `Media2` or both. With Media2 its streams are H.265, which Media cannot describe.
    """

    def __init__(self, profiles, login=None, scheme="token", port=0, media=("Media",)):
        super().__init__(("127.0.0.1", port), _Handler)
        self.profiles, self.login, self.scheme = profiles, login, scheme
        self.address = self.own_address = f"127.0.0.1:{self.server_port}"
        self.media, self.refused_logins = media, 0
        self.alter = lambda answer: answer
        self.authorizations = []  # Of every request; None where it had none.

    def encrypted(self, certificate):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        return self

    def now(self):
        return datetime.now(UTC) - timedelta(days=4000)

    def announcement(self):
        return announcement(f"http://{self.own_address}/onvif/device_service")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        camera = self.server
        camera.authorizations.append(self.headers["Authorization"])
        request = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        call = request.find("env:Body/*", NAMESPACES)
        namespace, action = call.tag[1:].split("}")
        service = self.path.removeprefix("/onvif/")
        prefix = {"device_service": "tds", "Media": "trt", "Media2": "tr2"}[service]
        if namespace != NAMESPACES[prefix] or service not in ("device_service", *camera.media):
            return self._answer(400, "<env:Fault/>")
        if camera.login and action != "GetSystemDateAndTime":
            token = request.find("env:Header/wsse:Security/wsse:UsernameToken", NAMESPACES)
            if not self._is_logged_in(token):
                camera.refused_logins += token is not None or "Authorization" in self.headers
                return self._answer(400 if camera.scheme == "token" else 401, NOT_AUTHORIZED)
        body = getattr(self, action + "2" * (service == "Media2"))(call)
        return self._answer(200, f"<{action}Response>{body}</{action}Response>")

    def _answer(self, status, body):
        self.send_response(status)
        if status == 401:
            challenge = f'{self.server.scheme.title()} realm="cam", nonce="1", qop="auth"'
            self.send_header("WWW-Authenticate", challenge)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(self.server.alter(message(body)))

    def _is_logged_in(self, token):
        if self.server.scheme == "basic":
            expected = base64.b64encode(":".join(self.server.login).encode()).decode()
            return self.headers["Authorization"] == f"Basic {expected}"
        return self._has_digest() if self.server.scheme == "digest" else self._is_valid(token)

    def _is_valid(self, token):
        if token is None:
            return False
        names = ("wsse:Username", "wsse:Password", "wsse:Nonce", "wsu:Created")
        username, digest, nonce, created = (token.findtext(name, "", NAMESPACES) for name in names)
        proof = hashlib.sha1(base64.b64decode(nonce) + (created + self.server.login[1]).encode()).digest()
        is_fresh = abs(datetime.fromisoformat(created) - self.server.now()) < timedelta(minutes=1)
        return is_fresh and (username, base64.b64decode(digest)) == (self.server.login[0], proof)

    def _has_digest(self):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        given = dict(re.findall(r'(\w+)="?([^",]*)', self.headers["Authorization"] or ""))
        secret, request = md5(self.server.login[0], "cam", self.server.login[1]), md5("POST", self.path)
        return given and given["response"] == md5(secret, "1", given["nc"], given["cnonce"], "auth", request)

    def GetSystemDateAndTime(self, _):
        return self.server.now().strftime(
            "<tt:UTCDateTime><tt:Time><tt:Hour>%H</tt:Hour><tt:Minute>%M</tt:Minute><tt:Second>%S</tt:Second>"
            "</tt:Time><tt:Date><tt:Year>%Y</tt:Year><tt:Month>%m</tt:Month><tt:Day>%d</tt:Day></tt:Date>"
            "</tt:UTCDateTime>"
        )

    def GetDeviceInformation(self, _):
        return "<tds:Manufacturer>Acme</tds:Manufacturer><tds:Model>Porch 2</tds:Model>"

    def GetCapabilities(self, _):
        return f"<tt:Media><tt:XAddr>http://{self.server.own_address}/onvif/Media</tt:XAddr></tt:Media>"

    def GetServices(self, call):
        assert call.findtext("tds:IncludeCapability", "", NAMESPACES) == "false"
        return "".join(
            f"<tds:Service><tds:Namespace>{NAMESPACES[prefix]}</tds:Namespace>"
            f"<tds:XAddr>http://{self.server.own_address}/onvif/{name}</tds:XAddr></tds:Service>"
            for name, prefix in (("Media", "trt"), ("Media2", "tr2"))
            if name in self.server.media
        )

    def GetProfiles2(self, call):
        assert call.findtext("tr2:Type", "", NAMESPACES) in ("All", "VideoEncoder")
        return "".join(
            f'<tr2:Profiles token="&lt;{index}"><tr2:Configurations><tr2:VideoEncoder>'
            "<tt:Encoding>H265</tt:Encoding>"
            f"<tt:Resolution><tt:Width>{width}</tt:Width><tt:Height>{height}</tt:Height></tt:Resolution>"
            "<tt:RateControl><tt:FrameRateLimit>15.000000</tt:FrameRateLimit></tt:RateControl>"
            "</tr2:VideoEncoder></tr2:Configurations></tr2:Profiles>"
            for index, (_, width, height) in enumerate(self.server.profiles)
        )

    def GetStreamUri2(self, call):
        assert call.findtext("tr2:Protocol", "", NAMESPACES) == "RTSP"
        address = self.server.profiles[int(call.findtext("tr2:ProfileToken", "", NAMESPACES)[1:])][0]
        return f"<tr2:Uri>{escape(address)}</tr2:Uri>"

    def GetProfiles(self, _):
        if "Media2" in self.server.media:
            return "".join(f'<trt:Profiles token="&lt;{at}"/>' for at in range(len(self.server.profiles)))
        return "".join(
            f'<trt:Profiles token="&lt;{index}"><tt:VideoEncoderConfiguration><tt:Encoding>H264</tt:Encoding>'
            f"<tt:Resolution><tt:Width>{width}</tt:Width><tt:Height>{height}</tt:Height></tt:Resolution>"
            "<tt:RateControl><tt:FrameRateLimit>15</tt:FrameRateLimit></tt:RateControl>"
            "</tt:VideoEncoderConfiguration></trt:Profiles>"
            for index, (_, width, height) in enumerate(self.server.profiles)
        )

    def GetStreamUri(self, call):
        assert call.findtext("trt:StreamSetup/tt:Transport/tt:Protocol", "", NAMESPACES) == "RTSP"
        address = self.server.profiles[int(call.findtext("trt:ProfileToken", "", NAMESPACES)[1:])][0]
        return f"<trt:MediaUri><tt:Uri>{escape(address)}</tt:Uri></trt:MediaUri>"


class Announcer:
    """Sends these answers to each WS-Discovery probe. It runs only in a network namespace of its own."""

    def __init__(self, *answers):
        check_isolated()
        self.answers, self.probes = answers, []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("239.255.255.250", 3702))
        group = socket.inet_aton("239.255.255.250") + socket.inet_aton("127.0.0.1")
        self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)

    def _serve(self):
        with suppress(OSError):
            while True:
                data, sender = self._socket.recvfrom(65535)
                probe = ElementTree.fromstring(data)
                self.probes.append(probe.findtext("env:Body/d:Probe/d:Types", "", NAMESPACES))
                if probe.findtext("env:Header/wsa:Action", "", NAMESPACES) == f"{NAMESPACES['d']}/Probe":
                    for answer in self.answers:
                        self._socket.sendto(answer, sender)

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._socket.close()

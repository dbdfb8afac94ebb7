"""A plain HTTP client, and the config of a daemon that serves."""

import http.client
import io
import json
import socket
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from edged.daemon.control import ask
from tests.support import needs
from tests.support.daemon import Daemon
from tests.support.process import free_port, listens
from tests.support.waiting import wait_for

MADE = needs.ROOT / "tests/data/made"
MARKUP = "<img src=x onerror=alert(1)><b>bolt</b>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@dataclass
class Answer:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """It sends no Content-Type unless told to. A browser that opens `link` is signed in."""

    def __init__(self, port, token=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.token, self.link = token, f"{self.url}#token={quote(token or '', safe='')}"

    def sign_in(self):
        """A client that has a browser's cookie in place of the token."""
        browser = Client(self.port)
        cookie = browser.ask("/", urlencode({"token": self.token})).headers["Set-Cookie"]
        browser.headers = {"Cookie": cookie.partition(";")[0]}
        return browser

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, path, body=None, headers=None, over=None):
        """A POST if there is a body. `over` is a connection to use again."""
        with self.connect() as fresh:
            connection = over or fresh
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, self.headers | (headers or {}))
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read())

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def begin(self, request):
        """A socket on which these bytes were sent, and that reads nothing."""
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        sock.settimeout(60)
        sock.connect(("127.0.0.1", self.port))
        sock.sendall(request)
        return sock

    @contextmanager
    def stream(self, camera):
        """An endless iterator of JPEGs."""
        with self.connect() as connection:
            connection.request("GET", f"/cameras/{camera}/stream.mjpg", headers=self.headers)
            answer = connection.getresponse()
            assert answer.status == 200
            yield _parts(answer, answer.headers.get_param("boundary").encode())


def _parts(answer, boundary):
    while line := answer.readline():
        if line.strip() == b"--" + boundary and (
            length := http.client.parse_headers(answer)["Content-Length"]
        ):
            yield answer.read(int(length))


def client_of(daemon):
    """A client with the token of a daemon that has `http`, once that runs."""
    daemon.health()
    page = ask(daemon.path, "page")
    return Client(int(page["listen"].rpartition(":")[2]), page["token"])


@contextmanager
def serving(folder, config, token=None, env=None):
    """A running daemon with `.http`, a client that has its token, and `.config`."""
    port = free_port()
    config = config | {"device": f"box{port}", "http": {"listen": f"127.0.0.1:{port}", "token": token}}
    with Daemon(folder, config, env) as daemon:
        daemon.http, daemon.config = client_of(daemon), config
        daemon.health(lambda health: health["state"] == "ok" and _all_online(health))
        wait_for(lambda: listens(port))
        yield daemon
        assert "Traceback" not in daemon.log


def _all_online(health):
    return all(camera["state"] == "online" for camera in health["cameras"].values())


def encoded(pixels, kind="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def decoded(jpeg):
    image = Image.open(io.BytesIO(jpeg))
    assert image.format == "JPEG"
    return np.asarray(image).astype(int)

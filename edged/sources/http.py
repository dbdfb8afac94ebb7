"""Cameras on HTTP: a stream of JPEGs, or one JPEG to fetch again and again."""

import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from urllib.error import HTTPError, URLError
from urllib.parse import quote

from edged.core.errors import SourceError
from edged.sources.containers import open_network
from edged.sources.jpegs import JpegSplitter
from edged.sources.login import Login
from edged.sources.stream import (
    TIMEOUT_S,
    LoginRefused,
    Stream,
    blank_decoder,
    explain_network,
    no_frames,
    packet_of,
)

_CHUNK_BYTES = 256 * 1024


@contextmanager
def open_http(
    address: str, username: str | None, password: str, rest: Callable[[], None]
) -> Iterator[Stream]:
    """`rest` waits between two fetches of a single picture."""
    opener = _opener(address, username, password)
    url = quote(address, safe="%/:?&=@[]!$'()*+,;#")

    def fetch() -> HTTPResponse:
        response: HTTPResponse = opener.open(url, timeout=TIMEOUT_S)
        return response

    with _explained(), fetch() as response:
        kind = response.headers.get_content_type()
        if kind.startswith("multipart/"):
            yield _stream(_jpegs(response))
            return
        if kind == "image/jpeg" or response.peek(2).startswith(b"\xff\xd8"):
            yield _stream(_polled(response, fetch, rest))
            return
    if kind == "text/html":
        raise SourceError("this is a web page; give the address of the camera's stream or snapshot")
    with open_network(address, username, password) as stream:
        yield stream


def _jpegs(response: HTTPResponse) -> Iterator[bytes]:
    splitter, deadline = JpegSplitter(), time.monotonic() + TIMEOUT_S
    while chunk := response.read1(_CHUNK_BYTES):
        for jpeg in splitter.feed(chunk):
            yield jpeg
            deadline = time.monotonic() + TIMEOUT_S
        if time.monotonic() > deadline:
            raise no_frames()


def _polled(
    first: HTTPResponse, fetch: Callable[[], HTTPResponse], rest: Callable[[], None]
) -> Iterator[bytes]:
    response = first
    while True:
        with response:
            jpeg = next(_jpegs(response), None)
        if jpeg is None:
            raise SourceError("the camera's answer is not a whole JPEG; check the address and the network")
        yield jpeg
        rest()
        response = fetch()


def _stream(jpegs: Iterator[bytes]) -> Stream:
    return Stream("mjpeg", map(packet_of, jpegs), lambda: blank_decoder("mjpeg"), stamps="none")


def _opener(address: str, username: str | None, password: str) -> urllib.request.OpenerDirector:
    handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
    if username:
        handlers.append(Login(address, username, password))
    # Cameras sign their own certificates, so there is nothing to verify them against.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return urllib.request.build_opener(*handlers, urllib.request.HTTPSHandler(context=tls))


@contextmanager
def _explained() -> Iterator[None]:
    """The errors' own texts can hold the address, and so a password."""
    try:
        yield
    except HTTPError as error:
        error.close()
        if error.code in (401, 403):
            raise LoginRefused from None
        advice = "check the part after the host" if error.code < 500 else "it may be busy or restarting"
        raise SourceError(f"the camera answered HTTP {error.code}; {advice}") from None
    except URLError as error:
        raise explain_network(error.reason if isinstance(error.reason, OSError) else error) from None
    except OSError as error:
        raise explain_network(error) from None
    except (HTTPException, ValueError):
        raise SourceError("the answer broke off, or is not HTTP; check the scheme and the port") from None

"""Cameras on HTTP: a stream of JPEGs, or one JPEG to fetch again and again."""

import re
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urljoin

import av

from edged.core.errors import SourceError
from edged.sources.containers import open_network
from edged.sources.stream import TIMEOUT_S, LoginRefused, Stream, blank_decoder, explain_network, no_frames

MAX_JPEG_BYTES = 16 * 1024 * 1024

_JPEG_START = b"\xff\xd8\xff"
_PART_LENGTH = re.compile(rb"content-length:\s*(\d{1,10})\s", re.IGNORECASE)
# The end of a JPEG, where a boundary follows. That of a thumbnail inside it has none.
_PART_END = re.compile(rb"\xff\xd9(?=[\0\s]{0,1024}--[ -~]{1,80}\r?\n)")
_PART_END_BYTES = 1200
_MAX_PART_HEADER_BYTES = 4096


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
            yield _stream(split_multipart(response.read1))
            return
        if kind == "image/jpeg" or response.peek(3).startswith(_JPEG_START):
            yield _stream(_polled(_body(response), fetch, rest))
            return
    if kind == "text/html":
        raise SourceError("this is a web page; give the address of the camera's stream or snapshot")
    with open_network(address, username, password) as stream:
        yield stream


def split_multipart(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Goes by the JPEGs and their lengths, since cameras often declare one boundary and send another."""
    buffer, searched, deadline = bytearray(), 0, time.monotonic() + TIMEOUT_S
    while True:
        if span := _first_jpeg(buffer, searched):
            yield bytes(buffer[span])
            del buffer[: span.stop]
            searched, deadline = 0, time.monotonic() + TIMEOUT_S
            continue
        searched = max(0, len(buffer) - _PART_END_BYTES)
        if not _read_more(read, buffer, deadline):
            return


def _first_jpeg(buffer: bytearray, searched: int) -> slice | None:
    start = buffer.find(_JPEG_START)
    if start < 0:
        del buffer[:-_MAX_PART_HEADER_BYTES]
        return None
    if (lengths := _PART_LENGTH.findall(buffer, 0, start)) and (length := int(lengths[-1])):
        return slice(start, start + length) if len(buffer) >= start + length else None
    end = _PART_END.search(buffer, max(start, searched))
    return slice(start, end.end()) if end else None


def _read_more(read: Callable[[int], bytes], buffer: bytearray, deadline: float) -> bool:
    if len(buffer) > MAX_JPEG_BYTES:
        raise SourceError(f"a picture is over the limit of {MAX_JPEG_BYTES >> 20} MiB; use a smaller stream")
    if time.monotonic() > deadline:
        raise no_frames()
    buffer += (chunk := read(65536))
    return bool(chunk)


def _body(response: HTTPResponse) -> bytes:
    body, deadline = bytearray(), time.monotonic() + TIMEOUT_S
    while _read_more(response.read1, body, deadline):
        pass
    return bytes(body)


def _polled(jpeg: bytes, fetch: Callable[[], HTTPResponse], rest: Callable[[], None]) -> Iterator[bytes]:
    while True:
        yield jpeg
        rest()
        with fetch() as response:
            jpeg = _body(response)


def _stream(jpegs: Iterator[bytes]) -> Stream:
    return Stream("mjpeg", (av.Packet(jpeg) for jpeg in jpegs), lambda: blank_decoder("mjpeg"), stamped=False)


def _opener(address: str, username: str | None, password: str) -> urllib.request.OpenerDirector:
    logins = urllib.request.HTTPPasswordMgrWithPriorAuth()
    if username:
        logins.add_password(None, urljoin(address, "/"), username, password)
    # Cameras sign their own certificates, so there is nothing to verify them against.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=tls),
        urllib.request.HTTPDigestAuthHandler(logins),
        urllib.request.HTTPBasicAuthHandler(logins),
    )


@contextmanager
def _explained() -> Iterator[None]:
    """The errors' own texts can hold the address, and so a password."""
    try:
        yield
    except HTTPError as error:
        error.close()
        if error.code in (401, 403):
            raise LoginRefused from None
        raise SourceError(f"the camera answered HTTP {error.code}; check the part after the host") from None
    except URLError as error:
        raise explain_network(error.reason if isinstance(error.reason, OSError) else error) from None
    except OSError as error:
        raise explain_network(error) from None
    except (HTTPException, ValueError):
        raise SourceError("the answer broke off, or is not HTTP; check the scheme and the port") from None

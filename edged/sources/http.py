"""Cameras on HTTP: a stream of JPEGs, one JPEG to fetch again and again, or other video."""

import re
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPException, HTTPResponse
from itertools import chain
from string import punctuation
from typing import TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit

import av

from edged.config.source import Source
from edged.core.errors import SourceError
from edged.sources import multipart, tls
from edged.sources.containers import LIVE_OPTIONS, live_stream
from edged.sources.login import Login
from edged.sources.network import open_container, open_network
from edged.sources.stream import (
    LoginRefused,
    NoFrames,
    NoSuchStream,
    SlowAnswer,
    Stream,
    blank_decoder,
    explain_network,
    packet_of,
)

_CHUNK_BYTES = 256 * 1024

_Frame = TypeVar("_Frame")


@contextmanager
def open_http(source: Source, password: str, pause: Callable[[], None], timeout_s: float) -> Iterator[Stream]:
    """Connects, and finds out what the address serves. `pause` waits between two fetches of a snapshot."""
    url, opener = _as_typed(source.address), _opener(source, password)
    fetch = partial(opener.open, url, timeout=timeout_s)
    with explained(timeout_s), fetch() as response:
        kind = response.headers.get_content_type()
        if kind.startswith("multipart/"):
            with _open_parts(_chunks(response), timeout_s) as stream:
                yield stream
            return
        start = response.peek(8)
        if kind == "image/jpeg" or start.startswith(b"\xff\xd8"):
            yield _stream(_polled(response, fetch, pause, timeout_s))
            return
    is_hls = start.startswith(b"#EXTM3U") or "mpegurl" in kind
    if kind == "text/html" and not is_hls:
        raise NoSuchStream("this is a web page; give the address of the camera's stream or snapshot")
    if url.startswith("http:") and response.url.startswith("http:"):
        with open_network(replace(source, address=url), password, timeout_s, is_hls) as stream:
            yield stream
        return

    def io_open(url: str, _flags: int, options: dict[str, str]) -> multipart.ChunkFile:
        """Fetches for FFmpeg, which cannot check a camera's certificate."""
        if not re.match("https?://", url):
            raise NoSuchStream("its playlist names an encrypted or local file; use the camera's RTSP stream")
        request = urllib.request.Request(url)
        if end := int(options.get("end_offset", 0)):
            request.add_header("Range", f"bytes={options.get('offset', 0)}-{end - 1}")
        return multipart.ChunkFile(_chunks(opener.open(request, timeout=timeout_s)))

    with (
        explained(timeout_s),
        open_container(source, response.url, timeout_s, is_hls, io_open=io_open) as stream,
    ):
        yield stream


def _as_typed(address: str) -> str:
    """Escapes only what a request cannot carry, since many cameras do not unescape a password."""
    uncut = re.sub(r"(?i)[?&]\w*(pass|pwd)\w*=[^&]*", lambda pair: pair[0].replace("#", "%23"), address)
    return quote(uncut, safe=punctuation)


class _FrameDeadline:
    """Ends an answer that brings bytes but no frames. The socket's timeout only notices silence."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._due = timeout_s, time.monotonic() + timeout_s

    def checked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            if time.monotonic() > self._due:
                raise NoFrames(self._timeout_s)

    def renewed_by(self, frames: Iterable[_Frame]) -> Iterator[_Frame]:
        for frame in frames:
            yield frame
            self._due = time.monotonic() + self._timeout_s


@contextmanager
def _open_parts(chunks: Iterator[bytes], timeout_s: float) -> Iterator[Stream]:
    head = multipart.read_head(_FrameDeadline(timeout_s).checked(chunks))
    if not multipart.holds_video(head):
        yield _stream(_jpegs(chain([head], chunks), timeout_s))
        return
    # FFmpeg's own timeout does not cover a Python file, and it would gather a frame without an end for ever.
    deadline = _FrameDeadline(timeout_s)
    video = multipart.ChunkFile(multipart.bodies(head, deadline.checked(chunks)))
    try:
        container = av.open(video, "r", options=LIVE_OPTIONS, metadata_errors="replace")
    except av.FFmpegError:
        raise SourceError("its parts hold no known video", fix="use H.264, H.265 or MJPEG") from None
    with container:
        yield live_stream(container, deadline.renewed_by(container.demux()), timeout_s)


def _chunks(response: HTTPResponse) -> Iterator[bytes]:
    return iter(partial(response.read1, _CHUNK_BYTES), b"")


def _jpegs(chunks: Iterable[bytes], timeout_s: float) -> Iterator[bytes]:
    splitter, deadline = multipart.JpegSplitter(), _FrameDeadline(timeout_s)
    return deadline.renewed_by(jpeg for chunk in deadline.checked(chunks) for jpeg in splitter.feed(chunk))


def _polled(
    first: HTTPResponse, fetch: Callable[[], HTTPResponse], pause: Callable[[], None], timeout_s: float
) -> Iterator[bytes]:
    response = first
    while True:
        with response:
            jpeg = next(_jpegs(_chunks(response), timeout_s), None)
        if jpeg is None:
            raise SourceError(
                "the camera's answer is not a whole JPEG", fix="check the address and the network"
            )
        yield jpeg
        pause()
        response = fetch()


def _stream(jpegs: Iterator[bytes]) -> Stream:
    return Stream("mjpeg", map(packet_of, jpegs), lambda: blank_decoder("mjpeg"), stamps="none")


class _CheckedHttps(urllib.request.AbstractHTTPHandler):
    """HTTPS with the camera's certificate checked. Any other host needs an authority."""

    handler_order = 400  # Ahead of the standard one.

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def default_open(self, request: urllib.request.Request) -> None:
        """Sees every request first. A query, a cookie or the video would show as much as a login."""
        if self._source.address.startswith("https:") and request.type != "https":
            problem = "it leads on from https to plain http, so nothing was sent there"
            raise SourceError(problem, fix="give an address that stays on https")

    def https_open(self, request: urllib.request.Request) -> HTTPResponse:
        is_camera = urlsplit(request.full_url).hostname == urlsplit(self._source.address).hostname
        trust = self._source.trust if is_camera else None
        return self.do_open(partial(tls.HttpsConnection, trust=trust), request)


def _opener(source: Source, password: str) -> urllib.request.OpenerDirector:
    """An HTTP client that goes straight to the camera, and answers its challenge for a login."""
    handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(), _CheckedHttps(source)]
    if source.username:
        handlers.append(Login(source.address, source.username, password))
    return urllib.request.build_opener(*handlers)


@contextmanager
def explained(timeout_s: float) -> Iterator[None]:
    """Turns HTTP's errors into SourceErrors. Their own texts can hold the address, and so a password."""
    try:
        yield
    except HTTPError as error:
        error.close()
        if error.code in (401, 403):
            raise LoginRefused from None
        answered = f"the camera answered HTTP {error.code}"
        if error.code >= 500 or error.code == 429:
            raise SourceError(f"{answered}; it may be busy or restarting") from None
        raise NoSuchStream(f"{answered}; check the part after the host") from None
    except URLError as error:
        raise explain_network(error.reason if isinstance(error.reason, OSError) else error) from None
    except TimeoutError:  # While it connects, a timeout is a URLError.
        raise SlowAnswer(timeout_s) from None
    except OSError as error:
        raise explain_network(error) from None
    except (HTTPException, ValueError):
        raise SourceError(
            "the answer broke off, or is not HTTP", fix="check the scheme and the port"
        ) from None

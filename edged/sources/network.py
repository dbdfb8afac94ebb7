"""Network video that FFmpeg opens (RTSP, RTMP, plain TCP and HLS): how long to wait, and why it failed."""

import errno
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import av

from edged.config.source import Source, Trust
from edged.core.errors import SourceError
from edged.sources import tls
from edged.sources.containers import LIVE_OPTIONS, live_stream
from edged.sources.stream import (
    TIMEOUT_S,
    LoginRefused,
    NoSuchStream,
    SlowAnswer,
    Stream,
    explain_network,
)

MAX_TIMEOUT_S = 35.0
OUTAGE_S = 30.0  # A silence shorter than this, from a camera that was working, is no sign of slowness.
_GROWTH = 3
_REMEMBERED_S = 600.0

_OPTIONS = LIVE_OPTIONS | {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
_OPTIONS["buffer_size"] = str(4 << 20)  # UDP loses what does not fit while a keyframe is decoded.
_OPTIONS["live_start_index"] = "-2"  # HLS: one segment to play, and one in hand.
_DIAGNOSIS_S = 1.0
_TOO_MANY = "it may have as many viewers as it allows, so close another or use its smaller stream"

MAX_ANSWER_BYTES = 16 * 1024
_PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443, "http": 80, "https": 443}


class AnswerTimeout:
    """A timeout that grows for a slow camera only. A long wait on a dead connection delays the recovery."""

    def __init__(self) -> None:
        self._next_try_s = self._needed_s = 0.0
        self._last_needed = self._last_answer = float("-inf")

    @property
    def seconds(self) -> float:
        """The time to wait now. It is short again once the camera has long been quick."""
        is_slow = time.monotonic() - self._last_needed < _REMEMBERED_S
        return max(self._next_try_s, self._needed_s if is_slow else TIMEOUT_S)

    def grow(self, factor: float = _GROWTH) -> None:
        """Waits longer for the next answer. The longer time stays only if that answer needs it."""
        self._next_try_s = min(self.seconds * factor, MAX_TIMEOUT_S)

    def connection_timed_out(self) -> None:
        """Records that a new connection brought nothing in time. The timeout grows once that has lasted."""
        if time.monotonic() - self._last_answer > OUTAGE_S:
            self.grow()

    def snapshot_timed_out(self) -> None:
        """Records that a snapshot was late after others had come. The timeout grows, and stays long."""
        self.grow()
        self._remember()

    def answered(self, waited_s: float) -> None:
        """Records how long an answer took."""
        if waited_s > TIMEOUT_S / 2:
            self._remember()
        self._next_try_s, self._last_answer = 0.0, time.monotonic()

    def _remember(self) -> None:
        self._needed_s, self._last_needed = self.seconds, time.monotonic()


@dataclass(frozen=True)
class RtspResponse:
    """The head of a server's answer."""

    status: int | None = None  # None if it was silent, or spoke something else.
    digest: str | None = None  # The hash of the last Digest challenge, which is the one that FFmpeg takes.


def look_up(address: str) -> None:
    """Checks that the host's name is known. FFmpeg would report any failure as an I/O error."""
    try:
        socket.getaddrinfo(urlsplit(address).hostname, None)
    except OSError as error:
        raise explain_network(error) from None
    except ValueError:
        raise explain_network(socket.gaierror()) from None


@contextmanager
def open_network(
    source: Source, password: str, timeout_s: float, segmented: bool = False
) -> Iterator[Stream]:
    """Connects, waiting `timeout_s` for the answer. A `segmented` stream is silent between its segments."""
    url, options = urlsplit(source.address), _OPTIONS
    login = f"{quote(source.username, safe='')}:{quote(password, safe='')}@" if source.username else ""
    with ExitStack() as stack:
        target = source.address.replace("://", f"://{login}", 1)
        if url.scheme in ("rtsps", "rtmps"):
            port = stack.enter_context(tls.tunnel(_server(source.address), timeout_s, source.trust))
            path = source.address.partition("://")[2].removeprefix(url.netloc)
            target = f"{url.scheme[:-1]}://{login}127.0.0.1:{port}{path}"
            # Nothing may go around the tunnel: neither video over UDP, nor a redirect to any server.
            options = options | {"rtsp_transport": "tcp", "protocol_whitelist": "tcp,rtmp"}
        yield stack.enter_context(open_container(source, target, timeout_s, segmented, options))


@contextmanager
def open_container(
    source: Source,
    target: str,
    timeout_s: float,
    segmented: bool,
    options: dict[str, str] = _OPTIONS,
    io_open: Callable[..., Any] | None = None,
) -> Iterator[Stream]:
    """Has FFmpeg open `target`, which leads to the source. With `io_open`, that does all the fetching."""
    started, silence_s = time.monotonic(), MAX_TIMEOUT_S if segmented else TIMEOUT_S
    options = options | ({"http_persistent": "0"} if io_open else {})
    try:
        container = av.open(
            target,
            options=options,
            timeout=(timeout_s, silence_s),
            metadata_errors="replace",
            io_open=io_open,
        )
    except av.FFmpegError as error:
        # The error's own text holds the URL, and so the password.
        timed_out = time.monotonic() - started >= timeout_s
        raise (_explain_silence(source, timeout_s) if timed_out else _explain(error, source)) from None
    with container:
        if not container.streams.video and time.monotonic() - started >= timeout_s:
            raise SlowAnswer(timeout_s)
        yield replace(live_stream(container, container.demux(), silence_s), segmented=segmented)


def _explain_silence(source: Source, timeout_s: float) -> SourceError:
    """The error for a timeout: a camera that takes a connection is slow, and any other is away."""
    try:
        socket.create_connection(_server(source.address), _DIAGNOSIS_S).close()
    except OSError as error:
        return explain_network(error)
    return SlowAnswer(timeout_s)


def _explain(error: av.FFmpegError, source: Source) -> SourceError:
    if isinstance(error, av.HTTPNotFoundError):
        return NoSuchStream("there is no stream at this path (404); check the part after the host")
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        digest = _ask(source).digest
        if digest and not digest.startswith("MD5"):
            return SourceError(
                f"the camera asks for a {digest} login, which is not supported for RTSP",
                fix="set its RTSP digest algorithm to MD5",
            )
        return LoginRefused()
    if isinstance(error, av.HTTPOtherClientError | av.HTTPServerError) and source.kind == "rtsp":
        return _explain_refusal(_ask(source).status, 503 if isinstance(error, av.HTTPServerError) else 453)
    if isinstance(error, OSError) and error.errno and error.errno != errno.EIO:  # EIO says nothing.
        return explain_network(OSError(error.errno, os.strerror(error.errno)))
    return NoSuchStream(f"gives no video ({error.strerror}); check the scheme, the port and the path")


def _explain_refusal(status: int | None, usual: int) -> SourceError:
    """The error for an RTSP refusal. FFmpeg tells only 4xx or 5xx; `status` is what a DESCRIBE got."""
    if status is None or status == 401 or status // 100 != usual // 100:
        return SourceError(f"the camera turned the stream down (RTSP {usual} or the like); {_TOO_MANY}")
    if status in (453, 503):
        return SourceError(f"the camera is busy (RTSP {status}); {_TOO_MANY}")
    return NoSuchStream(f"the camera answered RTSP {status}; check the path, and the camera's own log")


def _ask(source: Source) -> RtspResponse:
    if source.kind == "rtsp":
        with suppress(OSError):
            return describe(source.address, TIMEOUT_S, source.trust)
    return RtspResponse()


def _server(address: str) -> tls.Server:
    url = urlsplit(address)
    return url.hostname or "", url.port or _PORTS[url.scheme]


def describe(address: str, timeout_s: float, trust: Trust | None = None) -> RtspResponse:
    """Asks what FFmpeg's errors leave out, with no login, which could lock an account. Raises OSError."""
    server, head = _server(address), b""
    # The path may hold a secret too, so this connection is checked like any other.
    connect = partial(tls.connect, trust=trust) if address.startswith("rtsps") else socket.create_connection
    with connect(server, timeout_s) as connection, suppress(OSError):
        request = f"DESCRIBE {address} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n"
        connection.sendall(request.encode())
        deadline = time.monotonic() + timeout_s
        while b"\r\n\r\n" not in head and time.monotonic() < deadline:
            if not (chunk := connection.recv(MAX_ANSWER_BYTES - len(head))):
                break
            head += chunk
    return parse_response(head)


def parse_response(head: bytes) -> RtspResponse:
    """Reads the status and the Digest hash from any bytes."""
    text = head.decode("latin-1")
    if not (status := re.match(r"RTSP/\d\.\d +(\d{3})\b", text, re.A)):
        return RtspResponse()
    challenges = re.findall(r"^WWW-Authenticate: *Digest\b(.*)", text, re.I | re.M)
    if not challenges:
        return RtspResponse(int(status[1]))
    named = re.search(r'\balgorithm="?([\w-]{1,20})', challenges[-1], re.I | re.A)
    return RtspResponse(int(status[1]), named[1].upper() if named else "MD5")

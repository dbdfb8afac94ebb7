"""An open connection to a source: compressed packets, and the means to decode them."""

import socket
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, cast

import av
from av.video.codeccontext import VideoCodecContext

from edged.core.errors import SourceError

TIMEOUT_S = 5.0
MAX_FRAME_PIXELS = 20_000_000
PROBE_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}  # For FFmpeg to open a container.
MIN_SENSOR_FPS = 10  # Slower, and exposure takes seconds to settle while moving things blur.

Packet = Any  # av.Packet, which is generic only in its type stubs.


class LoginRefused(SourceError):
    """The camera did not accept the username and password."""

    def __init__(self) -> None:
        super().__init__("the camera refused the login", fix="check username: and password:")


class NoSuchStream(SourceError):
    """The camera answers, and has no video at this path."""


class SlowAnswer(SourceError):
    """The camera took the connection, and did not answer in time."""

    def __init__(self, timeout_s: float) -> None:
        super().__init__(
            f"no answer within {timeout_s:g} s, though the camera is there; it is slow or hung, "
            "so restart it if this lasts"
        )


class NoFrames(SourceError):
    """An open stream has brought no frame for too long."""

    def __init__(self, timeout_s: float) -> None:
        super().__init__(f"no frames for {timeout_s:g} s; check the camera and its connection")


@dataclass(frozen=True)
class Stream:
    """The video of one open connection or file."""

    codec: str
    packets: Iterator[Packet]
    new_decoder: Callable[[], VideoCodecContext]
    # Timestamps tell when a frame is shown, or only when it was sent. With none, arrival is the clock.
    stamps: Literal["shown", "sent", "none"] = "shown"
    interval_s: float = 0.04  # The usual time between frames.
    rotate: int = 0
    extradata: bytes | None = None  # The codec's parameters, where the container holds them.
    # A pixel's width over its height, where the container overrules the codec.
    pixel_aspect: float | None = None
    segmented: bool = False  # Seconds of video come at a time, as in HLS.

    @property
    def frames_stand_alone(self) -> bool:
        """Whether each frame is coded by itself, so that an unwanted one need not be decoded."""
        return self.codec in ("mjpeg", "rawvideo")

    def stamp_s(self, packet: Packet) -> float | None:
        """The packet's timestamp in seconds, if it has one."""
        stamp = packet.dts if self.stamps == "sent" or packet.pts is None else packet.pts
        if stamp is None or self.stamps == "none":
            return None
        unit = packet.time_base
        return float(stamp * unit.numerator / unit.denominator)


def packet_of(data: Any) -> Packet:
    """Copies bytes into a packet, with the padding that FFmpeg's decoders read into."""
    packet: Packet = av.Packet(memoryview(data).nbytes)
    packet.update(data)
    return packet


def blank_decoder(codec: str) -> VideoCodecContext:
    """A decoder that is not yet set up or opened."""
    return cast(VideoCodecContext, av.CodecContext.create(codec, "r"))


def undecodable() -> SourceError:
    """The error for a source whose packets give no picture."""
    return SourceError(
        "has no frame that can be decoded",
        fix=f"use H.264, H.265 or MJPEG of up to {MAX_FRAME_PIXELS // 10**6} megapixels",
    )


def check_size(width: int, height: int) -> None:
    """Refuses a frame size that is over the limit."""
    if width * height > MAX_FRAME_PIXELS:
        raise SourceError(
            f"{width}x{height} is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels",
            fix="use a smaller stream",
        )


def explain_network(error: OSError) -> SourceError:
    """The error for a connection that failed. Its own text is left out, since that may hold the address."""
    if isinstance(error, ConnectionRefusedError):
        return SourceError("connection refused; check the port, and that the camera's stream is switched on")
    if isinstance(error, TimeoutError):
        return SourceError(f"no answer within {TIMEOUT_S:g} s; check the address and the network")
    if isinstance(error, socket.gaierror):
        if error.errno == socket.EAI_AGAIN:
            return SourceError("the DNS server does not answer; check the network, or use the IP address")
        return SourceError("this host name is not known; check it, or use the IP address")
    if isinstance(error, ssl.SSLError):
        return SourceError("the encrypted connection failed; check the scheme and the port")
    reason = error.strerror or "the connection broke"
    return SourceError(f"{reason[0].lower()}{reason[1:]}; check the address and the network")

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

Packet = Any  # av.Packet, which is generic only in its type stubs.


class LoginRefused(SourceError):
    def __init__(self) -> None:
        super().__init__("the camera refused the login; check username: and password:")


@dataclass(frozen=True)
class Stream:
    codec: str
    packets: Iterator[Packet]
    new_decoder: Callable[[], VideoCodecContext]
    # Timestamps tell when a frame is shown, or only when it was sent. With none, arrival is the clock.
    stamps: Literal["shown", "sent", "none"] = "shown"
    interval_s: float = 0.04  # The usual time between frames.
    rotate: int = 0

    @property
    def frames_stand_alone(self) -> bool:
        """Then a frame that nobody wants need not be decoded at all."""
        return self.codec in ("mjpeg", "rawvideo")

    def stamp_s(self, packet: Packet) -> float | None:
        stamp = packet.dts if self.stamps == "sent" or packet.pts is None else packet.pts
        if stamp is None or self.stamps == "none":
            return None
        unit = packet.time_base
        return float(stamp * unit.numerator / unit.denominator)


def packet_of(data: Any) -> Packet:
    """A copy in FFmpeg's own memory, with the padding that its decoders read into."""
    packet: Packet = av.Packet(memoryview(data).nbytes)
    packet.update(data)
    return packet


def blank_decoder(codec: str) -> VideoCodecContext:
    return cast(VideoCodecContext, av.CodecContext.create(codec, "r"))


def no_frames() -> SourceError:
    return SourceError(f"no frames for {TIMEOUT_S:g} s; check the camera and its connection")


def undecodable() -> SourceError:
    return SourceError(
        "has no frame that can be decoded; use H.264, H.265 or MJPEG "
        f"of up to {MAX_FRAME_PIXELS // 10**6} megapixels"
    )


def check_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise SourceError(
            f"{width}x{height} is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels; "
            "use a smaller stream"
        )


def explain_network(error: OSError) -> SourceError:
    if isinstance(error, ConnectionRefusedError):
        return SourceError("connection refused; check the port, and that the camera's stream is switched on")
    if isinstance(error, TimeoutError):
        return SourceError(f"no answer within {TIMEOUT_S:g} s; check the address and the network")
    if isinstance(error, socket.gaierror):
        return SourceError("this host name is not known; check it, or use the IP address")
    if isinstance(error, ssl.SSLError):
        return SourceError("the encrypted connection failed; check the scheme and the port")
    reason = error.strerror or "the connection broke"
    return SourceError(f"{reason[0].lower()}{reason[1:]}; check the address and the network")

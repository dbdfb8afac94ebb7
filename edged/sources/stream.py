"""An open connection to a source: compressed packets, and the means to decode them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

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
    stamped: bool = True  # False when the packets' timestamps are made up, so that arrival is the clock.
    interval_s: float = 0.04  # The usual time between frames.
    rotate: int = 0


def blank_decoder(codec: str) -> VideoCodecContext:
    return cast(VideoCodecContext, av.CodecContext.create(codec, "r"))


def no_frames() -> SourceError:
    return SourceError(f"no frames for {TIMEOUT_S:g} s; check the camera and its connection")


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
    reason = error.strerror or "the connection broke"
    return SourceError(f"{reason[0].lower()}{reason[1:]}; check the address and the network")

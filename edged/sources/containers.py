"""The sources that FFmpeg opens: network video, files and V4L2 devices."""

import errno
import os
import socket
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from edged.core.errors import SourceError
from edged.sources.stream import (
    MAX_FRAME_PIXELS,
    TIMEOUT_S,
    LoginRefused,
    Packet,
    Stream,
    blank_decoder,
    check_size,
    explain_network,
    no_frames,
    packet_of,
)

_PROBING = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}
_FILE = _PROBING | {"skip_frame": "all"}  # Its headers say enough, and decoding would delay the start.
# A longer look at a live stream delays its first frame, and ends in a burst of stale ones.
_LIVE = _PROBING | {"analyzeduration": "100000", "fpsprobesize": "0"}
# Cameras sign their own certificates, so there is nothing to verify them against.
_NETWORK = _LIVE | {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "tls_verify": "0"}
_NETWORK["buffer_size"] = str(4 << 20)  # UDP loses what does not fit while a keyframe is decoded.
# 4 is AVFMT_FLAG_NONBLOCK, which has no name as an option: a blocking read of a hung device never returns.
# Without nobuffer, FFmpeg can free the packets of its first look after it has closed the device.
_DEVICE = _LIVE | {"fflags": "+4+nobuffer"}
_UNORDERED_FORMATS = ("avi", "h264", "hevc", "m4v", "mpegvideo")  # These do not say when a frame is shown.
_DEVICE_POLL_S = 0.005
_DEVICE_FAULTS = {
    errno.ENOENT: "no such device; plug the camera in, or pick one from /dev/v4l/by-id/",
    errno.EACCES: "no permission; add the user to the group video",
    errno.EPERM: "no permission; the service may not open this kind of device",
    errno.EBUSY: "in use by another program",
    errno.ENOSPC: "the USB bus has no room for this stream; ask for a smaller size:",
}


@contextmanager
def open_network(address: str, username: str | None, password: str) -> Iterator[Stream]:
    login = f"{quote(username, safe='')}:{quote(password, safe='')}@" if username else ""
    url, started = address.replace("://", f"://{login}", 1), time.monotonic()
    try:
        container = av.open(url, options=_NETWORK, timeout=TIMEOUT_S, metadata_errors="replace")
    except av.FFmpegError as error:
        # The error's own text holds the URL, and so the password.
        raise _explain_opening(error, address, time.monotonic() - started) from None
    with container:
        yield _stream(container, _packets(container, container.demux, live=True))


@contextmanager
def open_file(path: Path) -> Iterator[Stream]:
    with _open_video(path) as container:
        rotate = _rotation_tag(container)
    with _open_video(path) as container:
        yield replace(_stream(container, _packets(container, container.demux, live=False)), rotate=rotate)


@contextmanager
def open_device(device: str, size: tuple[int, int] | None) -> Iterator[Stream]:
    with _open_v4l2(device, size) as container:
        # FFmpeg's packets lie in the driver's memory, and one that outlives the device crashes the process.
        packets = _packets(container, lambda: map(_copied, container.demux()), live=True)
        with closing(packets):
            yield _stream(container, packets)


def _open_v4l2(device: str, size: tuple[int, int] | None) -> InputContainer:
    wanted = _DEVICE | ({"video_size": f"{size[0]}x{size[1]}"} if size else {})
    # Over USB 2, most cameras reach their full rate at large sizes only as MJPEG.
    large = size and size[0] * size[1] > 640 * 480
    for options in [wanted | {"input_format": "mjpeg"}, wanted] if large else [wanted]:
        try:
            return av.open(device, format="v4l2", options=options, timeout=TIMEOUT_S)
        except av.ExitError:
            raise no_frames() from None
        except av.FFmpegError as error:
            code = error.errno or 0
    unfit = "gives no video; a camera has several /dev/video nodes, and its first is the one to use"
    raise SourceError(_DEVICE_FAULTS.get(code, unfit))


def _copied(packet: Packet) -> Packet:
    if not packet.size:
        return packet
    copy = packet_of(packet)
    copy.stream, copy.time_base = packet.stream, packet.time_base
    copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
    return copy


def _open_video(path: Path) -> InputContainer:
    try:
        if path.is_fifo():
            raise SourceError("is a pipe; name a video file")
        path.open("rb").close()
        return av.open(f"file:{path}", options=_FILE, metadata_errors="replace")
    except av.FFmpegError:
        raise SourceError("is not a video, or is cut short") from None
    except OSError as error:
        raise SourceError(f"cannot be read: {error.strerror}") from None


def _rotation_tag(container: InputContainer) -> int:
    """Only the container's own decoder knows the tag, and it tells through a frame."""
    try:
        first = next(container.decode(_video(container)), None)
    except av.FFmpegError:
        return 0
    return round(-first.rotation / 90) * 90 if first else 0


def _video(container: InputContainer) -> VideoStream:
    video = container.streams.best("video")
    if not isinstance(video, VideoStream) or container.format.name == "tty":  # FFmpeg would play a text file.
        raise SourceError("has no video in it")
    if video.codec_context is None:
        raise SourceError("its codec is not supported; use H.264, H.265 or MJPEG")
    check_size(video.codec_context.width, video.codec_context.height)
    return video


def _stream(container: InputContainer, packets: Iterator[Packet]) -> Stream:
    video = _video(container)
    own = video.codec_context

    def new_decoder() -> VideoCodecContext:
        if own.name not in ("h264", "hevc"):
            return own
        decoder = blank_decoder(own.name)
        decoder.extradata = own.extradata
        return decoder

    rate = video.guessed_rate or video.average_rate
    interval_s = 1 / float(rate) if rate and 0.1 <= rate <= 1000 else Stream.interval_s
    unordered = container.format.name in _UNORDERED_FORMATS
    return Stream(own.name, packets, new_decoder, "sent" if unordered else "shown", interval_s)


def _packets(
    container: InputContainer, demux: Callable[[], Iterator[Packet]], live: bool
) -> Generator[Packet, None, None]:
    video = _video(container).index
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline or not live:
        try:
            for packet in demux():
                # A stopped picture can hide behind sound, or the old packet that FFmpeg gives on a timeout.
                if live and time.monotonic() > deadline:
                    raise no_frames()
                if packet.size and packet.stream_index == video:
                    yield packet
                    deadline = time.monotonic() + TIMEOUT_S
            return
        except BlockingIOError:
            time.sleep(_DEVICE_POLL_S)
        except (av.ExitError, TimeoutError):
            break
        except av.FFmpegError as error:
            raise SourceError(f"the stream broke off: {error.strerror}") from None
    raise no_frames()


def _explain_opening(error: av.FFmpegError, address: str, waited_s: float) -> SourceError:
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return LoginRefused()
    if isinstance(error, av.HTTPNotFoundError):
        return SourceError("there is no stream at this path (404); check the part after the host")
    if waited_s >= TIMEOUT_S:
        return explain_network(TimeoutError())
    if error.errno == errno.EIO:  # FFmpeg's one word for a failed name lookup and a failed handshake.
        try:
            socket.getaddrinfo(urlsplit(address).hostname, None)
        except (OSError, ValueError):
            return explain_network(socket.gaierror())
    elif isinstance(error, OSError) and error.errno:
        return explain_network(OSError(error.errno, os.strerror(error.errno)))
    return SourceError(f"gives no video ({error.strerror}); check the scheme, the port and the path")

"""USB cameras, and other V4L2 devices that FFmpeg can read: what they offer, and their frames."""

import errno
import fcntl
import os
import struct
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer

from edged.core.errors import SourceError
from edged.sources.containers import LIVE_OPTIONS, live_stream
from edged.sources.stream import MIN_SENSOR_FPS, TIMEOUT_S, NoFrames, Packet, Stream, packet_of

MAX_ENTRIES = 64  # Of formats, of a format's sizes, and of a size's rates.
MJPEG = ("MJPG", "JPEG")

# The requests and structures of linux/videodev2.h, on a 64-bit system.
_QUERYCAP, _CAPABILITY = 0x80685600, struct.Struct("16s32s32s3I12x")
_G_FMT, _FORMAT = 0xC0D05604, struct.Struct("I4x2I192x")
_ENUM_FMT, _FORMAT_ENTRY = 0xC0405602, struct.Struct("2I36x4s16x")
_ENUM_FRAMESIZES, _SIZE_ENTRY = 0xC02C564A, struct.Struct("I4s3I24x")
_ENUM_FRAMEINTERVALS, _INTERVAL_ENTRY = 0xC034564B, struct.Struct("I4s5I24x")
_CAPTURE = _DISCRETE = 1
_HAS_DEVICE_CAPS = 0x80000000
_RIBBON_DRIVERS = ("unicam", "rp1-cfe")
_PROCESSING_DRIVERS = ("bcm2835-codec", "bcm2835-isp", "pispbe", "rpivid", "rpi-hevc-dec")

MAX_RAW_PIXELS = 640 * 480  # Over USB 2, most cameras reach their full rate above this only as MJPEG.

# 4 is AVFMT_FLAG_NONBLOCK, which has no name as an option: a blocking read of a hung device never returns.
# Without nobuffer, FFmpeg can free the packets of its probe after it has closed the device.
_OPTIONS = LIVE_OPTIONS | {"fflags": "+4+nobuffer"}
_POLL_S = 0.005
_FAULTS = {
    errno.ENOENT: "no such device; plug the camera in, or pick one with: edged cameras",
    errno.EACCES: "no permission; add the user to the group video",
    errno.EPERM: "no permission; the service may not open this kind of device",
    errno.EBUSY: "in use by another program",
    errno.ENOSPC: "the USB bus has no room for this stream; ask for a smaller size:",
}
_NO_CAMERA = "gives no video; not every /dev/video node is a camera, so pick one with: edged cameras"
_RIBBON = "is the receiver of a Pi's ribbon camera, which gives no finished picture; use source: picamera"


@dataclass(frozen=True)
class Mode:
    """A format and a size, with the frame rates that the camera lists for them."""

    fourcc: str
    size: tuple[int, int]
    rates: tuple[Fraction, ...]


@dataclass(frozen=True)
class Device:
    """A node under /dev. The default stands for one that tells nothing."""

    name: str = ""
    driver: str = ""
    captures: bool = False
    size: tuple[int, int] | None = None  # As the last program left it.
    modes: tuple[Mode, ...] = ()

    @property
    def is_ribbon_receiver(self) -> bool:
        """Whether this is a Pi's camera port, which gives raw sensor data that only libcamera can use."""
        return self.driver.startswith(_RIBBON_DRIVERS)

    @property
    def is_camera(self) -> bool:
        """Whether it gives pictures. A Pi has a dozen nodes that do not, and a USB camera has one."""
        return self.captures and not self.driver.startswith(_RIBBON_DRIVERS + _PROCESSING_DRIVERS)


def query_device(path: str) -> Device:
    """Describes the node, even while it is in use. Raises OSError if it does not open as a V4L2 device."""
    node = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        driver, name, _, _, whole, own = _CAPABILITY.unpack(
            fcntl.ioctl(node, _QUERYCAP, bytes(_CAPABILITY.size))
        )
        size = None
        with suppress(OSError):
            size = _FORMAT.unpack(fcntl.ioctl(node, _G_FMT, _FORMAT.pack(_CAPTURE, 0, 0)))[1:]
        captures = bool((own if whole & _HAS_DEVICE_CAPS else whole) & _CAPTURE)
        return Device(_text(name), _text(driver), captures, size, tuple(_modes(node)))
    finally:
        os.close(node)


def _modes(node: int) -> Iterator[Mode]:
    for _, fourcc in _entries(node, _ENUM_FMT, _FORMAT_ENTRY, _CAPTURE, b""):
        for _, kind, width, height in _entries(node, _ENUM_FRAMESIZES, _SIZE_ENTRY, fourcc, 0, 0, 0):
            if kind == _DISCRETE:
                listed = _entries(node, _ENUM_FRAMEINTERVALS, _INTERVAL_ENTRY, fourcc, width, height, 0, 0, 0)
                rates = [Fraction(n, s) for *_, kind, s, n in listed if kind == _DISCRETE and s and n]
                yield Mode(_text(fourcc), (width, height), tuple(sorted(rates)))


def _entries(node: int, request: int, layout: struct.Struct, *fields: object) -> Iterator[list[Any]]:
    """The fields after the index, for each index until the driver has no more."""
    with suppress(OSError):
        for index in range(MAX_ENTRIES):
            yield list(layout.unpack(fcntl.ioctl(node, request, layout.pack(index, *fields)))[1:])


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace").strip()


@contextmanager
def open_device(device: str, size: tuple[int, int] | None, fps: float | None = None) -> Iterator[Stream]:
    """Starts the camera at `size`, or else its present one, and at the lowest rate that gives `fps`."""
    described = Device()
    with suppress(OSError):  # FFmpeg then meets the same fault, and that is explained.
        described = query_device(device)
    with _open(device, described, size, fps) as container, closing(_packets(container)) as packets:
        yield live_stream(container, packets, TIMEOUT_S)


def explain_device(code: int | None) -> str:
    """What an errno means for a camera's node, and what to do."""
    return _FAULTS.get(code or 0, _NO_CAMERA)


def _open(path: str, device: Device, size: tuple[int, int] | None, fps: float | None) -> InputContainer:
    for options in _settings(device, size, fps):
        try:
            return av.open(path, format="v4l2", options=_OPTIONS | options, timeout=TIMEOUT_S)
        except av.FFmpegError as error:
            code, is_silent = error.errno, isinstance(error, av.ExitError)
        if is_silent:
            break
    if device.is_ribbon_receiver:  # Only now, since an HDMI bridge on that port does give pictures.
        raise SourceError(_RIBBON)
    raise NoFrames(TIMEOUT_S) if is_silent else SourceError(explain_device(code))


def preferred_mode(device: Device, size: tuple[int, int]) -> Mode | None:
    """The listed mode that the camera will run in when it is asked for this size."""
    wants_mjpeg = size[0] * size[1] > MAX_RAW_PIXELS
    modes = [mode for mode in device.modes if (mode.fourcc in MJPEG) == wants_mjpeg] or device.modes
    return min(
        modes, key=lambda mode: abs(mode.size[0] - size[0]) + abs(mode.size[1] - size[1]), default=None
    )


def _settings(device: Device, size: tuple[int, int] | None, fps: float | None) -> list[dict[str, str]]:
    """FFmpeg's options for each format to try, the best first."""
    width, height = size or device.size or (0, 0)
    options = {"video_size": f"{width}x{height}"} if size else {}
    mode = preferred_mode(device, (width, height))
    if mode and mode.rates:  # Asked for `fps` itself, the driver might round it down.
        enough = [rate for rate in mode.rates if fps and rate >= 0.99 * max(fps, MIN_SENSOR_FPS)]
        options["framerate"] = str(min(enough, default=mode.rates[-1]))
    return [options | {"input_format": "mjpeg"}, options] if width * height > MAX_RAW_PIXELS else [options]


def _packets(container: InputContainer) -> Generator[Packet, None, None]:
    """Copies of the packets, and an empty one whenever there is none yet.

    FFmpeg's own lie in the driver's memory, and one that outlives the device crashes the process. That holds
    for the empty ones of damaged frames too.
    """
    while True:
        try:
            yield from map(_copied, container.demux())
            return
        except BlockingIOError:
            time.sleep(_POLL_S)
            yield av.Packet()


def _copied(packet: Packet) -> Packet:
    if not packet.size:
        return av.Packet()
    copy = packet_of(packet)
    copy.stream, copy.time_base = packet.stream, packet.time_base
    copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
    return copy

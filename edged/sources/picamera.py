"""The Raspberry Pi's ribbon cameras, through `rpicam-vid`: their sensor modes, and their frames."""

import fcntl
import os
import re
import select
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.video.codeccontext import VideoCodecContext

from edged.core.errors import SourceError
from edged.core.files import Stamp, stamps
from edged.sources.stream import (
    MIN_SENSOR_FPS,
    TIMEOUT_S,
    NoFrames,
    Packet,
    Stream,
    blank_decoder,
    check_size,
)

DEFAULT_SIZE = (1280, 720)
MIN_FPS, MAX_FPS = MIN_SENSOR_FPS, 30
BUFFERS = 4  # libcamera's own number for video. rpicam-vid would take 6, each with a raw and a scaled frame.
_ROW_ALIGNMENT = 128  # Other widths get padded rows, by an amount that differs between boards.
_KEPT_LOG_BYTES = 4096
_PIPE_BYTES = 1024 * 1024

LIST_TIMEOUT_S = 15.0
_NOT_FOUND = "no Pi camera was found there; check its cable, then run: rpicam-hello --list-cameras"

_SENSOR = re.compile(r"^(\d{1,2}) : (\S{1,40}) \[\d+x\d+", re.M | re.A)
_SIZE = r"([1-9]\d{0,4})x([1-9]\d{0,4})"
_FORMAT_OR_MODE = re.compile(
    rf"'[A-Z]+(\d\d?)\w*'|\b{_SIZE} \[(\d{{1,4}}\.\d+) fps - \(\d{{1,4}}, \d{{1,4}}\)/{_SIZE} crop\]", re.A
)


@contextmanager
def open_picamera(
    number: str, size: tuple[int, int] | None, fps: float | None, stop: threading.Event
) -> Iterator[Stream]:
    """Starts the camera on the sensor's whole view, at about the width of `size`."""
    program = _find_program()
    if program is None:
        raise SourceError("rpicam-vid is not installed", fix="run: sudo apt install rpicam-apps-lite")
    width, rate = (size or DEFAULT_SIZE)[0], min(max(fps or MAX_FPS, MIN_FPS), MAX_FPS)
    sensor = next((each for each in list_sensors(int(number)) if each.number == int(number)), None)
    if sensor is None:
        raise SourceError(_NOT_FOUND)
    if not (mode := sensor.whole_view(width, rate)):  # Any other mode would show another part of the scene.
        raise SourceError("it lists no modes, so it may be in use by another program")
    # rpicam-vid crops to the output's shape, and leaves a mode that is too slow for the rate.
    (width, height), rate = output_size(width, mode.crop), min(rate, int(mode.fps) or mode.fps)
    check_size(width, height)
    command = [program, "-t", "0", "-n", "--codec", "yuv420", "--flush", "-o", "-", "--camera", number]
    command += ["--mode", mode.option, "--width", str(width), "--height", str(height)]
    command += ["--framerate", f"{rate:g}", "--buffer-count", str(BUFFERS)]

    def new_decoder() -> VideoCodecContext:
        decoder = blank_decoder("rawvideo")
        decoder.width, decoder.height, decoder.pix_fmt = width, height, "yuvj420p"
        return decoder

    with _start(command) as process:
        try:
            packets = _packets(process, width * height * 3 // 2, stop)
            yield Stream("rawvideo", packets, new_decoder, stamps="none")
        finally:
            process.kill()


def output_size(width: int, shape: tuple[int, int]) -> tuple[int, int]:
    """The size of this shape that is nearest to `width`, and whose rows need no padding."""
    width = max(1, round(width / _ROW_ALIGNMENT)) * _ROW_ALIGNMENT
    return width, max(1, shape[1] * width // shape[0] // 2) * 2


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(command, bufsize=0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise SourceError(f"{command[0]} does not start: {error.strerror}", fix="install it again") from None
    assert process.stdout
    with suppress(OSError):  # The usual 64 KiB would take twenty reads for each frame.
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def _packets(process: subprocess.Popen[bytes], frame_bytes: int, stop: threading.Event) -> Iterator[Packet]:
    assert process.stdout and process.stderr
    video, log = process.stdout.fileno(), process.stderr.fileno()
    open_pipes, log_tail = [video, log], b""
    packet, filled, deadline = av.Packet(frame_bytes), 0, time.monotonic() + 2 * TIMEOUT_S
    while open_pipes:
        if stop.is_set():
            return
        if time.monotonic() > deadline:  # After a sensor timeout, rpicam-vid tries for ever in silence.
            raise NoFrames(TIMEOUT_S)
        for pipe in select.select(open_pipes, [], [], 0.2)[0]:
            if pipe == log:
                count = len(chunk := os.read(log, 65536))
                log_tail = (log_tail + chunk)[-_KEPT_LOG_BYTES:]
            else:
                filled += (count := os.readv(video, [memoryview(packet)[filled:]]))
            if not count:
                open_pipes.remove(pipe)
        if filled == frame_bytes:
            yield packet
            packet, filled, deadline = av.Packet(frame_bytes), 0, time.monotonic() + TIMEOUT_S
    raise _explain_exit(log_tail.decode(errors="replace"))


def _explain_exit(log: str) -> SourceError:
    if "no cameras available" in log:
        return SourceError(_NOT_FOUND)
    if "failed to acquire camera" in log.lower():
        return SourceError("in use by another program")
    errors = [line for line in log.splitlines() if line.startswith("ERROR")]
    return SourceError(f"rpicam-vid ended: {errors[-1] if errors else 'it gave no reason'}")


@dataclass(frozen=True)
class SensorMode:
    """One way to read a sensor out."""

    size: tuple[int, int]
    bits: int
    fps: float  # The most that it reaches.
    crop: tuple[int, int]  # The part of the sensor that it sees, in the sensor's pixels.

    @property
    def option(self) -> str:
        """The value of `--mode` that selects it."""
        return f"{self.size[0]}:{self.size[1]}:{self.bits}"


@dataclass(frozen=True)
class Sensor:
    """A camera on a ribbon cable."""

    number: int
    name: str
    modes: tuple[SensorMode, ...]

    def whole_view(self, width: int, fps: float) -> SensorMode | None:
        """The mode that sees the most. Of those, it takes the smallest that is fast and wide enough."""
        return max(
            self.modes,
            key=lambda mode: (
                mode.crop[0] * mode.crop[1],
                min(mode.fps, fps),
                min(mode.size[0], width),
                -mode.size[0],
                mode.bits,
            ),
            default=None,
        )


def _find_program() -> str | None:
    """The path of rpicam-vid, under its present name or its former one."""
    return shutil.which("rpicam-vid") or shutil.which("libcamera-vid")


_listing_lock = threading.Lock()
_listed: dict[tuple[Stamp, int], Sensor] = {}  # By the program's file, and the camera's number.


def list_sensors(wanted: int | None = None) -> list[Sensor]:
    """The cameras that are plugged in. There are none if rpicam-vid is missing. Raises SourceError.

    Listing takes hold of each camera in turn, which spoils another listing or a start. So there is one at a
    time, and none once the modes of the `wanted` camera are known.
    """
    if not (program := _find_program()):
        return []
    (stamp,) = stamps([Path(program)]).values()
    with _listing_lock:
        if wanted is not None and (known := _listed.get((stamp, wanted))):
            return [known]
        with _start([program, "--list-cameras"]) as process:
            try:
                listing = b"".join(process.communicate(timeout=LIST_TIMEOUT_S))  # Older ones use stderr.
            except subprocess.TimeoutExpired:
                process.kill()
                raise SourceError("rpicam-vid hangs", fix="check the camera's cable, and reboot") from None
        sensors = parse_sensors(listing.decode(errors="replace"))
        _listed.update({(stamp, sensor.number): sensor for sensor in sensors if sensor.modes})
        return sensors


def parse_sensors(listing: str) -> list[Sensor]:
    """Reads the listing. A camera that is in use prints nonsense for its crops, and so gets no modes."""
    _, *fields = _SENSOR.split(listing)
    return [
        Sensor(int(number), name, _modes(text))
        for number, name, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    ]


def _modes(text: str) -> tuple[SensorMode, ...]:
    modes, bits = [], 10
    for depth, width, height, fps, *crop in _FORMAT_OR_MODE.findall(text):
        if depth:
            bits = int(depth)
        elif float(fps):
            modes.append(
                SensorMode((int(width), int(height)), bits, float(fps), (int(crop[0]), int(crop[1])))
            )
    return tuple(modes)

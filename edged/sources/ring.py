"""A camera's last few seconds, kept compressed, from which clips and pictures are cut."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from edged.core.frame import Frame
from edged.core.geometry import Mask
from edged.imaging.draw import encode_jpeg
from edged.imaging.fit import to_rgb
from edged.sources.arrivals import Arrival
from edged.sources.stream import Stream

KEEP_S = 12.0  # And back to the keyframe before that.
MAX_BYTES = 24 * 2**20
MAX_PACKETS = 5000
MAX_STEP_BACK_S = 2.0  # Packets out of order lie closer than this, so a larger step is a new stream.
ENCODED_SIDE, MAX_ENCODED_FPS = 640, 12
COPIED_CODECS = ("h264", "hevc")  # Those that a browser plays in an MP4.


@dataclass(frozen=True)
class Coding:
    """How packets are coded. Those of one clip must all be coded alike."""

    codec: str
    extradata: bytes | None = None
    rotate: int = 0
    mask: Mask = ()


@dataclass(frozen=True, slots=True)
class RingPacket:
    """One packet in the ring."""

    number: int
    data: bytes
    coding: Coding
    is_keyframe: bool
    position_s: float
    arrived: float  # The monotonic clock, by which the streams of one camera are lined up.


class PacketRing:
    """A ring buffer of a camera's latest packets. Thread-safe. Unless it is `enabled`, it keeps nothing."""

    def __init__(self) -> None:
        self.enabled = False
        self.newest = -math.inf  # When the newest packet arrived.
        self.coding: Coding | None = None  # That of the newest packet.
        self.mask: Mask = ()
        self._lock = threading.Lock()
        self._groups: deque[list[RingPacket]] = deque()  # Each starts with a keyframe.
        self._count = self._bytes = self._packets = 0

    def add_packet(self, stream: Stream, arrival: Arrival, rotate: int) -> None:
        """Keeps a packet as the camera sent it."""
        coding = Coding(stream.codec, stream.extradata, (stream.rotate + rotate) % 360)
        packet = arrival.packet
        self.add(bytes(packet), coding, packet.is_keyframe, arrival.position_s, arrival.arrived)

    def add_frame(self, frame: Frame) -> None:
        """Keeps a small JPEG of a frame, for a source whose own packets cannot go into a clip."""
        if frame.arrived - self.newest < 1 / MAX_ENCODED_FPS:
            return
        scale = min(1.0, ENCODED_SIDE / max(frame.picture.size))
        width, height = (max(2, round(side * scale / 2) * 2) for side in frame.picture.size)
        jpeg = encode_jpeg(to_rgb(frame.picture, size=(width, height)))
        self.add(jpeg, Coding("mjpeg", mask=frame.picture.mask), True, frame.position_s, frame.arrived)

    def add(self, data: bytes, coding: Coding, is_keyframe: bool, position_s: float, arrived: float) -> None:
        """Keeps a packet, and drops the groups that are too old or too much."""
        with self._lock:
            if coding.mask != self.mask:
                return
            if self._groups and not _follows(self._groups[-1][-1], position_s, arrived):
                self._clear()
            self._count, self.newest, self.coding = self._count + 1, arrived, coding
            if is_keyframe:
                self._groups.append([])
            if not self._groups:
                return
            self._groups[-1].append(RingPacket(self._count, data, coding, is_keyframe, position_s, arrived))
            self._bytes, self._packets = self._bytes + len(data), self._packets + 1
            while (
                self._bytes > MAX_BYTES
                or self._packets > MAX_PACKETS
                or self._second_start() < arrived - KEEP_S
            ):
                dropped = self._groups.popleft()
                self._bytes -= sum(len(packet.data) for packet in dropped)
                self._packets -= len(dropped)

    def since(self, arrived: float) -> list[RingPacket]:
        """The packets from the last keyframe before that moment on, or all if the ring is younger."""
        with self._lock:
            first = max((n for n, group in enumerate(self._groups) if group[0].arrived <= arrived), default=0)
            return [packet for group in list(self._groups)[first:] for packet in group]

    def after(self, number: int) -> list[RingPacket]:
        """The packets that followed the one with that number."""
        with self._lock:
            groups = [group for group in self._groups if group[-1].number > number]
            return [packet for group in groups for packet in group if packet.number > number]

    def enable(self, enabled: bool) -> None:
        """Turns it on or off. What it held stays a little longer, for the clips under way."""
        with self._lock:
            self.enabled = enabled
            if not enabled and time.monotonic() - self.newest > KEEP_S:
                self._clear()

    def require(self, mask: Mask) -> None:
        """Keeps only packets in which these areas are blank, and drops any others that it holds."""
        with self._lock:
            if mask != self.mask:
                self.mask = mask
                self._clear()

    def _clear(self) -> None:
        self._groups.clear()
        self._bytes = self._packets = 0

    def _second_start(self) -> float:
        return self._groups[1][0].arrived if len(self._groups) > 1 else math.inf


def _follows(last: RingPacket, position_s: float, arrived: float) -> bool:
    """Whether a packet continues the video. A clip that began before an outage would last as long as it."""
    return arrived - last.arrived <= KEEP_S and last.position_s - position_s <= MAX_STEP_BACK_S

"""The pictures and clips under way. The recorder begins and ends them, and the writer advances them."""

import math
from collections import deque
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import av
import cv2

from edged.core.errors import SourceError
from edged.core.files import PARTIAL_SUFFIX, make_private_folder, write_atomically
from edged.core.frame import Frame, Picture, Pixels, cells_in
from edged.core.geometry import Box, widened
from edged.imaging.draw import encode_jpeg
from edged.imaging.fit import to_rgb
from edged.imaging.mask import masked
from edged.outputs.media.mp4 import Mp4Writer, coded_size, picture_at
from edged.sources.ring import PacketRing

BEFORE_S = AFTER_S = 3.0  # Of a clip, around its visit. It starts at the keyframe before that.
MAX_CLIP_S = 60.0
MAX_CLIP_BYTES = 40 * 2**20
LATE_S = 1.0  # How long a clip waits for its last packets.
QUALITY = 85
HOLD_S = 2.0  # A best frame that has stood this long goes to the disk, since it is large to hold.
MAX_DETAIL_GAP_S = 1.0
LEAST_LIKENESS = 0.7  # The correlation at which the two streams show the same in a box.
SEARCH_MARGIN = 0.25  # Of the box. The streams are a frame or two apart at best.

# A frame of many objects is encoded once, and its moment in `detail` is decoded once.
_jpegs: WeakKeyDictionary[Frame, bytes] = WeakKeyDictionary()
_details: WeakKeyDictionary[Frame, tuple[Pixels, bytes] | None] = WeakKeyDictionary()


class Job:
    """A file that is being made."""

    path: str  # Below the media folder.

    @property
    def frames(self) -> list[Frame]:
        """The frames that it holds in memory."""
        return []

    def advance(self, file: Path, now: float) -> bool:
        """Does the work that is due at this monotonic time, and says whether the file is finished."""
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of whatever it holds, at its end or after a failure."""


class Still(Job):
    """A track's picture. The first is saved at once in case of a crash, and the best at the end."""

    def __init__(self, path: str, frame: Frame, box: Box, quality: float, detail: PacketRing | None) -> None:
        self.path, self.box, self.quality = path, box, quality
        self.ended = False
        self._detail = detail
        self._first: Frame | None = frame
        self._first_box = box
        self._pending: deque[Frame] = deque(maxlen=1)  # A slot that the two threads can share without a lock.

    @property
    def frames(self) -> list[Frame]:
        """The first and the best frame, until they are saved."""
        return [frame for frame in (self._first, *self._pending.copy()) if frame]

    def offer(self, frame: Frame, box: Box, quality: float) -> None:
        """Takes a better view, unless it has been closed."""
        if not self.ended:
            self._pending.append(frame)
            self.box, self.quality = box, quality

    def advance(self, file: Path, now: float) -> bool:
        """Saves the first frame and the best beside it, which takes its place once the track has ended."""
        ended = self.ended or now == math.inf
        if self._first and not (ended and self._pending):
            _save(file, self._jpeg(self._first, self._first_box))
        self._first = None
        if self._pending and (ended or now - self._pending[0].arrived >= HOLD_S):
            _save(_draft(file), self._jpeg(self._pending.popleft(), self.box))
        if ended and _draft(file).exists():
            _draft(file).replace(file)
        return ended

    def close(self) -> None:
        """Lets go of its frames."""
        self.ended, self._first = True, None
        self._pending.clear()

    def _jpeg(self, frame: Frame, box: Box) -> bytes:
        """From `detail` only if that shows the same in the box, since one stream may lag by seconds."""
        if self._detail and frame not in _details:
            _details[frame] = _detail_of(frame, self._detail)
        if (detail := _details.get(frame)) and _shows_same(_gray(frame.picture, frame), detail[0], box):
            return detail[1]
        if frame not in _jpegs:
            _jpegs[frame] = encode_jpeg(to_rgb(frame.picture), QUALITY)
        return _jpegs[frame]


class Crop(Still):
    """What a classifier saw when it was unsure, at the frame's own resolution."""

    def __init__(self, path: str, frame: Frame, box: Box) -> None:
        super().__init__(path, frame, box, 0.0, None)
        self.ended = True

    def _jpeg(self, frame: Frame, box: Box) -> bytes:
        return encode_jpeg(to_rgb(frame.picture, box), QUALITY)


class Clip(Job):
    """The video of a visit, written as its packets come. Times are on the monotonic clock.

    An MP4 holds one coding. Where that changes, a new part begins, and the one with most of the visit stays.
    """

    def __init__(self, path: str, ring: PacketRing, began: float) -> None:
        self.path, self.began, self.ring, self.coding = path, began, ring, ring.coding
        self.visitors = 1
        self.finished = False  # It can be before its visitors have left, at its bounds or after a failure.
        self._left, self._mask = -math.inf, ring.mask
        self._writer: Mp4Writer | None = None
        self._best_part_s: float | None = None
        self._written = self._bytes = 0

    def leave(self, moment: float) -> None:
        """Notes when a visitor left. It ends shortly after the last has."""
        self._left = max(self._left, moment)
        self.visitors -= 1

    def advance(self, file: Path, now: float) -> bool:
        """Writes the packets that have come since."""
        left = math.inf if self.visitors else self._left
        ends = min(left + AFTER_S, self.began - BEFORE_S + MAX_CLIP_S)
        packets = self.ring.after(self._written) if self._written else self.ring.since(self.began - BEFORE_S)
        self.finished = now > ends + LATE_S
        for index, packet in enumerate(packets):
            if packet.arrived > ends or self._bytes > MAX_CLIP_BYTES or packet.coding.mask != self._mask:
                self.finished = True
                break
            if self._writer and packet.coding != self._writer.first.coding:
                self._end_part(file, left)
            if not self._writer and packet.is_keyframe and (size := coded_size(packets[index:])):
                make_private_folder(file.parent)
                self._writer = Mp4Writer(file if self._best_part_s is None else _draft(file), packet, size)
            if self._writer:
                self._writer.write(packet)
                self._written, self._bytes = packet.number, self._bytes + len(packet.data)
        if self.finished and not self._written:
            fix = "set the camera's keyframe interval to 1 or 2 s"
            raise SourceError(f"no video was at hand for {self.path}", fix=fix)
        if self.finished:
            self._end_part(file, left)
        return self.finished

    def close(self) -> None:
        """Closes the file as far as it got."""
        self.finished = True
        if writer := self._writer:
            self._writer = None
            with suppress(OSError, av.FFmpegError):
                writer.close()

    def _end_part(self, file: Path, left: float) -> None:
        if writer := self._writer:
            self._writer = None
            writer.close()
            visit_s = min(writer.last.arrived, left) - max(writer.first.arrived, self.began)
            if self._best_part_s is None or visit_s > self._best_part_s:
                self._best_part_s = visit_s
                writer.path.replace(file)
            _draft(file).unlink(missing_ok=True)


def _detail_of(frame: Frame, ring: PacketRing) -> tuple[Pixels, bytes] | None:
    """The ring's picture that arrived with the frame: in gray at the frame's size, and as a JPEG."""
    packets = ring.since(frame.arrived)
    is_covered = any(abs(packet.arrived - frame.arrived) < MAX_DETAIL_GAP_S for packet in packets)
    larger = picture_at(packets, frame.arrived) if is_covered else None
    larger = larger and masked(larger, frame.picture.mask)
    return (_gray(larger, frame), encode_jpeg(to_rgb(larger), QUALITY)) if larger else None


def _gray(picture: Picture, like: Frame) -> Pixels:
    return to_rgb(picture, size=like.picture.size)[..., 1].copy()


def _shows_same(source: Pixels, detail: Pixels, box: Box) -> bool:
    """Whether what `source` has in the box is found near the same place in `detail`."""
    wanted, around = cells_in(source, box), cells_in(detail, widened(box, SEARCH_MARGIN))
    if not wanted.size:
        return False
    return bool(cv2.matchTemplate(around, wanted, cv2.TM_CCOEFF_NORMED).max() >= LEAST_LIKENESS)


def _draft(file: Path) -> Path:
    """Where that is written which may yet replace the file."""
    return file.with_name(file.name + PARTIAL_SUFFIX)


def _save(file: Path, jpeg: bytes) -> None:
    make_private_folder(file.parent)
    write_atomically(file, jpeg, 0o600)

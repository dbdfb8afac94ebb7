"""The pictures and clips under way. The recorder begins and ends them, and the writer advances them."""

import math
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import av

from edged.core.errors import SourceError
from edged.core.files import write_atomically
from edged.core.frame import Frame
from edged.core.geometry import Box
from edged.imaging.draw import encode_jpeg
from edged.imaging.fit import fit, to_rgb
from edged.outputs.media.mp4 import Mp4Writer, coded_size, picture_at
from edged.sources.ring import PacketRing

BEFORE_S = AFTER_S = 3.0  # Of a clip, around its visit. It starts at the keyframe before that.
MAX_CLIP_S = 60.0
MAX_CLIP_BYTES = 40 * 2**20
LATE_S = 1.0  # How long a clip waits for its last packets.
QUALITY = 85
HOLD_S = 2.0  # A best frame that has stood this long is encoded, since a whole frame is large to hold.
MAX_DETAIL_GAP_S = 1.0


class Job(Protocol):
    """A file that is being made."""

    path: str  # Below the media folder.

    def advance(self, folder: Path, now: float) -> bool:
        """Does the work that is due at this monotonic time, and says whether the file is finished."""

    def abandon(self) -> None:
        """Lets go of whatever it holds, after a failure."""


class Still:
    """A track's picture. The first is saved at once in case of a crash, and the best at the end."""

    def __init__(self, path: str, frame: Frame, box: Box, quality: float, detail: PacketRing | None) -> None:
        self.path, self.box, self.quality = path, box, quality
        self.ended = False
        self._detail = detail
        self._first: Frame | None = frame
        self._pending: deque[Frame] = deque(maxlen=1)  # A slot that the two threads can share without a lock.
        self._best: bytes | None = None

    def offer(self, frame: Frame, box: Box, quality: float) -> None:
        """Takes a better view."""
        self._pending.append(frame)
        self.box, self.quality = box, quality

    def advance(self, folder: Path, now: float) -> bool:
        """Saves the first frame, encodes the best, and saves that once the track has ended."""
        ended = self.ended or now == math.inf
        if first := self._first:
            self._first = None
            if not (ended and self._pending):
                _save(folder / self.path, self._jpeg(first))
        with suppress(IndexError):
            if ended or now - self._pending[0].arrived >= HOLD_S:
                self._best = self._jpeg(self._pending.popleft())
        if ended and self._best:
            _save(folder / self.path, self._best)
        return ended

    def abandon(self) -> None:
        """Lets go of its frames."""
        self._first = self._best = None
        self._pending.clear()

    def _jpeg(self, frame: Frame) -> bytes:
        packets = self._detail.since(frame.arrived) if self._detail else []
        is_covered = any(abs(kept.arrived - frame.arrived) < MAX_DETAIL_GAP_S for kept in packets)
        larger = picture_at(packets, frame.arrived) if is_covered else None
        return encode_jpeg(to_rgb(larger or frame.picture), QUALITY)


class Crop:
    """What a classifier saw when it was unsure."""

    def __init__(self, path: str, frame: Frame, box: Box) -> None:
        self.path, self._frame, self._box = path, frame, box

    def advance(self, folder: Path, now: float) -> bool:
        """Saves it, at the frame's own resolution."""
        (x0, y0, x1, y1), (width, height) = self._box, self._frame.picture.size
        size = max(1, round((x1 - x0) * width)), max(1, round((y1 - y0) * height))
        _save(
            folder / self.path, encode_jpeg(fit(self._frame.picture, self._box, size, "stretch")[0], QUALITY)
        )
        return True

    def abandon(self) -> None:
        """Has nothing to let go of."""


class Clip:
    """The video of a visit, written as its packets come. Times are on the monotonic clock."""

    def __init__(self, path: str, ring: PacketRing, began: float) -> None:
        self.path, self.began = path, began
        self.visitors = 0
        self.finished = False  # It can be before its visitors have left, at its bounds or after a failure.
        self._ring = ring
        self._left = self._ends = math.inf
        self._writer: Mp4Writer | None = None
        self._written = self._bytes = 0

    def join(self) -> None:
        """Adds a visitor, for whom it goes on."""
        self.visitors += 1

    def leave(self, moment: float) -> None:
        """Notes when a visitor left. It ends shortly after the last has."""
        self._left = moment if self._left == math.inf else max(self._left, moment)
        self.visitors -= 1
        if not self.visitors:
            self._ends = self._left + AFTER_S

    def advance(self, folder: Path, now: float) -> bool:
        """Writes the packets that have come since."""
        ends = min(self._ends, self.began - BEFORE_S + MAX_CLIP_S)
        packets = self._ring.after(self._written) if self._writer else self._ring.since(self.began - BEFORE_S)
        if not self._writer and packets and packets[0].arrived <= ends and (size := coded_size(packets)):
            (folder / self.path).parent.mkdir(parents=True, exist_ok=True)
            self._writer = Mp4Writer(folder / self.path, packets[0], size)
        self.finished = now > ends + LATE_S
        if writer := self._writer:
            for kept in packets:
                if kept.arrived > ends or self._bytes > MAX_CLIP_BYTES or not writer.takes(kept):
                    self.finished = True
                    break
                writer.write(kept)
                self._written, self._bytes = kept.number, self._bytes + len(kept.data)
            if self.finished:
                self._writer = None
                writer.close()
        elif self.finished:
            raise SourceError(
                f"no video was at hand for {self.path}", fix="set the camera's keyframe interval to 1 or 2 s"
            )
        return self.finished

    def abandon(self) -> None:
        """Closes the file as far as it got."""
        self.finished = True
        if writer := self._writer:
            self._writer = None
            with suppress(OSError, av.FFmpegError):
                writer.close()


def _save(file: Path, jpeg: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, jpeg, 0o600)

"""Damages the video on its way from the RTSP server to edged."""

import random
from dataclasses import dataclass

_RTP_HZ = 90_000
_RTP = 4  # Where the RTP packet starts in an interleaved frame: after `$`, its channel and its length.
_STAMP = slice(_RTP + 4, _RTP + 8)
_PAYLOAD = _RTP + 12


@dataclass
class Damage:
    chance: random.Random
    share: float = 0.0  # Of packets that are lost or garbled.
    jump_s: float = 0.0  # Added to every timestamp.

    def apply(self, frame: bytearray) -> bytes:
        stamp = int.from_bytes(frame[_STAMP]) + round(self.jump_s * _RTP_HZ)
        frame[_STAMP] = (stamp % 2**32).to_bytes(4)
        if self.chance.random() < self.share:
            if self.chance.random() < 0.3:
                return b""
            for _ in range(self.chance.randint(1, 20)):
                frame[self.chance.randrange(_PAYLOAD, len(frame))] = self.chance.randrange(256)
        return bytes(frame)


class RtspWire:
    def __init__(self, damage: Damage) -> None:
        self._damage = damage
        self._pending = bytearray()

    def to_server(self, data: bytes) -> bytes:
        return data

    def to_client(self, data: bytes) -> bytes:
        self._pending += data
        passed = b""
        while (size := self._next_size()) and size <= len(self._pending):
            piece = self._pending[:size]
            del self._pending[:size]
            passed += self._damage.apply(piece) if piece.startswith(b"$\0") and size > _PAYLOAD else piece
        return passed

    def _next_size(self) -> int | None:
        """Of the next frame, or of the text up to the next `$`, which the server's answers do not hold."""
        if self._pending.startswith(b"$"):
            return _RTP + int.from_bytes(self._pending[2:_RTP]) if len(self._pending) >= _RTP else None
        return self._pending.find(b"$") if b"$" in self._pending else len(self._pending)

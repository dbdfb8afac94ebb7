"""Tries a source once, to its first picture."""

import threading
from contextlib import closing
from dataclasses import dataclass

from edged.config.camera import CameraConfig
from edged.core.errors import SourceError
from edged.sources.network import MAX_TIMEOUT_S
from edged.sources.reader import Reader
from edged.sources.stream import SlowAnswer

MAX_PROBE_S = 40.0


@dataclass(frozen=True)
class Probed:
    """What a source turned out to give."""

    codec: str
    size: tuple[int, int]


def probe(config: CameraConfig) -> Probed:
    """Decodes one frame, or raises a SourceError. A slow camera gets a second, longer try."""
    reader = Reader(config)
    timer = threading.Timer(MAX_PROBE_S, reader.stop.set)
    timer.start()
    try:
        try:
            return _first_picture(reader)
        except SlowAnswer:
            reader.timeout.grow(MAX_TIMEOUT_S)
            return _first_picture(reader)
    finally:
        timer.cancel()


def _first_picture(reader: Reader) -> Probed:
    with closing(reader.frames()) as frames:
        for frame in frames:
            return Probed(reader.codec, frame.picture.size)
    if reader.stop.is_set():
        raise SourceError(reader.awaiting)
    raise SourceError("it ended before its first frame", fix="check that the stream is switched on")

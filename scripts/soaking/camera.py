"""Plays the conveyor to the RTSP server in real time, and can change its size in mid-stream."""

import threading
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from scripts.conveyor.scene import STILL_AT_END_S, STILL_AT_START_S, Conveyor

SIZES = ((640, 360), (768, 432), (512, 288))
FPS = 15  # Also the frames from one keyframe to the next.


class Camera:
    def __init__(self, url: str, folder: Path, seed: int, lap_s: int) -> None:
        self.scene = Conveyor(seed, lap_s, fps=FPS)
        self.size = SIZES[0]
        self._url = url
        self._clips = {
            size: Conveyor(seed, lap_s, size, FPS).write(folder / f"belt{size[0]}.h264") for size in SIZES
        }
        self._frames = {size: _frames(clip) for size, clip in self._clips.items()}
        self._second = 0  # Of the lap.
        self._looping, self._lap_wanted = True, False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_still(self) -> bool:
        return not STILL_AT_START_S <= self._second < self.scene.seconds - STILL_AT_END_S

    @property
    def is_resting(self) -> bool:
        return not (self._looping or self._lap_wanted or self._second)

    def rest(self) -> None:
        """Cuts to the empty belt, and stays there."""
        self._looping = False

    def play_one_lap(self) -> None:
        self._lap_wanted = True

    def close(self) -> None:
        self._closed.set()
        self._thread.join(10)

    def _run(self) -> None:
        while not self._closed.wait(0.1):
            with suppress(av.FFmpegError):
                self._publish()

    def _publish(self) -> None:
        options = {"rtsp_transport": "tcp"}
        with av.open(self._clips[self.size]) as clip, av.open(self._url, "w", "rtsp", options) as server:
            stream = server.add_stream_from_template(clip.streams.video[0])
            started, sent = time.monotonic(), 0
            while not self._closed.is_set():
                for frame in self._frames[self.size][self._second * FPS :][:FPS]:
                    time.sleep(max(0.0, started + sent / FPS - time.monotonic()))
                    packet = av.Packet(frame)
                    packet.stream, packet.time_base = stream, Fraction(1, FPS)
                    packet.pts = packet.dts = sent
                    server.mux(packet)
                    sent += 1
                self._advance()

    def _advance(self) -> None:
        following = (self._second + 1) % self.scene.seconds
        self._second = following if self._looping or self._lap_wanted else 0
        if self._lap_wanted and not following:
            self._lap_wanted = False


def _frames(clip: Path) -> list[bytes]:
    """In a raw stream each keyframe carries the picture's size, so clips can be joined at any of them."""
    with av.open(clip) as video:
        return [bytes(packet) for packet in video.demux() if packet.size]

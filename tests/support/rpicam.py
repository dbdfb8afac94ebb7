"""A stand-in for `rpicam-vid`, which runs as a program. It sends four coloured stripes in full-range I420."""

import argparse
import os
import sys
import time
from pathlib import Path

STRIPES = [(200, 40, 40), (40, 180, 60), (30, 30, 30), (225, 225, 225)]


class FakeRpicam:
    """Processes that have `env` in their environment find it."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.program = folder, folder / "rpicam-vid"
        self.program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -S '{__file__}' '{folder}' \"$@\"\n")
        self.program.chmod(0o755)
        self.env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self.set("work")

    def set(self, behaviour):
        """`work`, `absent`, `busy` or `stall`."""
        (self.folder / "next").write_text(behaviour)
        (self.folder / "next").rename(self.folder / "behaviour")

    @property
    def pids(self):
        return [int(path.stem) for path in self.folder.glob("*.pid")]


def _frame(width, height):
    stride, planes = -(-width // 128) * 128, b""
    weights = [(0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813)]
    for (wr, wg, wb), offset, scale in zip(weights, (0, 128, 128), (1, 2, 2), strict=True):
        values = [round(wr * r + wg * g + wb * b + offset) for r, g, b in STRIPES]
        row = bytes(values[x * scale * 4 // width] for x in range(width // scale))
        planes += row.ljust(stride // scale, b"\0") * (height // scale)
    return planes


def _main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for flag, only in {"-t": "0", "--codec": "yuv420", "-o": "-"}.items():
        parser.add_argument(flag, choices=[only], required=True)
    for flag in ("-n", "--flush"):
        parser.add_argument(flag, action="store_true", required=True)
    for flag, default in {"--width": 640, "--height": 480, "--camera": 0, "--framerate": 30.0}.items():
        parser.add_argument(flag, type=type(default), default=default)
    given = parser.parse_args()
    (given.folder / f"{os.getpid()}.pid").touch()
    behaviour, frame = (given.folder / "behaviour").read_text, _frame(given.width, given.height)
    failure = {"absent": "no cameras available", "busy": "failed to acquire camera /base/soc/imx219@10"}
    if reason := failure.get(behaviour()) or (given.camera and "selected camera is not available"):
        print(f"ERROR: *** {reason} ***", file=sys.stderr)
        sys.exit(255)
    while behaviour() == "work":
        print("#1 (30.00 fps) exp 33000.00 ag 8.00 dg 1.00\n" * 500, file=sys.stderr)  # Fills an unread pipe.
        sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()
        time.sleep(1 / given.framerate)
    time.sleep(600)


if __name__ == "__main__":
    _main()

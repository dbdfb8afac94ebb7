"""A stand-in for `rpicam-vid`, which runs as a program.

Its sensor sees four coloured stripes, which it sends in full-range I420. As the real one does, it takes the
sensor mode nearest to the size unless it is told one, and crops that to the output's shape.
"""

import argparse
import os
import sys
import time
from pathlib import Path

STRIPES = [(200, 40, 40), (40, 180, 60), (30, 30, 30), (225, 225, 225)]
# The modes that the real sensors list: bits, width, height, fps, and the crop's x, y, width and height.
SENSORS = {
    "imx219": [
        (10, 640, 480, 206.65, 1000, 752, 1280, 960),
        (10, 1640, 1232, 41.85, 0, 0, 3280, 2464),
        (10, 1920, 1080, 47.57, 680, 692, 1920, 1080),
        (10, 3280, 2464, 21.19, 0, 0, 3280, 2464),
    ],
    "imx708": [
        (10, 1536, 864, 120.13, 768, 432, 3072, 1728),
        (10, 2304, 1296, 56.03, 0, 0, 4608, 2592),
        (10, 4608, 2592, 14.35, 0, 0, 4608, 2592),
    ],
    "imx477": [
        (10, 1332, 990, 120.05, 696, 528, 2664, 1980),
        (12, 2028, 1080, 50.03, 0, 440, 4056, 2160),
        (12, 2028, 1520, 40.01, 0, 0, 4056, 3040),
        (12, 4056, 3040, 10.0, 0, 0, 4056, 3040),
    ],
}


class FakeRpicam:
    """Processes that have `env` in their environment find it."""

    def __init__(self, folder, sensor="imx219"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.program = folder, folder / "rpicam-vid"
        self.program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -S '{__file__}' '{folder}' \"$@\"\n")
        self.program.chmod(0o755)
        self.env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        (folder / "sensor").write_text(sensor)
        self.set("work")

    def set(self, behaviour):
        """`work`, `absent`, `busy`, `stall`, or `modeless` to list no modes, as a camera in use does."""
        (self.folder / "next").write_text(behaviour)
        (self.folder / "next").rename(self.folder / "behaviour")

    @property
    def view(self):
        """The shares of the sensor's width and height that the last run saw."""
        return tuple(map(float, (self.folder / "view").read_text().split()))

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


def listing(sensor):
    modes = SENSORS[sensor]
    lines = [
        "Available cameras",
        "-" * 17,
        f"0 : {sensor} [{modes[-1][1]}x{modes[-1][2]} 10-bit] (/base/soc)",
    ]
    for index, (bits, width, height, fps, x, y, wide, high) in enumerate(modes):
        name = f"'SRGGB{bits}_CSI2P' :" if not index or bits != modes[index - 1][0] else ""
        mode = f"{width}x{height} [{fps:.2f} fps - ({x}, {y})/{wide}x{high} crop]"
        lines.append(f"    {'' if index else 'Modes:':6} {name:17} {mode}")
    return "\n".join(lines)


def _view(modes, given):
    width, height = map(int, given.mode.split(":")[:2]) if given.mode else (given.width, given.height)

    def penalty(mode):
        short = max(0, width - mode[1]) + max(0, height - mode[2])
        shape = abs(width / height - mode[1] / mode[2])
        slow = max(0, given.framerate - mode[3])
        return 2 * short + abs(mode[1] - width + mode[2] - height) / 4 + 1500 * shape + 2000 * slow

    wide, high = min(modes, key=penalty)[-2:]
    scale = min(wide / given.width, high / given.height)
    return given.width * scale / modes[-1][-2], given.height * scale / modes[-1][-1]


def _main():
    folder = Path(sys.argv[1])
    behaviour, sensor = (folder / "behaviour").read_text, (folder / "sensor").read_text()
    if sys.argv[2:] == ["--list-cameras"]:
        with (folder / "listings").open("a") as listings:
            listings.write("x")
        text = listing(sensor)
        if behaviour() == "modeless":
            text = text.partition("Modes:")[0]
        print("No cameras available!" if behaviour() == "absent" else text)
        return
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for flag, only in {"-t": "0", "--codec": "yuv420", "-o": "-"}.items():
        parser.add_argument(flag, choices=[only], required=True)
    for flag in ("-n", "--flush"):
        parser.add_argument(flag, action="store_true", required=True)
    for flag, default in {"--width": 640, "--height": 480, "--camera": 0, "--framerate": 30.0}.items():
        parser.add_argument(flag, type=type(default), default=default)
    parser.add_argument("--mode")
    parser.add_argument("--buffer-count", type=int, choices=range(2, 7))
    given = parser.parse_args()
    (folder / "view").write_text(" ".join(map(str, _view(SENSORS[sensor], given))))
    (given.folder / f"{os.getpid()}.pid").touch()
    frame = _frame(given.width, given.height)
    failure = {"absent": "no cameras available", "busy": "failed to acquire camera /base/soc/imx219@10"}
    if reason := failure.get(behaviour()) or (given.camera and "selected camera is not available"):
        print(f"ERROR: *** {reason} ***", file=sys.stderr)
        sys.exit(255)
    while behaviour() in ("work", "modeless"):
        print("#1 (30.00 fps) exp 33000.00 ag 8.00 dg 1.00\n" * 500, file=sys.stderr)  # Fills an unread pipe.
        sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()
        time.sleep(1 / given.framerate)
    time.sleep(600)


if __name__ == "__main__":
    _main()

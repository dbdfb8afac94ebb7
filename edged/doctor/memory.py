"""Whether a config fits this machine's memory, or the limit of the cgroup that edged runs in."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from edged.config.camera import CameraConfig
from edged.config.schema import Config

MIB = 2**20
SYSTEM_MIB = 100  # What is left to the kernel and the rest of a system with no desktop.

# Resident memory of the daemon's own process, as measured on x86-64.
DAEMON_MIB = 90
HTTP_MIB = 15
CAMERA_MIB, MEGAPIXEL_MIB = 5, 8
PICAMERA_MIB = 31  # rpicam-vid's buffers, reckoned from the sizes of Raspberry Pi's sensors.
USUAL_SIZE = (1280, 720)  # For a camera with no `size`, since none is opened.
DETAIL_SIZE, DETAIL_PACKETS_MIB = (1920, 1080), 12  # A usual main stream, and 12 s of it at 8 Mbit/s.


def memory_warning(config: Config) -> str | None:
    """Says why the config will not fit, if it will not. This process must have its models loaded."""
    shares = {
        "the models": _workers_mib(),
        "the cameras": sum(map(_camera_mib, config.cameras.values())),
        "the daemon": DAEMON_MIB + (HTTP_MIB if config.http else 0),
    }
    needed, (room, giver) = sum(shares.values()), min(_limits_mib())
    if needed <= room:
        return None
    parts = ", ".join(f"{mib} for {part}" for part, mib in shares.items() if mib)
    return (
        f"this config needs about {needed} MiB of memory ({parts}), and {giver} {room} MiB; "
        "use fewer or smaller models, or fewer or smaller streams"
    )


def _workers_mib() -> int:
    """All that the largest worker has resident, and what each other one has to itself.

    PSS would be too low while a daemon shares the same libraries. These workers are no forks, and so take
    as much as one that has been replaced.
    """
    sizes = []
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes.append(worker.memory_full_info())
    sizes.sort(key=lambda size: size.rss, reverse=True)
    return sum(size.uss if place else size.rss for place, size in enumerate(sizes)) // MIB


def _camera_mib(camera: CameraConfig) -> int:
    mib = _decoding_mib(*(camera.size or USUAL_SIZE))
    if camera.source.kind == "picamera":
        mib += PICAMERA_MIB
    if camera.uses_detail:
        mib += DETAIL_PACKETS_MIB + (_decoding_mib(*DETAIL_SIZE) if camera.save.pictures else 0)
    return mib


def _decoding_mib(width: int, height: int) -> int:
    return round(CAMERA_MIB + MEGAPIXEL_MIB * width * height / 1e6)


def _limits_mib() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().total // MIB - SYSTEM_MIB, "this machine can spare"
    for file in _cgroup_limit_files(Path(os.environ.get("EDGED_DEVICE_ROOT", "/"))):
        with suppress(OSError, ValueError):  # No limit is spelt "max".
            yield int(file.read_text()) // MIB, "its cgroup allows"


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    """The memory limit files of this process's cgroup and those above it, for cgroups v2 and v1."""
    places = {
        "": ("sys/fs/cgroup", "memory.max"),
        "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
    }
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in places:
                (mount, name), own = places[controllers], Path(path.lstrip("/"))
                yield from (root / mount / folder / name for folder in (own, *own.parents))

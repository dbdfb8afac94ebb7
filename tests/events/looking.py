"""Ways to look at an event log's counts, and to make its disk fail."""

import resource
import subprocess
import sys
from contextlib import contextmanager

from edged.config.camera import CameraConfig
from edged.events.counts import CountQuery, find_counts
from edged.events.periods import parse_period
from tests.support import needs
from tests.support.history import STEP, at

NOON = at("2026-06-10T12:00Z")
DAY = 86400
DOOR = {"door": CameraConfig(source="0", lines={"step": STEP})}


def counts(reader, day, cameras=DOOR, now=float("inf"), **query):
    period = parse_period(None, day, NOON)
    return [row for batch in find_counts(reader, CountQuery(period, **query), cameras, now) for row in batch]


def hours(reader, day, **query):
    """The count to the left and the seconds watched, by the hour's start."""
    rows = counts(reader, day, **query)
    return {row["start"]: (row["count"], row["watched_s"]) for row in rows if row["direction"] == "left"}


def busy_hours(reader, day="today"):
    return {start[11:13]: hour for start, hour in hours(reader, day).items() if any(hour)}


def total(reader):
    """All the crossings in the counts, whatever their dates."""
    return reader.read(
        lambda db: db.execute("SELECT total(total) FROM counts WHERE line != '' AND kind = ''").fetchone()[0]
    )


@contextmanager
def failing_writes():
    """The kernel refuses every write to a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def on_own_disk(function, folder, size, *arguments):
    """Calls a test module's function in a new process, with the folder on a tmpfs that only it sees."""
    call = f"import sys, pathlib, {function.__module__} as m; m.{function.__name__}"
    call += "(pathlib.Path(sys.argv[1]), *sys.argv[2:])"
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    command = [
        needs.program("unshare", "util-linux"),
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        folder,
    ]
    command += [sys.executable, "-c", call, folder, *map(str, arguments)]
    done = subprocess.run(command, cwd=needs.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def remount(folder, option):
    subprocess.run(["mount", "-o", f"remount,{option}", folder], check=True)


def fill(folder):
    subprocess.run(["cp", "/dev/zero", folder / "filler"], capture_output=True)

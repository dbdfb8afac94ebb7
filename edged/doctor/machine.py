"""The board itself: its disk, clock and power, and what a bug report needs to know of it."""

import os
import platform
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import psutil

from edged import __version__
from edged.config.installed import SERVICE_STATE
from edged.config.network import MqttConfig
from edged.core.payloads import Json
from edged.daemon.system import System
from edged.doctor.access import run_isolated
from edged.doctor.account import Account
from edged.doctor.finding import Finding
from edged.events.database import FILE_NAME

HOT_C = 80.0  # Where a Raspberry Pi starts to slow itself down.
MAX_CLOCK_LAG_S = 24 * 3600  # A file from another machine may be a time zone ahead.

_PACKAGES = ("ai-edge-litert", "tflite-runtime", "av", "numpy", "opencv-python-headless", "paho-mqtt")
_SET_CLOCK = "run: sudo timedatectl set-ntp true, and let the device reach a time server"


def describe(account: Account | None) -> dict[str, str]:
    """The versions and the hardware that a bug report should name."""
    board, system, packages = platform.machine(), platform.system(), []
    with suppress(OSError):
        board = Path("/proc/device-tree/model").read_text(errors="replace").rstrip("\0") + f", {board}"
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            packages.append(f"{package} {metadata.version(package)}")
    return {
        "edged": __version__,
        "board": f"{board}, {os.cpu_count()} cores, {psutil.virtual_memory().total >> 20} MB",
        "system": f"{system}, kernel {platform.release()}, Python {platform.python_version()}",
        "packages": ", ".join(packages),
        "user": account.name if account else psutil.Process().username(),
    }


def check_disk(folder: Path, mqtt: MqttConfig | None, account: Account | None) -> list[Finding]:
    """Checks that the account can write the state folder, and that the outbox fits there."""
    outbox_mb = (mqtt or MqttConfig()).outbox_mb
    return run_isolated("disk", None, account, lambda: [_judge_disk(folder, outbox_mb, account)])


def check_clock_and_power(config_path: Path, state_dir: Path) -> Iterator[Finding]:
    """Checks that the clock is set, and that the board is neither throttled nor too hot."""
    figures = System(state_dir, Path(os.environ.get("EDGED_DEVICE_ROOT", "/"))).measure()
    yield _judge_clock(config_path, figures)
    yield _judge_power(figures)


def _judge_disk(folder: Path, outbox_mb: float, account: Account | None) -> Finding:
    """Judges the state folder without writing, since the folder may be a running daemon's."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    systemd_makes_it = (
        account is not None and folder.is_relative_to(SERVICE_STATE) and not SERVICE_STATE.exists()
    )
    if not systemd_makes_it and (fix := _why_unwritable(folder, nearest)):
        return Finding("disk", None, "fail", f"the state folder {folder} cannot be written", fix)
    free_mb = shutil.disk_usage(nearest).free / 2**20
    with suppress(OSError):
        outbox_mb -= (folder / FILE_NAME).stat().st_size / 2**20
    if free_mb < max(outbox_mb, 1):
        message = f"{folder} has only {free_mb:.0f} MB free, too little for the outbox"
        return Finding("disk", None, "fail", message, "free some space, or lower mqtt.outbox_mb")
    if (
        account
        and account.is_installed_service
        and not folder.resolve().is_relative_to(SERVICE_STATE.resolve())
    ):
        fix = f"remove state_dir, or add ReadWritePaths={folder} with: sudo systemctl edit edged"
        return Finding("disk", None, "warn", f"as installed, the unit writes only to {SERVICE_STATE}", fix)
    return Finding("disk", None, "pass", f"{folder} has {free_mb:.0f} MB free")


def _why_unwritable(folder: Path, nearest: Path) -> str | None:
    if not nearest.is_dir():
        return f"{nearest} is a file; set state_dir to a folder"
    if os.statvfs(nearest).f_flag & os.ST_RDONLY:
        return "its disk is read-only, as after an SD card's fault; see dmesg, or set state_dir elsewhere"
    files = sorted(folder.glob(f"{FILE_NAME}*")) if os.access(folder, os.R_OK | os.X_OK) else []
    if os.access(nearest, os.X_OK) and all(os.access(path, os.R_OK | os.W_OK) for path in (nearest, *files)):
        return None
    owned = shlex.join(map(str, (folder, *files)))
    return f"sudo mkdir -p {shlex.quote(str(folder))} && sudo chown {psutil.Process().username()}: {owned}"


def _judge_clock(config_path: Path, figures: Json) -> Finding:
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    for file in (config_path, Path(__file__)):
        with suppress(OSError):
            if file.stat().st_mtime > time.time() + MAX_CLOCK_LAG_S:
                message = f"the clock is behind: it says {now}, and {file} was saved later"
                return Finding(
                    "clock", None, "fail", message, f"{_SET_CLOCK}; if it is right, touch the file"
                )
    if figures["clock_synced"]:
        return Finding("clock", None, "pass", f"{now}, synchronized")
    if figures["clock_synced"] is None:
        return Finding(
            "clock", None, "skip", f"{now}; this machine does not say whether that is synchronized"
        )
    return Finding("clock", None, "warn", f"the clock is not synchronized, and says {now}", _SET_CLOCK)


def _judge_power(figures: Json) -> Finding:
    throttled, degrees = figures["throttled"], figures["temperature_c"]
    if degrees is not None and degrees >= HOT_C:
        return Finding(
            "power", None, "fail", f"the board is too hot: {degrees:.0f} °C", "add a heat sink or a fan"
        )
    if throttled:
        fix = "use a stronger supply and a short cable, and put a USB Coral on a powered hub"
        return Finding("power", None, "fail", "the board is throttled, most often for low voltage", fix)
    heat = "" if degrees is None else f", {degrees:.0f} °C"
    if throttled is None:
        return Finding("power", None, "skip", f"this board does not report its supply{heat}")
    return Finding("power", None, "pass", f"not throttled{heat}")

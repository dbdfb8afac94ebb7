"""Derives a client id that never changes, and differs even between boards flashed from one image."""

import hashlib
from contextlib import suppress
from pathlib import Path

_SERIALS = ("sys/firmware/devicetree/base/serial-number", "sys/devices/soc0/serial_number")


def client_id(prefix: str, device: str, root: Path = Path("/")) -> str:
    """This device's client id. It has 23 letters and digits, which is all that every broker must accept."""
    digest = hashlib.sha256(f"{_board(root)}\0{prefix}\0{device}".encode()).hexdigest()
    return f"edged{digest[:18]}"


def _board(root: Path) -> str:
    serials = [serial for name in _SERIALS if (serial := _read(root / name)).strip("0")]
    return serials[0] if serials else _hardware_address(root) or _read(root / "etc/machine-id")


def _hardware_address(root: Path) -> str:
    """The fixed MAC address of a physical interface. One that is built in goes before one on USB."""
    real = [path.parent for path in root.glob("sys/class/net/*/device")]
    fixed = [path for path in real if _read(path / "addr_assign_type") == "0"]
    fixed.sort(key=lambda path: ("/usb" in str((path / "device").resolve()), path.name))
    return next((address for path in fixed if (address := _read(path / "address")).strip("0:")), "")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip("\0\n ")
    return ""

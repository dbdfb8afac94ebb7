"""Finds out why an Edge TPU could not be opened, since libedgetpu gives no reason."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

LIBRARY = "libedgetpu.so.1"

_USB_IDS = {("1a6e", "089a"), ("18d1", "9302")}  # Before and after its firmware is uploaded.
_PCI_ID = ("0x1ac1", "0x089a")


@dataclass(frozen=True)
class Device:
    """An Edge TPU that the kernel lists."""

    bus: Literal["pci", "usb"]
    node: Path  # In /dev. It may be absent.

    @property
    def permitted(self) -> bool:
        """Whether this process may open it."""
        return os.access(self.node, os.R_OK | os.W_OK, effective_ids=True)


def find_devices() -> list[Device]:
    """The Edge TPUs, in the order in which libedgetpu numbers them: PCIe first."""
    root = _root()
    devices = [Device("pci", root / "dev" / entry.name) for entry in sorted(root.glob("sys/class/apex/*"))]
    for entry in sorted(root.glob("sys/bus/usb/devices/*")):
        if _attributes(entry, "idVendor", "idProduct") in _USB_IDS:
            bus, number = _attributes(entry, "busnum", "devnum")
            devices.append(Device("usb", root / "dev/bus/usb" / bus.zfill(3) / number.zfill(3)))
    return devices


def position(device: str) -> int:
    """A device's number, the same for each of its names, whether or not it is plugged in now."""
    bus, index = _parse(device)
    return (index or 0) + (sum(each.bus == "pci" for each in find_devices()) if bus == "usb" else 0)


def is_forbidden(device: str) -> bool:
    """Whether this device is plugged in, and this process may not open it."""
    named = _named(device)
    return bool(named) and not any(each.permitted for each in named)


def diagnose(device: str) -> str:
    """Why the library, itself loaded, did not open this device, and what to do."""
    named = _named(device)
    if not named:
        return _absence(device, find_devices())
    usable = [each for each in named if each.permitted]
    if not usable:
        return _denial(named[0])
    if holder := _holder(usable[0].node):
        return f"the Edge TPU is in use by {holder}; it serves one process at a time, so stop that one"
    return (
        "the Edge TPU is present but does not open, so it is probably in use by another program, such as the "
        "edged service; stop that one, or else replug it, on a powered hub"
    )


def _named(device: str) -> list[Device]:
    """The devices that libedgetpu would try for this name."""
    bus, index = _parse(device)
    on_bus = [each for each in find_devices() if bus in ("", each.bus)]
    return on_bus if index is None else on_bus[index : index + 1]


def _absence(device: str, present: list[Device]) -> str:
    cards = sum(
        _attributes(entry, "vendor", "device") == _PCI_ID for entry in _root().glob("sys/bus/pci/devices/*")
    )
    if not device.startswith("usb") and cards > sum(each.bus == "pci" for each in present):
        return "the PCIe Edge TPU has no driver; install gasket-dkms for this kernel and reboot"
    if present:
        names = [
            f"edgetpu:{bus}:{index}"
            for bus in ("pci", "usb")
            for index in range(sum(each.bus == bus for each in present))
        ]
        return f"no Edge TPU is found at {device}; set `delegate` to {' or '.join(names)}"
    return "no Edge TPU is found; plug one in, or check its cable and power"


def _denial(device: Device) -> str:
    if not device.node.exists():
        return f"there is no permission to see {device.node}; pass it into the container or the unit"
    group = "plugdev" if device.bus == "usb" else "apex"
    return (
        f"there is no permission to open {device.node}; add this user to the group {group}, check the "
        "udev rule, and restart edged. For the service, `sudo scripts/install --coral` does all that"
    )


def _holder(node: Path) -> str | None:
    """Only the processes of the same user can be seen, unless this is root."""
    for process in _root().glob("proc/[0-9]*"):
        with suppress(OSError):
            if any(os.path.realpath(link) == str(node) for link in (process / "fd").iterdir()):
                return f"process {process.name} ({_attributes(process, 'comm')[0]})"
    return None


def _parse(device: str) -> tuple[str, int | None]:
    bus, _, index = device.partition(":")
    return bus, int(index) if index.isdecimal() and len(index) < 10 else None


def _attributes(folder: Path, *names: str) -> tuple[str, ...]:
    try:
        return tuple((folder / name).read_text(errors="replace").strip() for name in names)
    except OSError:
        return ("",) * len(names)


def _root() -> Path:
    """The folder that holds sys, dev and proc."""
    return Path(os.environ.get("EDGED_DEVICE_ROOT", "/"))

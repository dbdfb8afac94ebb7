"""Runs ARM programs under emulation as on a Raspberry Pi, in user and mount namespaces of their own."""

import os

from tests.device.board import provided
from tests.support import needs

# From each board's /proc/cpuinfo. The runtime chooses its kernels by these, and crashes on x86's.
_BASIC = "fp asimd evtstrm crc32 cpuid"
_OF_ARM_8_2 = (
    "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp"
)
BOARDS = {
    "pi5": ("cortex-a76", "0xd0b", _OF_ARM_8_2),
    "pi4": ("cortex-a72", "0xd08", _BASIC),
    "zero2w": ("cortex-a53", "0xd03", _BASIC),
}
_PROCESSOR = """processor\t: {number}
Features\t: {features}
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: {part}
CPU revision\t: 3

"""
# The binfmt_misc that is mounted here belongs to the new user namespace, which takes Linux 6.7.
_ENTER = """
root=$1/root debian=$2
mount -t binfmt_misc binfmt_misc "$1/binfmt"
cat /usr/lib/binfmt.d/qemu-aarch64.conf > "$1/binfmt/register"
mount -t tmpfs tmpfs "$root"
ln -s usr/bin usr/lib "$root"
mkdir "$root/tmp"
bind() { mkdir -p "$root$2" && mount --rbind "$1" "$root$2"; }
bind "$debian/usr" /usr
bind "$debian/etc" /etc
bind /dev /dev
bind /proc /proc
bind /sys /sys
mount --bind "$1/cpuinfo" "$root/proc/cpuinfo"
shift 2
while [ "$1" != -- ]; do bind "$1" "$1" && shift; done
shift
exec chroot "$root" "$@"
"""


class EmulatedPi:
    """Debian 13 for ARM with edged's requirements. It sees `folder` and `shared` at their own paths."""

    def __init__(self, board, folder, site, *shared):
        """`site` is a folder into which edged is installed."""
        needs.program("qemu-aarch64-static", "qemu-user-static")
        cpu, part, features = BOARDS[board]
        for name in ("root", "binfmt", "work"):
            (folder / name).mkdir()
        cores = range(os.cpu_count())
        (folder / "cpuinfo").write_text(
            "".join(_PROCESSOR.format(number=n, part=part, features=features) for n in cores)
        )
        self.folder, packages = folder / "work", provided("arm-packages")
        self.python = [
            *("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", _ENTER, "enter"),
            *(folder, provided("arm-debian"), self.folder, packages, site, *shared, "--"),
            "/usr/bin/python3",
        ]
        self.env = {"QEMU_CPU": cpu, "PYTHONPATH": f"{site}:{packages}", "HOME": str(self.folder)}

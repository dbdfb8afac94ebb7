"""Counts the ARM instructions of one inference, from QEMU's log of the blocks that it translates and runs."""

import subprocess
import tempfile
from pathlib import Path

from tests.device.arm import EmulatedPi
from tests.support import needs

_GUEST = """
import os, sys
from ai_edge_litert.interpreter import Interpreter
if len(sys.argv) > 1:
    model = Interpreter(sys.argv[1], num_threads=1)
    model.allocate_tensors()
    model.invoke()
    os.write(2, b"START\\n")
    model.invoke()
    os.write(2, b"STOP\\n")
    os._exit(0)
spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "litert_common" in line]
print(f"0x{spans[0][0]}..0x{spans[-1][1]}")
"""


def count_instructions(model: Path, board: str) -> int:
    """Those within the runtime's library. Logging Python's too would take hours."""
    with tempfile.TemporaryDirectory() as folder:
        pi = EmulatedPi(board, Path(folder), needs.ROOT, model.parent)
        command = [*pi.python, "-c", _GUEST]
        env = pi.env | {"PATH": "/usr/sbin:/usr/bin", "OPENBLAS_NUM_THREADS": "1"}
        library = subprocess.check_output(command, env=env, text=True).strip()
        env |= {"QEMU_LOG": "in_asm,exec,nochain", "QEMU_DFILTER": library}
        with subprocess.Popen([*command, model], env=env, stderr=subprocess.PIPE) as emulator:
            return _counted(emulator.stderr)


def _counted(log) -> int:
    lengths, block, total = {}, None, 0
    for line in log:
        if line.startswith(b"Trace"):
            total += lengths[int(line.split(b"/")[1], 16)]
        elif line.startswith(b"IN:"):
            block = None
        elif line.startswith(b"0x"):
            address = int(line.partition(b":")[0], 16)
            block = block or address
            lengths[block] = (address - block) // 4 + 1
        elif line == b"START\n":
            total = 0
        elif line == b"STOP\n":
            return total
    raise RuntimeError("the emulator ended before the inference did")

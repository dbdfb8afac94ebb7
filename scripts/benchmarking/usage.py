"""What a process and all its children use, read from outside."""

import mmap
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MIB = 2**20
_PRESENT_FILE_PAGE = 1 << 63 | 1 << 61  # Bits of an entry in /proc/PID/pagemap.


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def cpu_s(pid: int) -> float:
    """User and system time, also of the children that have ended."""
    return sum(_own_cpu_s(process.pid) + sum(process.cpu_times()[2:4]) for process in family(pid))


def wake_ups(pid: int) -> int:
    """How often the threads of these processes have gone to sleep, and so have been woken."""
    threads = (thread for process in family(pid) for thread in process.threads())
    return sum(psutil.Process(thread.id).num_ctx_switches().voluntary for thread in threads)


def pss_mib(pid: int) -> float:
    """The PSS that these processes would have with the machine to themselves.

    The kernel divides a library's pages among all who map them, so any other Python would flatter the
    figure. Here each resident page of a file counts once, in full.
    """
    processes = family(pid)
    file_pages = {page for process in processes for page in _file_pages(process.pid)}
    return sum(anonymous_mib(process.pid) for process in processes) + len(file_pages) * mmap.PAGESIZE / MIB


def anonymous_mib(pid: int) -> float:
    """Of this one process: heaps and stacks, where a leak would be."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss_Anon:"):
                return int(line.split()[1]) / 1024
    return 0.0  # It has just ended.


def _own_cpu_s(pid: int) -> float:
    """From the clock that clock_getcpuclockid(3) names, since /proc counts only whole ticks of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def _file_pages(pid: int) -> Iterator[tuple[str, str, int]]:
    with Path(f"/proc/{pid}/pagemap").open("rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            if inode == "0":
                continue
            start, end = (int(address, 16) // mmap.PAGESIZE for address in span.split("-"))
            pagemap.seek(start * 8)
            entries = array("Q", pagemap.read((end - start) * 8))
            for page, entry in enumerate(entries, int(offset, 16) // mmap.PAGESIZE):
                if entry & _PRESENT_FILE_PAGE == _PRESENT_FILE_PAGE:
                    yield device, inode, page

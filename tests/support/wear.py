"""What a program writes to the disk, counted from its system calls.

The kernel's own counter will not do beside other tests. It counts a mapped file again after each `sync` of
any program, and so SQLite's index of its write-ahead log can come to more than all the rest.
"""

import re
from collections import defaultdict

from tests.support import needs

BLOCK = 4096
CALL = re.compile(r'(\w+)\(\d+<([^>]+)>(?:, ""\.*, (\d+)(?:, (\d+))?)?')


class Wear:
    """The writes below one folder. A block counts whole, and once between two syncs of its file."""

    def __init__(self, folder):
        self.folder, self.trace = folder, folder / "writes.trace"

    def traced(self, command):
        """The same command, which stays the child of whoever starts it."""
        options = ["--daemonize", "--follow-forks", "--seccomp-bpf", "--decode-fds=path", "--string-limit=0"]
        calls = "--trace=write,pwrite64,fsync,fdatasync"
        return [needs.program("strace"), *options, calls, f"--output={self.trace}", *command]

    def written(self):
        """The bytes so far."""
        blocks, dirty, ends = 0, defaultdict(set), defaultdict(int)
        for call, path, size, offset in CALL.findall(self.trace.read_text()):
            if call.endswith("sync"):
                blocks += len(dirty.pop(path, ()))
            elif size and path.startswith(str(self.folder)):
                start = int(offset or ends[path])
                ends[path] = start + int(size)
                dirty[path].update(range(start // BLOCK, (ends[path] - 1) // BLOCK + 1))
        return BLOCK * (blocks + sum(map(len, dirty.values())))

"""Log lines for the journal, or for a terminal."""

import logging
import math
import os
import queue
import sys
import time
from contextlib import suppress

from edged.core.watchdog import heartbeat, start_thread

MAX_WAITING_LINES = 1000
MAX_LINE_CHARACTERS = 16_000
MAX_FLUSH_S = 1.0

_SYSLOG_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


class _JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and takes each line's priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_SYSLOG_PRIORITY.get(record.levelno, 2)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


class BackgroundHandler(logging.Handler):
    """Writes to standard error on a thread of its own, so that a blocked pipe or terminal stops nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str] = queue.Queue(MAX_WAITING_LINES)
        self._dropped = 0
        start_thread("log", self._write_lines)

    def emit(self, record: logging.LogRecord) -> None:
        """Queues a record."""
        try:
            self.write(self.format(record))
        except Exception:
            self.write(f"a log line of {record.name} could not be formatted")

    def write(self, line: str) -> None:
        """Queues a line as it is, or drops and counts it when too many are waiting."""
        note = f"{self._dropped} log lines were dropped: standard error was blocked\n" * bool(self._dropped)
        try:
            self._lines.put_nowait(f"{note}{line[:MAX_LINE_CHARACTERS]}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def flush(self) -> None:
        """Waits a moment for the queued lines to be written."""
        deadline = time.monotonic() + MAX_FLUSH_S
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)

    def _write_lines(self) -> None:
        heartbeat(math.inf)  # Only its death counts: a restart would not unblock whoever reads the log.
        while True:
            data = self._lines.get().encode(errors="backslashreplace")
            with suppress(OSError):
                while data:
                    data = data[os.write(2, data) :]
            self._lines.task_done()


def fill_closed_streams() -> None:
    """Puts /dev/null in place of a closed standard stream, whose number would go to the next file opened."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            nowhere = os.open(os.devnull, os.O_RDWR)  # The lowest free number, which is this stream's.
            os.set_inheritable(nowhere, True)
            setattr(sys, name, os.fdopen(nowhere, "w" if number else "r"))


def setup_logging(level: str = "info", handler: logging.Handler | None = None) -> None:
    """Sends edged's log to standard error, or to the handler, from this level up."""
    handler = handler or logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_JournalFormatter() if _writes_to_journal() else plain)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("edged").setLevel(level.upper())


def _writes_to_journal() -> bool:
    try:
        stream = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

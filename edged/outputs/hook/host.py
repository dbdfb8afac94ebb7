"""The program that calls a hook: host.py FILE FUNCTION DESCRIPTOR. It imports nothing of edged's.

It reads one event a line, and answers each with a line of JSON: null, or where the hook failed. The first
answer is that of loading the file.
"""

import ctypes
import json
import runpy
import signal
import socket
import sys
import traceback
from collections.abc import Coroutine
from io import RawIOBase
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def main(file: str, name: str, descriptor: str) -> None:
    """Loads the file, and calls its function until edged hangs up."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # A hook that hangs must not outlive edged.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):  # The last events come after the signal to stop.
        signal.signal(stop_signal, lambda *_: None)
    sys.path.insert(0, str(Path(file).parent))
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    told: set[str] = set()
    with connection.makefile("rb") as events, connection.makefile("wb", buffering=0) as answers:
        try:
            function = runpy.run_path(file, run_name=Path(file).stem)[name]
        except BaseException as error:
            _answer(answers, _describe(error, file, told))
            return
        _answer(answers, None)
        for line in events:
            try:
                if isinstance(result := function(json.loads(line)), Coroutine):
                    import asyncio

                    asyncio.run(result)
                failure = None
            except Exception as error:
                failure = _describe(error, file, told)
            _answer(answers, failure)


def _describe(error: BaseException, file: str, told: set[str]) -> str:
    """The error's type and line. Its message may hold a secret, so only the log gets that, once."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    words = type(error).__name__ + (f" at line {line}" if line else "")
    if words not in told:
        told.add(words)
        traceback.print_exception(error)
    return words


def _answer(answers: RawIOBase, failure: str | None) -> None:
    answers.write(json.dumps(failure).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

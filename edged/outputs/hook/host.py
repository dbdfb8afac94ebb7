"""The program that calls a hook: host.py FILE FUNCTION DESCRIPTOR. It imports nothing of edged's.

It reads `[event, state]`, one a line, and answers each with a line of JSON: null, or how the hook failed. The
first answer is that of loading the file. It forks first, and the parent stays behind as a supervisor, which
ends every program that the hook has started.
"""

import ctypes
import gc
import inspect
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

END_SIGNAL = signal.SIGUSR1  # Has the supervisor kill the hook and its programs.
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}  # Not obeyed, as the last events come after them.
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

_logged: set[str] = set()


def main(file: str, name: str, descriptor: str) -> None:
    """Runs the hook under a supervisor, until edged hangs up or dies."""
    prctl = ctypes.CDLL(None).prctl
    signal.pthread_sigmask(signal.SIG_BLOCK, {END_SIGNAL, signal.SIGCHLD, *_STOP_SIGNALS})
    prctl(_PR_SET_PDEATHSIG, END_SIGNAL)
    prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Orphans become its children, even those that have left the session.
    if hook := os.fork():
        _supervise(hook)
        return
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _ignore_stop_signals()
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    with suppress(ConnectionError):
        for failure in _answers(file, name, connection.makefile("rb")):
            connection.sendall(json.dumps(failure).encode() + b"\n")


def _supervise(hook: int) -> None:
    """Reaps orphans until the hook or edged has ended, and then kills all descendants."""
    ended = 0
    while ended != hook and signal.sigwait({END_SIGNAL, signal.SIGCHLD}) != END_SIGNAL:
        while ended != hook and (ended := os.waitpid(-1, os.WNOHANG)[0]):
            pass
    while killed := list(_kill_children()):  # Each round makes children of the next generation.
        for child in killed:
            os.waitpid(child, 0)


def _kill_children() -> Iterator[int]:
    for process in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):  # It has ended, or runs as root.
            if int(Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                os.kill(int(process), signal.SIGKILL)
                yield int(process)


def _ignore_stop_signals() -> None:
    """Ignores them in this process alone. They are held back during a fork, so that the child misses none."""

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)

    def obey() -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        unblock()

    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS),
        after_in_parent=unblock,
        after_in_child=obey,
    )


def _answers(file: str, name: str, lines: Iterator[bytes]) -> Iterator[str | None]:
    """Loads the hook and calls it for each line. Yields how each of those steps failed, or None."""
    try:
        source = Path(file).read_bytes()
    except OSError as error:
        yield f"is missing or unreadable: {error.strerror}"
        return
    try:
        function = getattr(_run_module(file, source), name)
    except BaseException as error:
        yield _describe(error, file)
        return
    yield None
    count = 2 if _takes_state(function) else 1
    for line in lines:
        try:
            _finish(function(*json.loads(line)[:count]))
            failure = None
        except Exception as error:
            failure = _describe(error, file)
        _reap()
        yield failure


def _run_module(file: str, source: bytes) -> ModuleType:
    module = ModuleType(Path(file).stem)
    module.__file__ = file
    sys.path.insert(0, str(Path(file).parent))
    sys.modules.setdefault(module.__name__, module)  # Where `multiprocessing` looks for its functions.
    exec(compile(source, file, "exec"), vars(module))
    return module


def _takes_state(function: Callable[..., object]) -> bool:
    """Whether it has a second argument for the state. One such as `pin=17` keeps its default."""
    try:
        _, second, *_ = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return False
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    return is_positional and (second.default is second.empty or second.name == "state")


def _finish(result: object) -> None:
    if inspect.iscoroutine(result):
        import asyncio

        asyncio.run(result)
    elif inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("the hook is a generator, so its body is never run; remove its yield")


def _reap() -> None:
    """Reaps finished programs, through their `Popen` if they have one, so that it learns the exit status."""
    with suppress(ChildProcessError):
        while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            handles = [each for each in gc.get_objects() if type(each).__name__ == "Popen"]
            owner = next((each for each in handles if getattr(each, "pid", 0) == child.si_pid), None)
            if owner is None or owner.returncode is not None:
                os.waitpid(child.si_pid, os.WNOHANG)
            elif owner.poll() is None:  # A thread of the hook's is waiting for it.
                return


def _describe(error: BaseException, file: str) -> str:
    """The error's type and line. Its message may hold a secret, so only the log gets that, once."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    words = type(error).__name__ + (f" at line {line}" if line else "")
    if words not in _logged:
        _logged.add(words)
        traceback.print_exception(error)
    return f"raised {words}; the log has the traceback"


if __name__ == "__main__":
    main(*sys.argv[1:])

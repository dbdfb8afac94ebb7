"""Short-lived child processes, for work that may hang or crash, or whose libraries should not stay loaded."""

import io
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NoReturn, TypeVar, cast

from edged.core.errors import EdgedError

Result = TypeVar("Result")

TIMEOUT_S = 60
MAX_ANSWER_BYTES = 16 * 2**20

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from edged.core.child import serve; serve()"


class ChildFailed(EdgedError):
    """A child process gave no answer."""


class Child(Generic[Result]):
    """A call that runs in a child process from the moment that this is made.

    The child is a new interpreter, which is safe from any thread, and so `work` must be picklable. With
    `fork` it is a copy of this process, which starts at once, but would wait for ever for a lock that another
    thread held. Fork only while no other thread imports or runs a library.
    """

    def __init__(
        self, what: str, work: Callable[[], Result], timeout_s: int = TIMEOUT_S, fork: bool = False
    ) -> None:
        self._what, self._timeout_s = what, timeout_s
        self._request = b"" if fork else pickle.dumps((work, timeout_s))
        self._channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._pid = os.fork() if fork else _spawn(theirs)
            except OSError as error:
                self._channel.close()
                raise ChildFailed(f"{what} could not start: {error.strerror}") from None
            if self._pid == 0:
                _answer(theirs, work, timeout_s)

    def result(self, trusted: bool = True) -> Result:
        """Returns or raises what the work did, and ends the child and all that it started.

        A child that became another user is not `trusted`, and may answer only with built-in values.
        """
        try:
            self._channel.settimeout(self._timeout_s)
            if self._request:
                self._channel.sendall(self._request)
            with self._channel.makefile("rb") as stream:
                answer = io.BytesIO(stream.read(MAX_ANSWER_BYTES))
            result, error = (pickle.Unpickler if trusted else _PlainUnpickler)(answer).load()
        except TimeoutError:
            raise ChildFailed(f"{self._what} did not end within {self._timeout_s} s") from None
        except (OSError, EOFError, pickle.UnpicklingError):
            problem = f"{self._what} crashed or was killed"
            raise ChildFailed(problem, fix="look for the cause with: dmesg") from None
        finally:
            self._end()
        if isinstance(error, str):
            raise ChildFailed(f"{self._what} ended in {error}", fix="report this as a bug")
        if error:
            raise error
        return cast(Result, result)

    def _end(self) -> None:
        import psutil

        self._channel.close()
        for kill in (os.kill, os.killpg):
            with suppress(ProcessLookupError):
                kill(self._pid, signal.SIGKILL)
        with suppress(psutil.Error):  # One that is stuck in a driver cannot be reaped.
            psutil.Process(self._pid).wait(2)


class _PlainUnpickler(pickle.Unpickler):
    """Loads no class or function, and so runs none of the sender's code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


def _spawn(channel: socket.socket) -> int:
    as_stdin = [(os.POSIX_SPAWN_DUP2, channel.fileno(), 0)]
    command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=as_stdin)


def serve() -> NoReturn:
    """The main function of a new interpreter. Its work comes on standard input."""
    channel = socket.socket(fileno=os.dup(0))
    _answer(channel, *pickle.load(channel.makefile("rb")))


def _answer(channel: socket.socket, work: Callable[[], object], timeout_s: int) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(timeout_s + 60)  # In case the parent is killed meanwhile.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # Libraries print addresses with their logins.
            os.dup2(nowhere, stream)
        channel.sendall(pickle.dumps(_outcome(work)))
        channel.shutdown(socket.SHUT_WR)
    finally:
        os._exit(0)


def _outcome(work: Callable[[], object]) -> tuple[object, EdgedError | str | None]:
    """The work's result, or else its error. Of an unexpected error, only the type and the place."""
    try:
        return work(), None
    except EdgedError as error:
        return None, error
    except Exception as error:  # Its own text may hold a password.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return None, f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"

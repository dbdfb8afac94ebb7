"""The socket through which commands such as `edged reload` reach the daemon that runs a config file.

It is abstract and named after the file's path, so it works with a broken config and a full disk. Any user
can bind such a name. So each end checks the other's user, and a daemon whose name is taken adds a random
ending, which callers find in the kernel's list of sockets.
"""

import hashlib
import json
import math
import os
import pwd
import re
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from edged.config.installed import SERVICE_USER
from edged.core.commands import Command
from edged.core.errors import ConfigError, EdgedError
from edged.core.payloads import Json, dumps
from edged.core.watchdog import heartbeat, start_thread

ANSWER_TIMEOUT_S = 240.0  # A Flex model can take minutes to load on a Pi.


def ask(config_path: Path, request: str) -> Json | None:
    """The daemon's answer to a command such as `reload` or `pause door`, or None if none runs this file."""
    trusted, stranger = _trusted_users(config_path), None
    for listener in _listeners(config_path):
        _, user = _peer(listener)
        if user in trusted:
            return _exchange(listener, request)
        stranger = user
    if stranger is None:
        return None
    raise EdgedError(
        f"only a process of the user {stranger} claims to run {config_path}, and that user does not own it",
        fix=f"if that is your daemon, ask as that user: sudo -u '#{stranger}' edged ...",
    )


class Control:
    """The daemon's end. `on_command` is called on its thread."""

    def __init__(self, config_path: Path, on_command: Callable[[Command], None]) -> None:
        self._on_command = on_command
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(f"\0{_name(config_path)}")
        except OSError:
            self._socket.bind(f"\0{_name(config_path)}/{os.urandom(8).hex()}")
        self._socket.listen()  # First, so that two daemons that start together cannot miss each other.
        trusted = _trusted_users(config_path)
        if any(pid != os.getpid() and user in trusted for pid, user in map(_peer, _listeners(config_path))):
            self._socket.close()
            raise EdgedError(f"another edged already runs {config_path}", fix="stop that one first")
        start_thread("control", self._serve)

    def _serve(self) -> None:
        while True:
            with suppress(OSError):
                heartbeat(math.inf)
                caller, _ = self._socket.accept()
                heartbeat()
                self._read(caller)

    def _read(self, caller: socket.socket) -> None:
        def reply(outcome: Json | EdgedError) -> None:
            if isinstance(outcome, EdgedError):
                outcome = {"refused": outcome.problem, "fix": outcome.fix, "kind": outcome.kind}
            with suppress(OSError), caller:
                caller.sendall(dumps(outcome).encode(errors="replace") + b"\n")

        caller.settimeout(1)
        if _peer(caller)[1] not in (0, os.geteuid()):  # Before reading, so that no stranger holds this up.
            reply(EdgedError("the daemon answers only root and its own user", fix="use sudo"))
        elif request := caller.recv(1024):
            name, _, subject = request.decode(errors="replace").partition(" ")
            self._on_command(Command(name, subject or None, reply))
        else:
            caller.close()


def _exchange(daemon: socket.socket, request: str) -> Json:
    daemon.settimeout(10 if request == "health" else ANSWER_TIMEOUT_S)
    try:
        with suppress(ConnectionError):  # A refusal may be there already.
            daemon.sendall(request.encode())
        with daemon.makefile("rb") as reply:
            answer: Json = json.loads(reply.readline())
    except (OSError, ValueError):
        raise EdgedError("the daemon gave no answer", fix="see `journalctl -u edged`") from None
    if "refused" in answer:
        kind = ConfigError if answer.get("kind") == ConfigError.kind else EdgedError
        raise kind(answer["refused"], fix=answer.get("fix"))
    return answer


def _listeners(config_path: Path) -> Iterator[socket.socket]:
    """Connects to each socket that is named after this file. It is closed when the next one is taken."""
    name, sockets = _name(config_path), ""
    with suppress(OSError):
        sockets = Path("/proc/net/unix").read_text(errors="replace")
    for address in dict.fromkeys([name, *re.findall(rf"(?m)@({name}/[0-9a-f]{{16}})$", sockets)]):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.setblocking(False)
            if listener.connect_ex(f"\0{address}") == 0:
                yield listener


def _trusted_users(config_path: Path) -> set[int]:
    """Those whose process may be the daemon: root, this user, the service's, and the file's owner."""
    users = {0, os.geteuid()}
    with suppress(KeyError):
        users.add(pwd.getpwnam(SERVICE_USER).pw_uid)
    with suppress(OSError):
        users.add(config_path.stat().st_uid)
    return users


def _peer(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user


def _name(config_path: Path) -> str:
    # The file's own link is not followed: pointing it elsewhere is one way to save.
    path = config_path.absolute().parent.resolve() / config_path.name
    return "edged/" + hashlib.sha256(os.fsencode(path)).hexdigest()

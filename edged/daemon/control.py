"""How `edged reload` and `edged doctor` reach the daemon that runs a config file.

The socket is abstract and named after the file's path, so it works with a broken config and a full disk.
"""

import hashlib
import json
import logging
import os
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edged.core.errors import EdgedError
from edged.core.payloads import Json, dumps

ANSWER_TIMEOUT_S = 240.0  # A Flex model can take minutes to load on a Pi.

Answer = Callable[[Json], None]

log = logging.getLogger(__name__)


def ask(config_path: Path, request: str) -> Json | None:
    """The answer to `reload` or `health`, or None when no daemon runs this file."""
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(ANSWER_TIMEOUT_S if request == "reload" else 10)
        try:
            daemon.connect(_address(config_path))
            daemon.sendall(request.encode())
            with daemon.makefile("rb") as reply:
                answer: Json = json.load(reply)
        except ConnectionRefusedError:
            return None
        except (OSError, ValueError):
            raise EdgedError("the daemon gave no answer; see `journalctl -u edged`") from None
    if "refused" in answer:
        raise EdgedError(answer["refused"])
    return answer


class Control:
    def __init__(self, config_path: Path, on_request: Callable[[str, Answer], None]) -> None:
        self._on_request = on_request
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(_address(config_path))
        except OSError:
            raise EdgedError(f"another edged already runs {config_path}; stop that one first") from None
        self._socket.listen()
        threading.Thread(target=self._serve, name="control", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with suppress(OSError):
                self._read(self._socket.accept()[0])

    def _read(self, caller: socket.socket) -> None:
        def answer(payload: Json) -> None:
            with suppress(OSError), caller:
                caller.sendall(dumps(payload).encode(errors="replace"))

        caller.settimeout(1)
        request = caller.recv(64).decode(errors="replace")
        _, user, _ = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user in (0, os.geteuid()):
            self._on_request(request, answer)
        else:
            answer({"refused": "the daemon answers only root and its own user; use sudo"})


def _address(config_path: Path) -> bytes:
    # The file's own link is not followed: pointing it elsewhere is one way to save.
    path = config_path.absolute().parent.resolve() / config_path.name
    return b"\0edged/" + hashlib.sha256(os.fsencode(path)).hexdigest().encode()

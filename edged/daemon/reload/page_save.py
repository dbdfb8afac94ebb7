"""Carries out the page's Save: tries the change, has it written, and applies it."""

import json
import os
import socket
from functools import partial
from pathlib import Path
from threading import Lock

from edged.core.child import TIMEOUT_S, Child
from edged.core.commands import Command
from edged.core.errors import EdgedError, Overloaded
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat, start_thread
from edged.daemon.reload.loaded_config import check_cameras
from edged.outputs.output import Device

_under_way = Lock()


def start_saving(device: Device, command: Command) -> None:
    """Saves on a thread. The command's reply is that of the reload, so the change is then in force."""
    if not _under_way.acquire(blocking=False):
        raise Overloaded("another Save is under way; try again")
    start_thread("config", partial(_save, device, command))


def _save(device: Device, command: Command) -> None:
    from edged.config import shapes  # Only now, since it loads YAML.

    heartbeat(MAX_DISK_STALL_S)
    path, request = device.config_path, command.body
    try:
        with_changes = Child(f"reading {path}", partial(shapes.preview, path, request)).result()
        check_cameras(with_changes, device.models)
        if os.access(path, os.W_OK):
            Child(f"writing {path}", partial(shapes.save, path, request)).result()
        else:
            _ask_helper(path, request)
    except EdgedError as error:
        command.reply(error)
    else:
        device.run(Command("reload", None, command.reply))
    finally:
        _under_way.release()


def _ask_helper(path: Path, request: bytes) -> None:
    if not (address := os.environ.get("EDGED_SAVE_SOCKET")):  # edged.service sets it.
        raise EdgedError(f"edged may not write {path}", fix="change it with `edged set`")
    try:
        with socket.socket(socket.AF_UNIX) as helper, helper.makefile("rb") as reply:
            helper.settimeout(TIMEOUT_S)
            helper.connect(address)
            helper.sendall(request)
            helper.shutdown(socket.SHUT_WR)
            answer = json.load(reply)
    except (OSError, ValueError):
        raise EdgedError(
            "edged-save.socket gave no answer", fix="see `journalctl -u 'edged-save*'`"
        ) from None
    if "refused" in answer:
        raise EdgedError(answer["refused"])

"""Runs a check as the service's user, and finds the files and devices that are closed to that user.

Each check has a process of its own, so that it comes to an end even if a driver hangs.
"""

import grp
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from pathlib import Path

from edged.core.child import Child, ChildFailed
from edged.core.errors import EdgedError
from edged.doctor.account import Account
from edged.doctor.finding import Finding, failure, failures

TIMEOUT_S = 45  # Long enough for a camera's rare keyframe.
MODEL_TIMEOUT_S = 200  # TensorFlow is slow to import from an SD card.

Check = Callable[[], Iterable[Finding]]

READ, RUN, USE = os.R_OK, os.R_OK | os.X_OK, os.R_OK | os.W_OK

Need = tuple[Path | None, int]


def run_isolated(kind: str, name: str | None, account: Account | None, check: Check) -> list[Finding]:
    """The findings of a check that runs in a child process as `account`. A hang or a crash is a failure."""
    timeout_s = MODEL_TIMEOUT_S if kind == "model" else TIMEOUT_S

    def findings() -> list[Finding]:
        try:
            if account:
                account.become()
            return list(check())
        except EdgedError as error:
            return failures(kind, name, error)

    try:
        child = Child("the check", lambda: list(map(astuple, findings())), timeout_s, fork=True)
        return [Finding(*fields) for fields in child.result(trusted=False)]
    except ChildFailed as error:
        return [failure(kind, name, error)]


def denials(kind: str, name: str | None, account: Account | None, needs: Iterable[Need]) -> list[Finding]:
    """A failure for each path that the account may not use as needed.

    A path that does not exist is left to the part's own check, which explains it better.
    """
    if account is None:
        return []
    wanted = [(path.absolute(), mode) for path, mode in needs if path and os.path.exists(path)]  # noqa: PTH110
    if not wanted:
        return []
    return run_isolated(kind, name, account, lambda: _denials(kind, name, account, wanted))


def _denials(
    kind: str, name: str | None, account: Account, needs: list[tuple[Path, int]]
) -> Iterator[Finding]:
    for path, mode in needs:
        if fix := _fix(account, path, mode):
            message = f"{path} works for you, but not for the service's user {account.name}"
            yield Finding(kind, name, "fail", message, fix)


def _fix(account: Account, path: Path, mode: int) -> str | None:
    if hidden := account.hiding_place(path):
        return f"the service cannot see into {hidden}, so move it to a folder under /etc/edged or /opt"
    if os.access(path, mode):
        return None
    real = Path(os.path.realpath(path))
    folders = (*reversed(path.parents), *reversed(real.parents))
    closed = next((folder for folder in folders if not os.access(folder, os.X_OK)), None)
    if closed is None and real.is_char_device():
        return _join_group(account, real)
    obstacle, group = closed or real, _group_name(account.gid)
    # Elsewhere, as in a home or /etc/ssl/private, another group could harm other programs.
    if not obstacle.is_relative_to(account.environment_file.parent):
        return f"{obstacle} is closed to it; put a copy under /etc/edged or /opt, for the group {group}"
    target, letters = shlex.quote(str(obstacle)), "x" if closed else "rx" if mode & os.X_OK else "r"
    return f"sudo chgrp {group} {target} && sudo chmod g+{letters} {target}"


def _join_group(account: Account, device: Path) -> str:
    status = device.stat()
    if status.st_gid == 0 or status.st_mode & 0o060 != 0o060:
        return "give the device to the group video, with mode 0660, in a udev rule"
    return f"sudo usermod -aG {_group_name(status.st_gid)} {account.name} && sudo systemctl restart edged"


def _group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)

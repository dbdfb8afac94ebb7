"""Runs a check in a process of its own: as another user, and to an end even if a driver hangs."""

from collections.abc import Callable, Iterable
from dataclasses import astuple

from edged.core.child import Child, ChildFailed
from edged.core.errors import EdgedError
from edged.doctor.account import Account
from edged.doctor.finding import Finding, failure, failures

TIMEOUT_S = 45  # Long enough for a camera's rare keyframe.
MODEL_TIMEOUT_S = 200  # TensorFlow is slow to import from an SD card.

Check = Callable[[], Iterable[Finding]]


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

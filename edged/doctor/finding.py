"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

from edged.core.errors import ConfigError, EdgedError

Status = Literal["pass", "fail", "warn", "in_use", "skip"]

_USUAL_FIXES = {
    "config": "correct it, then run: edged check",
    "runtime": "install edged again",
    "delegate": "see docs/models.md",
    "model": "check the model's keys in the config, and the files that they name",
    "camera": "check source:, and that nothing else uses the camera",
    "broker": "check the mqtt section of the config",
}


@dataclass(frozen=True)
class Finding:
    """One line of the report: what was checked, how it went, and what to do."""

    check: str
    name: str | None  # Of the model or the camera.
    status: Status
    message: str
    fix: str | None = None
    size: tuple[int, int] | None = None  # Of the frame that a camera gave.


def failure(check: str, name: str | None, explanation: object) -> Finding:
    """A failed check, from an error or a text. Without a fix of its own it gets the check's usual one."""
    error = explanation if isinstance(explanation, EdgedError) else EdgedError(explanation)
    fix = error.fix or _USUAL_FIXES.get(check, "read the log: journalctl -u edged")
    return Finding(check, name, "fail", error.problem, fix)


def failures(check: str, name: str | None, error: EdgedError) -> list[Finding]:
    """A failed check for each mistake that an error holds."""
    mistakes = error.mistakes if isinstance(error, ConfigError) else [error]
    return [failure(check, name, mistake) for mistake in mistakes]

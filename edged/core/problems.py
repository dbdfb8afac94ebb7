"""The registry of what is wrong, from which `health`, the log and systemd's status line are made."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from edged.core import watchdog

PASSING_S = 60.0  # How long a failure that is over stays in view.
REMINDER_S = 3600.0
# A part that comes and goes gets this many lines in the log, and then one for each interval.
BURST_LINES, LINE_INTERVAL_S = 20, 60.0

Check = Callable[[], str | None]

log = logging.getLogger(__name__)


class Problems:
    """The present problems, by the part that has them. Thread-safe.

    A part reports what has happened to it, or gives a check for what only shows with time.
    """

    def __init__(self) -> None:
        self._checks: dict[tuple[str, str], Check] = {}  # By part and cause.

    def report(self, part: str, message: str | None, cause: str = "", for_s: float = math.inf) -> None:
        """Sets a problem, in place of the part's last one of that cause. None clears it."""
        until = time.monotonic() + for_s
        self.watch(part, lambda: message if time.monotonic() < until else None, cause)

    def watch(self, part: str, check: Check, cause: str = "") -> None:
        """Has the problem computed whenever it is asked for. The check must not wait."""
        self._checks[part, cause] = check

    def forget(self, part: str) -> None:
        """Drops all that a part has registered, once it is gone."""
        for key in self._checks.copy():
            if key[0] == part:
                self._checks.pop(key, None)

    def current(self) -> dict[str, str]:
        """The problem of each part that has any. Of several, it is that of the first cause registered."""
        found: dict[str, str] = {}
        for (part, _), check in self._checks.copy().items():
            if part not in found and (message := check()):
                found[part] = message
        return found | dict.fromkeys(watchdog.stalled(), "its loop is stuck; edged needs a restart")


@dataclass
class _Told:
    message: str | None
    at: float
    allowance: float = BURST_LINES


class ProblemLog:
    """Logs each part's problem when it comes, changes and goes, at a limited rate."""

    def __init__(self) -> None:
        self._told: dict[str, _Told] = {}

    def update(self, problems: Mapping[str, str], now: float) -> None:
        """Takes the present problems by part, and logs what is new."""
        for part in {**self._told, **problems}:
            message, told = problems.get(part), self._told.setdefault(part, _Told(None, now))
            allowance = min(BURST_LINES, told.allowance + (now - told.at) / LINE_INTERVAL_S)
            if message != told.message and allowance >= 1:
                self._told[part] = _Told(message, now, allowance - 1)
                log.log(
                    logging.WARNING if message else logging.INFO, "%s: %s", part, message or "working again"
                )
            elif message and now - told.at >= REMINDER_S:
                self._told[part] = _Told(message, now, allowance)
                log.warning("%s: still: %s", part, message)
            elif told.message is None and allowance == BURST_LINES:
                del self._told[part]

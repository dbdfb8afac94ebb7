"""The registry of what is wrong, from which `health`, the log and systemd's status line are made."""

import math
import time
from collections.abc import Callable

PASSING_S = 60.0  # How long a failure that is over stays in view.

Check = Callable[[], str | None]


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
        return found

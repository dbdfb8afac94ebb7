"""A command to the daemon."""

from collections.abc import Callable
from dataclasses import dataclass

from edged.core.errors import EdgedError
from edged.core.payloads import Json

CommandId = str | int | float | None


@dataclass(frozen=True)
class Command:
    """A request from the broker or the control socket. It is given one reply, on any thread."""

    name: str
    subject: str | None  # A camera, or None for all. For some commands, an event's id or an alert's name.
    reply: Callable[[Json | EdgedError], None]
    id: CommandId = None  # As its sender gave it.
    body: bytes = b""  # What the page posted with it.

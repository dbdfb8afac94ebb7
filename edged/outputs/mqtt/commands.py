"""Reads the commands that come over MQTT, and sends their replies."""

import json
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from edged.core.commands import Command, CommandId
from edged.core.errors import EdgedError, InputError, TooLarge, suggestion
from edged.core.payloads import Json, dumps
from edged.outputs.mqtt.throttle import RateLimitedLog, TokenBucket
from edged.outputs.mqtt.topics import Message

MAX_COMMAND_BYTES = 4096
MAX_COMMANDS_PER_S = 20
MAX_COMMAND_BURST = 100

_KEYS = ("id", "command", "camera")
_EXAMPLE = '{"id": "1", "command": "pause", "camera": "door"}'


class BadCommand(InputError):
    """A malformed command whose id could be read, so that it can get a reply."""

    def __init__(self, message: str, command_id: CommandId) -> None:
        super().__init__(message)
        self.id = command_id


def parse_command(payload: bytes, names: Collection[str]) -> tuple[CommandId, str, str | None]:
    """Reads a command's id, name and camera from JSON, or raises an InputError that says what is wrong."""
    fields = _fields(payload)
    command_id, name, camera = (fields.get(key) for key in _KEYS)
    if not isinstance(command_id, CommandId) or not _can_be_echoed(command_id):
        raise InputError("its id is neither text nor a number")
    # A misspelt `camera` must not become a command for all cameras.
    if unknown := [key for key in fields if key not in _KEYS]:
        raise BadCommand(f"unknown key {unknown[0]!a:.70}{suggestion(unknown[0][:70], _KEYS)}", command_id)
    if not isinstance(name, str) or name.lower() not in names:
        raise BadCommand(f"unknown command {name!a:.70}; use one of {', '.join(names)}", command_id)
    if camera is not None and not (isinstance(camera, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", camera)):
        raise BadCommand("camera is not a camera's name in quotes; leave it out for all cameras", command_id)
    return command_id, name.lower(), camera


class CommandReader:
    """Passes on the commands that are sound, and logs why it ignores the others."""

    def __init__(
        self, names: Collection[str], on_command: Callable[[Command], None], send: Callable[[bytes], None]
    ) -> None:
        self._names, self._on_command, self._send = names, on_command, send
        self._allowance = TokenBucket(MAX_COMMANDS_PER_S, MAX_COMMAND_BURST)
        self._refusals = TokenBucket(10 * MAX_COMMANDS_PER_S, 10 * MAX_COMMAND_BURST)
        self._log = RateLimitedLog("ignored a command")

    def read(self, message: Message) -> None:
        """Takes one message from the command topic."""
        if message.retain:
            if message.payload:  # An empty one only clears the topic.
                self._log.warn("it is retained, and would run again at every start; send it without retain")
        elif not self._allowance.take():
            self._log.warn(reason := f"they come faster than {MAX_COMMANDS_PER_S} a second")
            with suppress(InputError):  # Whoever waits for a reply must hear that none will come.
                command_id, name, _ = parse_command(message.payload, self._names)
                if name == "infer" and self._refusals.take():
                    self._reply(command_id, EdgedError(f"too many commands: {reason}"))
        else:
            try:
                command_id, name, camera = parse_command(message.payload, self._names)
            except InputError as error:
                self._log.warn(f"it is malformed: {error}")
                if isinstance(error, BadCommand) and error.id is not None:
                    self._reply(error.id, error)
            else:
                self._on_command(Command(name, camera, partial(self._reply, command_id), command_id))

    def _reply(self, command_id: CommandId, outcome: Json | EdgedError) -> None:
        fields = (
            {"ok": True, **outcome} if isinstance(outcome, dict) else {"ok": False, "error": str(outcome)}
        )
        self._send(dumps({"id": command_id, **fields}).encode(errors="replace"))


def _fields(payload: bytes) -> dict[str, object]:
    if len(payload) > MAX_COMMAND_BYTES:
        raise TooLarge(f"it is larger than {MAX_COMMAND_BYTES} bytes")
    try:
        fields = json.loads(payload)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError(f"it is not a JSON object such as {_EXAMPLE}")
    return fields


def _can_be_echoed(command_id: CommandId) -> bool:
    if isinstance(command_id, str):
        return not re.search("[\ud800-\udfff]", command_id)
    return not isinstance(command_id, float) or math.isfinite(command_id)

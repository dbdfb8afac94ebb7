"""`edged set`: changes keys of the config file in place."""

import csv
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from edged.cli.logs import setup_logging
from edged.cli.options import config_option
from edged.cli.printing import print_line
from edged.config.document import MAX_DEPTH, parse
from edged.config.editing import REMOVED, Key, edit
from edged.config.loader import MAX_CONFIG_BYTES, ConfigFile, dotted, parse_config
from edged.config.syntax import Mistake
from edged.core.errors import ConfigError, EdgedError
from edged.core.files import rewrite_atomically
from edged.core.text import decode_text, encode_like, read_bytes

Change = tuple[Key, Any]


# Unknown options are let through, since a value such as -90 looks like one.
@click.command("set", context_settings={"ignore_unknown_options": True})
@config_option
@click.option("--remove", "removals", metavar="KEY", multiple=True, help="Remove this key. May be repeated.")
@click.argument("pairs", metavar="[KEY VALUE]...", nargs=-1)
def command(config_path: Path, removals: tuple[str, ...], pairs: tuple[str, ...]) -> None:
    """Change keys of the configuration file, and keep its comments.

    KEY is a path such as cameras.door.fps, and VALUE is YAML. All the changes are checked and then
    written as one, removals first. If one is refused, the file is not touched.
    """
    if unknown := [key for key in pairs[::2] if key.startswith("-")]:
        raise click.NoSuchOption(unknown[0].partition("=")[0])
    if len(pairs) % 2 or not (pairs or removals):
        raise click.UsageError("give a KEY and a VALUE, as in: edged set cameras.door.objects '[cat, dog]'")
    changes = [(_key(key), REMOVED) for key in removals]
    changes += [(_key(key), _value(key, text)) for key, text in zip(pairs[::2], pairs[1::2], strict=True)]
    setup_logging("error")
    with _locked(config_path):
        old = read_bytes(config_path, MAX_CONFIG_BYTES)
        try:
            new, notes = _applied(changes, old, config_path)
            notes += _checked(parse_config(new, config_path), old, [key for key, _ in changes])
        except ConfigError as error:
            raise ConfigError(f"{error}\n{config_path} has not been changed.") from None
        if new != old:
            _write(config_path, old, new)
    for note in notes:
        print_line(note)
    print_line(f"changed {config_path}" if new != old else f"{config_path} says so already")


def _key(text: str) -> Key:
    with suppress(csv.Error):
        key = tuple(next(csv.reader([text], delimiter=".", strict=True)))
        if len(key) > MAX_DEPTH:
            raise click.UsageError(f"a KEY has at most {MAX_DEPTH} names, and this one has {len(key):,}")
        if key and all(key) and "[" not in text:
            return key
    raise click.UsageError("a KEY is names joined by dots, as in cameras.door.fps; set a list as a whole")


def _value(key: str, text: str) -> Any:
    try:
        value = parse(text, fill_variables=False).data
    except Mistake as mistake:
        raise ConfigError(f"the value for {key}: {mistake.message}") from None
    if value is None and text.strip().lower() not in ("null", "~"):
        raise ConfigError(f"the value for {key} is empty or a comment", fix="quote it twice, or use --remove")
    return value


def _applied(changes: Sequence[Change], content: bytes, path: Path) -> tuple[bytes, list[str]]:
    """The file's new bytes, and a note for each other key that changes with them."""
    text = before = decode_text(content, str(path))
    notes = []
    for key, value in changes:
        try:
            edited = edit(text, key, value)
        except Mistake:  # The file's own YAML is broken, and the loader says where.
            parse_config(content, path)
            raise
        text = edited.text
        notes += [f"{dotted(other)} changes too, since it shares an anchor" for other in edited.also_changed]
    new = content if text == before else encode_like(text, content, str(path))
    if len(new) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} would be larger than the limit of {MAX_CONFIG_BYTES // 1024} KiB")
    return new, notes


def _checked(file: ConfigFile, old: bytes, keys: Sequence[Key]) -> list[str]:
    """Tries the models as `edged check` does. A fault that the change has no part in is only a warning."""
    sections, hook = {key[0].lower() for key in keys}, file.config.on_event
    if "on_event" in sections and hook and (reason := hook.mistake()):
        raise file.error([(("on_event",), reason)])
    if not sections & {"models", "cameras"} or not (found := _mistakes(file)):
        return []
    known = []
    with suppress(ConfigError):
        known = [mistake.key for mistake in _mistakes(parse_config(old, file.path))]
    for mistake in found:
        if mistake.key not in known or any(mistake.key[: len(key)] == key for key in keys):
            raise ConfigError.of(found)
    return [f"warning: {mistake}" for mistake in found]


def _mistakes(file: ConfigFile) -> Sequence[ConfigError]:
    from edged.daemon.reload.loaded_config import prepare
    from edged.runtime.workers import Workers

    try:
        with Workers() as workers:
            prepare(file, workers)
    except ConfigError as error:
        return error.mistakes
    return []


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Has several of these commands run one after the other, so that no change is lost."""
    while True:
        read_bytes(path, MAX_CONFIG_BYTES)  # For its message, if there is no such file.
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # Otherwise it was replaced meanwhile.
                yield
                return


def _write(path: Path, old: bytes, new: bytes) -> None:
    if read_bytes(path, MAX_CONFIG_BYTES) != old:
        raise EdgedError(f"{path} was saved by someone else meanwhile", fix="try again", file=path)
    try:
        rewrite_atomically(path, new)
    except OSError as error:
        fix = "use sudo" if isinstance(error, PermissionError) else None
        raise EdgedError(f"cannot write {path}: {error.strerror}", fix=fix, file=path) from None

"""`edged set`: changes keys of the config file in place."""

import csv
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from pydantic import SecretStr

from edged.cli.logs import setup_logging
from edged.cli.options import config_option
from edged.cli.printing import print_line
from edged.config.document import MAX_DEPTH, VARIABLE, parse
from edged.config.editing import REMOVED, Key, kinds_at
from edged.config.loader import ConfigFile, dotted, parse_config
from edged.config.rewriting import Change, applied, locked, write
from edged.config.source import Source
from edged.config.syntax import Mistake
from edged.core.errors import ConfigError
from edged.core.text import decode_text, encode_like

_TEXTS = (str, SecretStr, Path, Source)
_QUOTED_OR_NULL = re.compile(r"""(?s)'.*'|".*"|[“„].*[”“]|[‘‚].*[’‘]|null|Null|NULL|~""")


# Unknown options are let through, since a value such as -90 looks like one.
@click.command("set", context_settings={"ignore_unknown_options": True})
@config_option
@click.option("--remove", "removals", metavar="KEY", multiple=True, help="Remove this key. May be repeated.")
@click.argument("pairs", metavar="[KEY VALUE]...", nargs=-1)
def command(config_path: Path, removals: tuple[str, ...], pairs: tuple[str, ...]) -> None:
    """Change keys of the configuration file, and keep its comments.

    KEY is a path such as cameras.door.fps, and VALUE is a text or number, or YAML such as [cat, dog].
    All the changes are checked and then written as one, removals first. If one is refused, the file is
    not touched.
    """
    if unknown := [key for key in pairs[::2] if key.startswith("-")]:
        raise click.NoSuchOption(unknown[0].partition("=")[0])
    if len(pairs) % 2 or not (pairs or removals):
        raise click.UsageError("give a KEY and a VALUE, as in: edged set cameras.door.objects '[cat, dog]'")
    changes = [(_key(key), REMOVED) for key in removals]
    changes += [
        (_key(key), _value(_key(key), text)) for key, text in zip(pairs[::2], pairs[1::2], strict=True)
    ]
    setup_logging("error")
    with locked(config_path) as old:
        try:
            new, shared = applied(changes, old, config_path)
            notes = [f"{dotted(key)} changes too, since it shares an anchor" for key in shared]
            notes += _checked(changes, old, new, config_path)
        except ConfigError as error:
            raise ConfigError(f"{error}\n{config_path} has not been changed.") from None
        write(config_path, old, new)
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


def _value(key: Key, text: str) -> Any:
    """The text as it was typed, unless it is in quotes, or is a list or mapping for a key that takes one."""
    if not text.strip():
        raise ConfigError(f"the value for {dotted(key)} is empty", fix="quote it twice, or use --remove")
    is_quoted = _QUOTED_OR_NULL.fullmatch(text)
    if not is_quoted and (kinds := kinds_at(key)) and all(kind in _TEXTS for kind in kinds):
        return text
    if not (is_quoted or re.search(r"^\s*(?:[\[{]|-\s)|:(?:\s|$)", text)):
        return text.strip()
    try:
        value = parse(text, fill_variables=False).data
    except Mistake as mistake:
        raise ConfigError(f"the value for {dotted(key)}: {mistake.message}") from None
    if text.count("#") > str(value).count("#"):
        raise ConfigError(f"the value for {dotted(key)} would end at its #", fix="put that part in quotes")
    return value


def _checked(changes: Sequence[Change], old: bytes, new: bytes, path: Path) -> list[str]:
    """Tries the config as `edged check` does. A fault that the change has no part in is only a warning."""
    keys, values = zip(*changes, strict=True)
    present = parse(decode_text(new, str(path)), fill_variables=False).data
    unset = _variables(present) - _variables(values) - os.environ.keys()

    def mistakes(content: bytes) -> Sequence[ConfigError]:
        text = decode_text(content, str(path))
        text = VARIABLE.sub(lambda use: f"$${{{use[2]}}}" if use[2] in unset else use[0], text)
        try:
            _try(parse_config(encode_like(text, content, str(path)), path), keys)
        except ConfigError as error:
            return error.mistakes
        return []

    if not unset:  # Otherwise a key may be invalid for want of its variable alone.
        parse_config(new, path)
    if not (found := mistakes(new)):
        return []
    known = [mistake.key for mistake in mistakes(old)]
    if own := [m for m in found if m.key not in known or any(m.key[: len(key)] == key for key in keys)]:
        raise ConfigError.of(own)
    if unset:
        return [f"warning: without the variables {', '.join(sorted(unset))}, it was checked only in part"]
    return [f"warning: {mistake}" for mistake in found]


def _variables(value: Any) -> set[str]:
    return {name for escape, name in VARIABLE.findall(str(value)) if not escape}


def _try(file: ConfigFile, keys: Sequence[Key]) -> None:
    """Tries the hook and the models, if the keys bear on them. Raises ConfigError."""
    sections, hook = {key[0].lower() for key in keys}, file.config.on_event
    if "on_event" in sections and hook and (reason := hook.mistake()):
        raise file.error([(("on_event",), reason)])
    # An alert that waits for a part's problem is refused once that part is off.
    if sections & {"models", "cameras", "alerts"} or any(a.when.problem for a in file.config.alerts.values()):
        from edged.daemon.reload.loaded_config import prepare
        from edged.runtime.workers import Workers

        with Workers() as workers:
            prepare(file, workers)

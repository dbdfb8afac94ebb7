"""From what people type to the keys of a config's sections."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from pydantic import ValidationError

from edged.cli.setup.text import Keys
from edged.config.loader import explain
from edged.config.source import parse_source
from edged.config.values import Section
from edged.core.errors import InputError

Part = TypeVar("Part", bound=Section)

_BROKER = re.compile(
    r"(?:(?P<scheme>mqtts?|tcp|ssl)://)?(?!\w+://)(?:(?P<login>.*)@)?"
    r"(?:(?P<host>\[[^\]]*\]|[^:/]*)(?::(?P<port>\d{1,5}))?|(?P<ipv6>[0-9a-f:.]+))/?",
    re.I,
)


@dataclass(frozen=True)
class Answer:
    """Any of it may hold a password."""

    address: str = field(repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None


def camera_keys(answer: Answer) -> Keys:
    try:
        source = parse_source(answer.address, Path.cwd(), bool(answer.username))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"source: {error}") from None
    address = source.address if source.kind == "file" else answer.address.strip()
    return {"source": address, "username": answer.username or None, "password": answer.password or None}


def broker_keys(answer: Answer) -> Keys:
    parts = _BROKER.fullmatch(answer.address.strip())
    if not parts:
        raise InputError("give the broker as HOST, HOST:PORT, or mqtts://HOST for TLS")
    username, _, password = (parts["login"] or "").partition(":")
    is_tls = (parts["scheme"] or "").lower() in ("mqtts", "ssl")
    return {
        "host": parts["ipv6"] or parts["host"].strip("[]"),
        "port": int(parts["port"]) if parts["port"] else None,
        "username": answer.username or unquote(username) or None,
        "password": answer.password or unquote(password) or None,
        "tls": {"ca": str(answer.ca.absolute())} if answer.ca else is_tls or None,
    }


def validated(kind: type[Part], keys: Keys) -> Part:
    if any(re.search("[\0\ud800-\udfff]", value) for value in keys.values() if isinstance(value, str)):
        raise InputError("the answer holds bytes that are not text; set the terminal to UTF-8")
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        mistakes = (f"{'.'.join(map(str, where))}: {what}" for where, what in explain(error))
        raise InputError(". ".join(mistakes)) from None

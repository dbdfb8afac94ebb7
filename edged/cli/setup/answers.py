"""From what people type to the keys of a config's sections."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from edged.cli.setup.text import Keys
from edged.config.camera import CameraConfig
from edged.config.labels import respelled
from edged.config.loader import AnySection, section_from
from edged.config.network import HttpConfig
from edged.config.source import parse_source
from edged.core.errors import ConfigError, InputError

NO_BROKER = "none"

_BROKER = re.compile(
    r"(?:(?P<scheme>mqtts?|tcp|ssl)://)?(?!\w+://)(?:(?P<login>.*)@)?"
    r"(?:(?P<host>\[[^\]]*\]|[^:/]*)(?::(?P<port>\d{1,5}))?|(?P<ipv6>[0-9a-f:.]+))/?",
    re.I,
)


@dataclass(frozen=True)
class TypedAddress:
    """An address with its login, as the user gave them. Any of it may hold a password."""

    address: str = field(repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None


def camera_keys(answer: TypedAddress) -> Keys:
    """The keys of a camera's section."""
    try:
        source = parse_source(answer.address, Path.cwd(), bool(answer.username))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"source: {error}") from None
    address = source.address if source.kind == "file" else answer.address.strip()
    return {"source": address, "username": answer.username or None, "password": answer.password or None}


def broker_keys(answer: TypedAddress) -> Keys:
    """The keys of the `mqtt` section."""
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


def object_labels(text: str, labels: Sequence[str] | None) -> list[str]:
    """The labels in a typed list, spelt as the model spells them if its `labels` are known."""
    typed = [" ".join(word.strip(" \t[]'\"").split()) for word in re.split("[,;]", text)]
    if not (wanted := list(dict.fromkeys(filter(None, typed)))) or labels is None:
        return wanted
    camera, mistakes = respelled(validated(CameraConfig, {"source": "0", "objects": wanted}), labels)
    if mistakes:
        raise InputError(mistakes[0][1])
    return list(dict.fromkeys(camera.objects or ()))


def live_page_keys(reach: str | None) -> Keys | bool | None:
    """The `http` section, for a page that is `local` or open to the `network`."""
    if reach == "network":
        return {"listen": f"0.0.0.0:{HttpConfig().port}", "token": secrets.token_hex(16)}
    return True if reach else None


def validated(kind: type[AnySection], keys: Keys) -> AnySection:
    """The section that these keys make, or an InputError that names their mistakes."""
    if any(re.search("[\0\ud800-\udfff]", value) for value in keys.values() if isinstance(value, str)):
        raise InputError("the answer holds bytes that are not text; set the terminal to UTF-8")
    try:
        return section_from(kind, keys)
    except ConfigError as error:
        raise InputError(". ".join(map(str, error.mistakes))) from None

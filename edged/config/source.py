"""What a camera's `source` means, with the credentials kept apart from the address."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

MAX_SOURCE_LENGTH = 2048

_HOST = r"(?:\[[0-9A-Fa-f:.%\w]+\]|[\w.-]+)(?::\d{1,5})?"
# Taken for a file's name, these would be shown in messages, password and all.
_BROKEN_URL = (
    r"(?i)(rtsps?|https?)[:/]|(rtmps?|tcp):|[^/:]*:(\d+(/|$)|.*@)"
    r"|\d+(\.\d+){3}(:|/|$)|[^?]*\?.*=|.*(user|password)="
)
_FORMS = "use rtsp://, http://, rtmp://, tcp://, /dev/video0, picamera, or a video file"
# An @ in the value of such a parameter is part of that value.
_IN_PARAMETER = r"(?i)[/?&;]\w*(pass|pwd|user|usr|token|auth|key|mail)\w*=[^&;]*$"

Kind = Literal["rtsp", "http", "v4l2", "picamera", "file", "rtmp", "tcp"]
_SCHEMES: dict[str, Kind] = {"rtsp": "rtsp", "http": "http", "rtmp": "rtmp", "tcp": "tcp"}
_SCHEMES |= {"rtsps": "rtsp", "https": "http", "rtmps": "rtmp"}


@dataclass(frozen=True)
class Trust:
    """Which certificates a camera may show. With neither of the first two, the first that is seen."""

    fingerprints: tuple[str, ...] = ()
    ca: Path | None = None
    state_dir: Path | None = field(default=None, compare=False)  # Where the accepted one is remembered.


@dataclass(frozen=True)
class Source:
    """Where a camera's frames come from."""

    kind: Kind
    # Some cameras take a password in the path or the query, so the address is a secret too.
    address: str = field(repr=False)
    username: str | None = field(default=None, repr=False)
    passwords: tuple[str, ...] = field(default=(), repr=False)  # Two, when `%41` may or may not be an escape.
    trust: Trust = field(default=Trust(), repr=False)

    @property
    def is_network(self) -> bool:
        """Whether the address is a URL."""
        return self.kind in _SCHEMES

    def __str__(self) -> str:
        """The source in a form that is safe to show: of a URL, only the scheme and the host."""
        if self.kind == "picamera":
            return f"picamera:{self.address}"
        server = re.match(r"\w+://[^/?#]*", self.address)
        return server[0] if server else self.address


def parse_source(text: str, folder: Path, has_login: bool = False) -> Source:
    """Reads a `source`. With `has_login` the credentials are given beside it, so an @ belongs to its path."""
    text = text.strip()
    if len(text) > MAX_SOURCE_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_SOURCE_LENGTH} characters")
    if text.isdecimal():
        return Source("v4l2", f"/dev/video{int(text)}")
    if text.startswith("/dev/"):
        return Source("v4l2", text)
    if picamera := re.fullmatch(r"picamera(?::(\d+))?", text.lower()):
        return Source("picamera", picamera[1] or "0")
    scheme, is_url, rest = text.partition("://")
    scheme = scheme.lower()
    if not is_url:
        if not text or re.match(_BROKEN_URL, text):
            raise ValueError(f"this is not a whole address; {_FORMS}")
        return Source("file", str(folder / os.path.expanduser(text)))  # noqa: PTH111 (never raises)
    if scheme == "file":
        return Source("file", str(folder / unquote(rest.replace("%00", "%2500"))))
    if scheme not in _SCHEMES:
        raise ValueError(f"this kind of address is not supported; {_FORMS}")

    login, location = _split_login(rest, has_login)
    server = re.match(rf"{_HOST}(?=[/?]|$)", location)
    if not server or not _has_valid_port(server[0]) or re.search(r"[\x00-\x1f]", location):
        raise ValueError(f"the address has no valid host and port; write it as {scheme}://host:port/path")
    if scheme == "tcp" and (login or not re.fullmatch(r"[^/?]+:\d+/?", location)):
        raise ValueError("a TCP address is a host and a port, and nothing else; write it as tcp://host:port")
    username, _, password = login.partition(":")
    return Source(
        _SCHEMES[scheme],
        f"{scheme}://{location.replace(' ', '%20')}",
        unquote(username) or None,
        _password_readings(password) if login else (),
    )


def _has_valid_port(server: str) -> bool:
    port = server.rpartition("]")[2].partition(":")[2]
    return not port or 0 < int(port) < 65536


def _split_login(rest: str, has_login: bool) -> tuple[str, str]:
    """Splits the login from the rest. Passwords are often pasted unescaped, so any @ may end it."""
    readings = [
        (rest[: at.start()], rest[at.end() :])
        for at in re.finditer(rf"@(?={_HOST}(?:[/?]|$))", rest)
        if re.match(r"[^/?:]*(:|$)", rest[: at.start()])
    ]
    if re.match(rf"{_HOST}(?:[/?]|$)", rest):
        if has_login:
            return "", rest
        readings.append(("", rest))
    readings = [each for each in readings if not re.search(_IN_PARAMETER, each[0])] or readings
    if len(readings) > 1:
        raise ValueError(
            "it is unclear where the password in this address ends; "
            "take the login out of it, and give username: and password: as keys of the camera"
        )
    return readings[0] if readings else ("", rest)


def _password_readings(password: str) -> tuple[str, ...]:
    if re.search(r"%(?![0-9A-Fa-f]{2})", password):
        return (password,)
    try:
        return tuple(dict.fromkeys([unquote(password, errors="strict"), password]))
    except UnicodeDecodeError:
        return (password,)

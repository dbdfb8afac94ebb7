"""The token, and the browsers that are signed in with it. Both are kept in the state folder."""

import functools
import hmac
import logging
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from pydantic import TypeAdapter

from edged.config.network import HttpConfig
from edged.core.errors import InputError
from edged.core.files import make_private_folder, write_atomically
from edged.core.text import read_bytes

TOKEN_FILE, SIGN_INS_FILE = "http-token", "sign-ins.json"
SIGNED_IN_S = 30 * 86400
MAX_SIGN_INS = 100
MAX_FILE_BYTES = 64 * 1024

_EXPIRIES = TypeAdapter(dict[str, int])

log = logging.getLogger(__name__)


def token_of(http: HttpConfig, state_dir: Path) -> str:
    """Returns the config's token, or else the device's own."""
    return http.token.get_secret_value() if http.token else own_token(state_dir)


@functools.cache
def own_token(state_dir: Path) -> str:
    """Returns the token that edged has made. If it cannot be stored, it lasts as long as the process."""
    with suppress(InputError):
        if stored := re.fullmatch(rb"([0-9a-f]{32})\s*", read_bytes(state_dir / TOKEN_FILE, MAX_FILE_BYTES)):
            return stored[1].decode()
    token = secrets.token_hex(16)
    _store(state_dir / TOKEN_FILE, f"{token}\n".encode())
    return token


def sign_in_link(address: str, token: str) -> str:
    """Returns a link that signs a browser in. No browser sends what follows the #, so no proxy logs it."""
    return f"http://{address}/#token={quote(token, safe='')}"


class SignIns:
    """The cookies that are valid. Only digests are kept, keyed with the token, so a new token ends all."""

    def __init__(self, state_dir: Path, token: str) -> None:
        self._path, self._key = state_dir / SIGN_INS_FILE, token.encode()
        self._expiries: dict[str, int] = {}  # By digest, oldest first.
        with suppress(InputError, ValueError):  # Then everyone signs in again.
            self._expiries = _EXPIRIES.validate_json(read_bytes(self._path, MAX_FILE_BYTES))

    def __contains__(self, cookie: str) -> bool:
        return self._expiries.get(self._digest(cookie), 0) > time.time()

    def begin(self) -> str:
        """Returns a new cookie. At the limit, the oldest sign-in ends."""
        cookie = secrets.token_urlsafe()
        newest = (self._digest(cookie), int(time.time()) + SIGNED_IN_S)
        self._keep(dict([*self._expiries.items(), newest][-MAX_SIGN_INS:]))
        return cookie

    def end(self, cookie: str) -> None:
        """Makes a cookie worthless, and so any copy of it."""
        self._keep({key: expiry for key, expiry in self._expiries.items() if key != self._digest(cookie)})

    def _keep(self, expiries: dict[str, int]) -> None:
        self._expiries = expiries
        _store(self._path, _EXPIRIES.dump_json(expiries))

    def _digest(self, cookie: str) -> str:
        return hmac.new(self._key, ascii(cookie).encode(), "sha256").hexdigest()


def _store(path: Path, content: bytes) -> None:
    try:
        make_private_folder(path.parent)
        write_atomically(path, content, 0o600)
    except OSError as error:
        log.warning("http: cannot write %s: %s; a restart will sign everyone out", path, error.strerror)
        with suppress(OSError):  # On a full disk, the old file would bring back a sign-in that has ended.
            path.unlink()

"""HTTP Basic and Digest logins.

The standard library's handlers try a wrong password six times running, which gets the user locked out,
lack SHA-256, and send a Digest camera's password in clear once it has been accepted.
"""

import base64
import hashlib
import secrets
from email.message import Message
from email.utils import quote
from http.client import HTTPResponse
from urllib.parse import urlsplit
from urllib.request import BaseHandler, Request, parse_http_list

from edged.core.errors import SourceError

_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


class Login(BaseHandler):
    """Answers a challenge once, and goes on answering it unasked, so that a fetch is one request."""

    def __init__(self, address: str, username: str, password: str) -> None:
        self._host, self._username, self._password = urlsplit(address).hostname, username, password
        self._challenge: dict[str, str] | None = None  # Empty for Basic.
        self._uses = 0
        self._answered: Request | None = None

    def http_request(self, request: Request) -> Request:
        """Adds the answer to the last challenge, if there has been one."""
        if self._challenge is not None and self._is_camera(request):
            answer = self.authorization(request.get_method(), request.selector)
            request.add_unredirected_header("Authorization", answer)
        return request

    https_request = http_request

    def http_error_401(
        self, request: Request, response: HTTPResponse, _code: int, _reason: str, headers: Message
    ) -> HTTPResponse | None:
        """Repeats a refused request with the login, once."""
        if request is self._answered or not self._is_camera(request):
            return None
        response.close()
        self.take_challenge(headers)
        self._answered = request
        retried: HTTPResponse = self.parent.open(request, timeout=request.timeout)
        return retried

    def take_challenge(self, headers: Message) -> None:
        """Reads the challenge in the headers of a 401 answer."""
        self._challenge, self._uses = _best(headers.get_all("WWW-Authenticate", [])), 0

    def authorization(self, method: str, uri: str) -> str:
        """The Authorization header that answers the challenge for one request."""
        answer = self._digest(self._challenge, method, uri) if self._challenge else self._basic()
        return answer.encode().decode("latin-1")

    def _is_camera(self, request: Request) -> bool:
        """A redirect may lead to another host, which has no claim to the password."""
        return urlsplit(request.full_url).hostname == self._host

    def _basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self._username}:{self._password}".encode()).decode()

    def _digest(self, challenge: dict[str, str], method: str, uri: str) -> str:
        def digest(*parts: str) -> str:
            return hashlib.new(_HASHES[_algorithm(challenge)], ":".join(parts).encode()).hexdigest()

        self._uses += 1
        nonce, count, own_nonce = challenge["nonce"], f"{self._uses:08x}", secrets.token_hex(8)
        secret = digest(self._username, challenge.get("realm", ""), self._password)
        if challenge.get("algorithm", "").lower().endswith("-sess"):
            secret = digest(secret, nonce, own_nonce)
        protection = (count, own_nonce, "auth") if "qop" in challenge else ()
        quoted: dict[str, str] = {
            key: challenge[key] for key in ("realm", "nonce", "opaque") if key in challenge
        }
        quoted |= {"username": self._username, "uri": uri}
        quoted["response"] = digest(secret, nonce, *protection, digest(method, uri))
        fields = [f'{key}="{quote(value)}"' for key, value in quoted.items()]
        if "algorithm" in challenge:
            fields.append(f"algorithm={challenge['algorithm']}")
        if protection:
            fields.append(f'qop=auth, nc={count}, cnonce="{own_nonce}"')
        return "Digest " + ", ".join(fields)


def _algorithm(challenge: dict[str, str]) -> str:
    return challenge.get("algorithm", "MD5").upper().removesuffix("-SESS")


def _best(headers: list[str]) -> dict[str, str]:
    """A Digest challenge if there is one, since Basic shows the password to the network."""
    offers: list[tuple[str, dict[str, str]]] = []
    for item in parse_http_list(", ".join(headers)):
        name, has_value, value = item.partition("=")
        words = name.lower().split()
        if words and (len(words) > 1 or not has_value):
            offers.append((words[0], {}))
        if words and offers and has_value:
            offers[-1][1][words[-1]] = value.strip().strip('"')
    for scheme, challenge in offers:
        if scheme == "digest" and "nonce" in challenge and _algorithm(challenge) in _HASHES:
            return challenge
    if offers and all(scheme != "basic" for scheme, _ in offers):
        raise SourceError(
            "the camera wants a kind of login that is not supported", fix="set it to Digest or Basic"
        )
    return {}

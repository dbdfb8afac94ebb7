"""Who may ask: holders of the token, and never a page of another site."""

import asyncio
import base64
import hashlib
import hmac
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs
from weakref import WeakKeyDictionary

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.config.network import HttpConfig, is_loopback
from edged.outputs.web.answers import Refusal
from edged.outputs.web.connections import Connection
from edged.outputs.web.credentials import SIGNED_IN_S, SignIns, token_of

STATIC = Path(__file__).with_name("static")
MAX_FORM_BYTES = 4096

_POLICY = (
    "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; form-action 'self'; img-src 'self' data:"
)
_OWN_FILES = "script-src 'self'; style-src 'self'; connect-src 'self'; media-src 'self'"
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; {_OWN_FILES}",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Checks each request's origin and token, and signs browsers in and out."""

    def __init__(self, http: HttpConfig, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._open: set[object] = set()  # Handlers.
        self._cookies: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()
        self._one_writer = asyncio.Lock()
        self.configure(http)

    def configure(self, http: HttpConfig) -> None:
        """Follows a new address or token."""
        self.http, self._token = http, token_of(http, self._state_dir)
        self._sign_ins = SignIns(self._state_dir, self._token)

    def open_on_loopback(self, *routes: web.RouteDef) -> Sequence[web.RouteDef]:
        """Lets these routes do without a token on loopback, unless the config sets one, and returns them."""
        self._open.update(route.handler for route in routes)
        return routes

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuses a request that may not be made, and passes on any other."""
        if _from_another_site(request):
            raise Refusal(403, "requests from other sites are refused")
        self._cookies[cast(Connection, request.protocol)] = self._cookie(request)
        if (
            self.admits(request)
            or request.path == "/healthz"
            or (request.method, request.path) == ("POST", "/")
        ):
            return await handler(request)
        if request.path == "/":
            return _sign_in_page(failed=False)
        raise Refusal(
            401, "send the header Authorization: Bearer TOKEN; `edged page --token` prints the token"
        )

    def admits(self, request: web.Request) -> bool:
        """Whether the request has the token or a valid cookie, or needs neither."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return (
            (scheme.lower() == "bearer" and _same(given.strip(), self._token))
            or self._cookie(request) in self._sign_ins
            or self._needs_no_token(request)
        )

    async def sign_in(self, request: web.Request) -> web.Response:
        """Gives a cookie for the right token, and the form again for a wrong one."""
        form = parse_qs((await request.read()).decode(errors="replace"))
        if not _same(form.get("token", [""])[0].strip(), self._token):
            return _sign_in_page(failed=True)
        async with self._one_writer:
            cookie = await asyncio.to_thread(self._sign_ins.begin)
        answer = web.Response(status=303, headers={"Location": "./"})
        # Lax sends it when the user follows a link from another site, and with nothing else of that site's.
        answer.set_cookie(self._cookie_name, cookie, max_age=SIGNED_IN_S, httponly=True, samesite="Lax")
        return answer

    async def sign_out(self, request: web.Request) -> web.Response:
        """Ends the sign-in and the streams that it has open, and sends the browser back to the page."""
        if cookie := self._cookie(request):
            async with self._one_writer:
                await asyncio.to_thread(self._sign_ins.end, cookie)
            for connection, used in list(self._cookies.items()):
                if used == cookie and connection is not request.protocol:
                    connection.hang_up()
        answer = web.Response(status=303, headers={"Location": "../"})
        answer.del_cookie(self._cookie_name)
        return answer

    def _needs_no_token(self, request: web.Request) -> bool:
        route = request.match_info
        is_mistyped_call = route.http_exception is not None and request.path.startswith("/v1/")
        return (
            self.http.token is None
            and is_loopback(self.http.host)
            and (route.handler in self._open or is_mistyped_call)
            # Any site can point its own name at 127.0.0.1, and the browser then takes us for that site.
            and _names_this_machine(request.headers.get("Host", "localhost"))
        )

    @property
    def _cookie_name(self) -> str:
        return f"edged-{self.http.port}"  # A browser shares cookies between the ports of a host.

    def _cookie(self, request: web.Request) -> str:
        return request.cookies.get(self._cookie_name, "")


async def add_headers(_request: web.Request, answer: web.StreamResponse) -> None:
    """Adds the security headers that every answer carries."""
    for name, value in _HEADERS.items():
        answer.headers.setdefault(name, value)
    answer.headers["Server"] = "edged"


def _same(given: str, secret: str) -> bool:
    """Compares in constant time. Hashing first hides the secret's length too."""
    return hmac.compare_digest(*(hashlib.sha256(ascii(text).encode()).digest() for text in (given, secret)))


def _names_this_machine(host: str) -> bool:
    name = re.sub(r":\d*$", "", host).strip("[]").lower()
    return is_loopback(name) or name.endswith(".localhost")


def _from_another_site(request: web.Request) -> bool:
    """Whether a browser asks on behalf of another site's page, other than by a link to our own.

    Programs send neither header. Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses.
    """
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        by_a_link = (request.method, request.path, headers.get("Sec-Fetch-Dest")) == ("GET", "/", "document")
        return site not in ("same-origin", "none") and not by_a_link
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


def _sign_in_page(failed: bool) -> web.Response:
    """The sign-in form. Its style and script are inside it, since the page's own files need the token."""
    page = (STATIC / "sign-in.html").read_text("utf-8")
    inline = "".join(
        f"; {tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        for tag, text in re.findall(r"(?s)<(style|script)>(.*?)</\1>", page)
    )
    return web.Response(
        status=401,
        text=page.replace('role="alert" hidden', 'role="alert"') if failed else page,
        content_type="text/html",
        headers={"Content-Security-Policy": _POLICY + inline, "WWW-Authenticate": "Bearer"},
    )

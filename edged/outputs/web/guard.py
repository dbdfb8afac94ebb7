"""Who may ask: holders of the token, and never a page of another site."""

import base64
import hashlib
import hmac
import re
import time
from pathlib import Path
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.config.network import HttpConfig, is_loopback
from edged.outputs.web.answers import Refusal

STATIC = Path(__file__).with_name("static")
SIGNED_IN_S = 30 * 86400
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

    def __init__(self, http: HttpConfig) -> None:
        self.http = http

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuses a request that may not be made, and passes on any other."""
        if self.http.token is None and not _names_this_machine(request.headers.get("Host", "localhost")):
            # Any site can point its own name at 127.0.0.1, and the browser then takes us for that site.
            raise Refusal(403, "without http.token, ask for localhost or 127.0.0.1 and no other name")
        if _from_another_site(request):
            raise Refusal(403, "requests from other sites are refused")
        if (
            self.admits(request)
            or request.path == "/healthz"
            or (request.method, request.path) == ("POST", "/")
        ):
            return await handler(request)
        if request.path == "/":
            return _sign_in_page(failed=False)
        raise Refusal(401, "send the value of http.token in the header Authorization: Bearer TOKEN")

    def admits(self, request: web.Request) -> bool:
        """Whether the request has the token or a valid cookie, or needs neither."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return (
            self.http.token is None
            or (scheme.lower() == "bearer" and self._is_token(given.strip()))
            or self._is_session(request.cookies.get(self._cookie_name, ""))
        )

    async def sign_in(self, request: web.Request) -> web.Response:
        """Gives a cookie for the right token, and the form again for a wrong one."""
        form = parse_qs((await request.read()).decode(errors="replace"))
        answer = web.Response(status=303, headers={"Location": "./"})
        if self.http.token is None:
            return answer
        if not self._is_token(form.get("token", [""])[0].strip()):
            return _sign_in_page(failed=True)
        cookie = self._session(str(int(time.time()) + SIGNED_IN_S))
        # Lax sends it when the user follows a link from another site, and with nothing else of that site's.
        answer.set_cookie(self._cookie_name, cookie, max_age=SIGNED_IN_S, httponly=True, samesite="Lax")
        return answer

    async def sign_out(self, _request: web.Request) -> web.Response:
        """Removes the browser's cookie, and sends it back to the page."""
        answer = web.Response(status=303, headers={"Location": "../"})
        answer.del_cookie(self._cookie_name)
        return answer

    @property
    def _cookie_name(self) -> str:
        return f"edged-{self.http.port}"  # A browser shares cookies between the ports of a host.

    @property
    def _token(self) -> str:
        return self.http.token.get_secret_value() if self.http.token else ""

    def _is_token(self, given: str) -> bool:
        return _same(given, self._token)

    def _session(self, expiry: str) -> str:
        """The cookie's value. It is signed with the token, so a new token signs everyone out."""
        return f"{expiry}.{hmac.new(self._token.encode(), expiry.encode(), 'sha256').hexdigest()}"

    def _is_session(self, given: str) -> bool:
        expiry = re.match(r"[0-9]{1,12}", given)
        return expiry is not None and _same(given, self._session(expiry[0])) and int(expiry[0]) > time.time()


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
    """The sign-in form. Its style is inside it, since the page's own files need the token."""
    page = (STATIC / "sign-in.html").read_text("utf-8")
    style = page.partition("<style>")[2].partition("</style>")[0]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return web.Response(
        status=401,
        text=page.replace('role="alert" hidden', 'role="alert"') if failed else page,
        content_type="text/html",
        headers={
            "Content-Security-Policy": f"{_POLICY}; style-src 'sha256-{digest}'",
            "WWW-Authenticate": "Bearer",
        },
    )

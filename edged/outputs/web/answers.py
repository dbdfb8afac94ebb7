"""JSON answers, and every failure as {"error": ...} with its status."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.core.errors import EdgedError, InputError, ModelUnavailable, Overloaded, TooLarge
from edged.core.payloads import dumps
from edged.events.reader import LogUnavailable
from edged.outputs.web import connections

JSON = "application/json"
JPEG = "image/jpeg"

log = logging.getLogger(__name__)


class Refusal(Exception):
    """A request that is answered with this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(payload: object, status: int = 200) -> web.Response:
    """Returns an answer with a JSON body."""
    return web.Response(body=dumps(payload).encode(errors="replace"), status=status, content_type=JSON)


def switch(request: web.Request, name: str, default: bool = False) -> bool:
    """Returns a query parameter that is true or false. Its name alone means true."""
    match request.query.get(name, str(default)).lower():
        case "" | "true" | "1" | "yes" | "on":
            return True
        case "false" | "0" | "no" | "off":
            return False
    raise InputError(f"{name} must be true or false, as in ?{name}={str(not default).lower()}")


@web.middleware
async def answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turns whatever a handler raises into a JSON error with the fitting status."""
    try:
        return await handler(request)
    except Refusal as error:
        return _failure(error.status, str(error))
    except EdgedError as error:
        statuses = {TooLarge: 413, Overloaded: 429, ModelUnavailable: 503, LogUnavailable: 503}
        return _failure(statuses.get(type(error), 400), str(error))
    except web.HTTPException as error:
        answer = _failure(error.status, f"{error.reason.lower()}; the routes are in docs/http.md")
        if allowed := error.headers.get("Allow"):
            answer.headers["Allow"] = allowed
        return answer
    except (ConnectionError, web.RequestPayloadError):
        return _failure(400, "the request was cut short or badly framed")
    except Exception:
        log.exception("http: a request failed")
        return _failure(500, "the request met a fault in edged; see the device's log")
    finally:
        connections.allow(request, connections.IDLE_S)


def _failure(status: int, message: str) -> web.Response:
    answer = json_response({"error": message}, status)
    if status in (429, 503):
        answer.headers["Retry-After"] = "1"
    if status == 401:
        answer.headers["WWW-Authenticate"] = "Bearer"
    return answer

"""JSON answers, and every failure as {"error": ...} with its status."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.core.errors import EdgedError, ModelUnavailable, Overloaded, TooLarge
from edged.core.payloads import dumps
from edged.web import connections

JSON = "application/json"
JPEG = "image/jpeg"

log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: int, words: str) -> None:
        super().__init__(words)
        self.status = status


def json_answer(payload: object, status: int = 200) -> web.Response:
    return web.Response(body=dumps(payload).encode(errors="replace"), status=status, content_type=JSON)


@web.middleware
async def answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as error:
        return _failure(error.status, str(error))
    except EdgedError as error:
        statuses = {TooLarge: 413, Overloaded: 429, ModelUnavailable: 503}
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


def _failure(status: int, words: str) -> web.Response:
    answer = json_answer({"error": words}, status)
    if status in (429, 503):
        answer.headers["Retry-After"] = "1"
    if status == 401:
        answer.headers["WWW-Authenticate"] = "Bearer"
    return answer

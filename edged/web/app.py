"""All the routes, and those of the page and of health."""

from aiohttp import web

from edged.web.answers import answer_failures, json_answer
from edged.web.camera_routes import CameraRoutes
from edged.web.guard import MAX_FORM_BYTES, STATIC, Guard, add_headers
from edged.web.metrics import Metrics
from edged.web.model_routes import ModelRoutes
from edged.web.painter import Painter
from edged.web.ports import Device, Predictor

_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def make_app(device: Device, predictor: Predictor, guard: Guard, painter: Painter) -> web.Application:
    cameras = CameraRoutes(device, painter)
    metrics = Metrics(device, lambda: cameras.viewers, lambda: painter.painted)

    async def health(request: web.Request) -> web.Response:
        whole = device.health()
        shown = whole if guard.admits(request) else {"state": whole["state"]}
        return json_answer(shown, 200 if whole["state"] == "ok" else 503)

    async def page_status(_request: web.Request) -> web.Response:
        config = device.config
        views = {
            name: {
                "state": device.state(name),
                **camera.model_dump(include={"model", "zones", "lines", "ignore"}, exclude_none=True),
            }
            for name, camera in config.cameras.items()
        }
        events = device.recent_events()
        return json_answer(
            {"device": config.device, "health": device.health(), "cameras": views, "events": events}
        )

    app = web.Application(
        middlewares=[metrics.count, answer_failures, guard.check],
        client_max_size=MAX_FORM_BYTES,  # Predict bodies are read apart, as streams.
    )
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            _file("/", "index.html"),
            *(
                _file(f"/page/{path.name}", path.name)
                for path in STATIC.iterdir()
                if path.suffix in _FILE_TYPES
            ),
            web.post("/", guard.sign_in),
            web.get("/page/status", page_status),
            web.get("/healthz", health),
            web.get("/metrics", metrics.answer),
            *cameras.routes(),
            *ModelRoutes(device, predictor).routes(),
        ]
    )
    return app


def _file(route: str, name: str) -> web.RouteDef:
    """Read now, so that an upgrade on disk cannot pair a new page with the running server."""
    path = STATIC / name
    content = path.read_bytes()

    async def answer(_request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_FILE_TYPES[path.suffix], charset="utf-8")

    return web.get(route, answer)

"""Puts all the routes together, and answers /healthz."""

from aiohttp import web

from edged.outputs.output import Device
from edged.outputs.web.answers import answer_failures, json_response
from edged.outputs.web.camera_routes import CameraRoutes
from edged.outputs.web.guard import MAX_FORM_BYTES, Guard, add_headers
from edged.outputs.web.history_routes import HistoryRoutes
from edged.outputs.web.media_routes import MediaRoutes
from edged.outputs.web.metrics import Metrics
from edged.outputs.web.model_routes import ModelRoutes
from edged.outputs.web.page_routes import PageRoutes
from edged.outputs.web.painter import Painter
from edged.serving.service import Serving


def make_app(device: Device, serving: Serving, guard: Guard, painter: Painter) -> web.Application:
    """Returns the application, with every route behind the guard."""
    cameras = CameraRoutes(device, painter)
    metrics = Metrics(device, lambda: cameras.viewers, lambda: painter.painted)

    async def health(request: web.Request) -> web.Response:
        whole = device.health()
        shown = whole if guard.admits(request) else {"state": whole["state"]}
        return json_response(shown, 200 if whole["state"] == "ok" else 503)

    app = web.Application(
        middlewares=[metrics.count, answer_failures, guard.check],
        client_max_size=MAX_FORM_BYTES,  # Predict bodies are read apart, as streams.
    )
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.post("/", guard.sign_in),
            web.post("/page/sign-out", guard.sign_out),
            web.get("/healthz", health),
            web.get("/metrics", metrics.answer),
            *cameras.routes(),
            *PageRoutes(device).routes(),
            *HistoryRoutes(device).routes(),
            *MediaRoutes(device).routes(),
            *ModelRoutes(device, serving).routes(),
        ]
    )
    return app

"""/v1/models: TensorFlow Serving's REST API, and :infer."""

import asyncio
import copy
import io
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

from aiohttp import web

from edged.config.camera import DEFAULT_THRESHOLD
from edged.core.errors import EdgedError, InputError, TooLarge, suggestion
from edged.core.model import TensorInfo
from edged.core.payloads import Json
from edged.core.quantization import is_quantized
from edged.model.model import Model
from edged.outputs.output import Device
from edged.outputs.web.answers import JPEG, JSON, Refusal, json_response
from edged.outputs.web.connections import allow
from edged.serving.budget import Ticket
from edged.serving.calls import Call, infer, predict
from edged.serving.service import Serving

MAX_BODY_BYTES = 16 * 2**20
MAX_TRANSFER_S = 60.0  # For a body to arrive, and again for the answer to be taken.
MAX_ANSWER_S = 300.0
VERSION = "1"  # A model has one version at a time, and every label names it.

_PIECE_BYTES = 64 * 1024
_MODEL = "/v1/models/{model:[^/:]+}"
_PATHS = (_MODEL, _MODEL + "/versions/{version:[0-9]+}", _MODEL + "/labels/{label:[^/:]+}")
_TYPE_NAMES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE", "bytes": "STRING"}


class ModelRoutes:
    """Serves each model's status, metadata and predictions."""

    def __init__(self, device: Device, serving: Serving) -> None:
        self._device, self._serving = device, serving

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        return [
            route
            for path in _PATHS
            for route in (
                web.get(path, self._status),
                web.get(f"{path}/metadata", self._metadata),
                web.post(f"{path}:predict", self._predict),
                web.post(f"{path}:infer", self._infer),
                web.post(path + ":{verb:classify|regress}", _no_examples),
            )
        ]

    async def _status(self, request: web.Request) -> web.Response:
        _, model = self._model(request)
        problem = "" if model.ready else model.problem or ""
        status = {"error_code": "UNAVAILABLE" if problem else "OK", "error_message": problem}
        state = "AVAILABLE" if model.ready else "LOADING"
        return json_response(
            {"model_version_status": [{"version": VERSION, "state": state, "status": status}]}
        )

    async def _metadata(self, request: web.Request) -> web.Response:
        name, model = self._model(request)
        signature = {
            "inputs": {tensor.name: _described(tensor) for tensor in model.info.inputs},
            "outputs": {tensor.name: _described(tensor) for tensor in model.info.outputs},
            "method_name": "tensorflow/serving/predict",
        }
        signatures = dict.fromkeys(("serving_default", model.info.signature or "serving_default"), signature)
        return json_response(
            {
                "model_spec": {"name": name, "signature_name": "", "version": VERSION},
                "metadata": {"signature_def": {"signature_def": signatures}},
            }
        )

    async def _predict(self, request: web.Request) -> web.StreamResponse:
        return await self._serve(request, predict, JSON)

    async def _infer(self, request: web.Request) -> web.StreamResponse:
        if request.content_type == "multipart/form-data":
            raise InputError(
                "send the picture itself as the body, as with curl --data-binary @FILE, not a form"
            )
        drawn = JPEG in request.headers.get("Accept", "").lower()
        call = partial(infer, threshold=_threshold(request), drawn=drawn)
        return await self._serve(request, call, JPEG if drawn else JSON)

    async def _serve(self, request: web.Request, call: Call, content_type: str) -> web.StreamResponse:
        name, _ = self._model(request)
        with closing(Ticket(self._serving.budget, is_json=call is predict)) as ticket:
            future = self._serving.submit(call, name, await _body(request, ticket), ticket)
            allow(request, MAX_ANSWER_S)
            return await _send(request, await _outcome(future), content_type)

    def _model(self, request: web.Request) -> tuple[str, Model]:
        name, models = request.match_info["model"][:100], self._device.models
        version = request.match_info.get("version")
        if name in models and (version or VERSION).lstrip("0") == VERSION:
            return name, models[name]
        asked = f"Specific({name}, {version[:20]})" if version else f"Latest({name})"
        hint = f"; its only version is {VERSION}" if name in models else suggestion(name, models)
        raise Refusal(404, f"Servable not found for request: {asked}{hint}")


async def _no_examples(_request: web.Request) -> web.Response:
    raise InputError("a TFLite model has no classify or regress signature; call :predict or :infer")


def _described(tensor: TensorInfo) -> Json:
    """A tensor's metadata as callers see it: a quantized one comes and goes as real numbers."""
    dtype = "float32" if is_quantized(tensor) else tensor.dtype
    sizes = [-1 if axis in tensor.dynamic_axes else size for axis, size in enumerate(tensor.shape)]
    return {
        "dtype": f"DT_{_TYPE_NAMES.get(dtype, dtype.upper())}",
        "tensor_shape": {"dim": [{"size": str(size), "name": ""} for size in sizes], "unknown_rank": False},
        "name": tensor.name,
    }


def _threshold(request: web.Request) -> float:
    with suppress(ValueError):
        if 0 <= (threshold := float(request.query.get("threshold", DEFAULT_THRESHOLD))) <= 1:
            return threshold
    raise InputError("threshold must be a number from 0 to 1, as in ?threshold=0.3")


async def _body(request: web.Request, ticket: Ticket) -> bytes:
    """Reads the body. Only what has arrived counts against the budget, not what is promised."""
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Refusal(415, "send the body uncompressed, without Content-Encoding")
    _check_size(request.content_length or 0)
    allow(request, MAX_TRANSFER_S)
    body = io.BytesIO()
    async for piece in request.content.iter_any():
        _check_size(body.tell() + len(piece))
        ticket.hold(len(piece))
        body.write(piece)
    return body.getvalue()


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"the body is past the limit of {MAX_BODY_BYTES // 2**20} MiB; send less at a time")


async def _outcome(future: Future[bytes]) -> bytes:
    """Waits for a job. It never cancels one, which would keep its body in the queue, uncounted."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The server has stopped.
            loop.call_soon_threadsafe(ended.set)

    future.add_done_callback(wake)
    await ended.wait()
    if isinstance(error := future.exception(), EdgedError):
        raise copy.copy(error)  # Raising the future's own would tie it and the body into a cycle.
    return future.result()


async def _send(request: web.Request, body: bytes, content_type: str) -> web.StreamResponse:
    if len(body) <= _PIECE_BYTES:
        return web.Response(body=body, content_type=content_type)
    allow(request, MAX_TRANSFER_S)
    answer = web.StreamResponse(headers={"Content-Type": content_type, "Content-Length": str(len(body))})
    await answer.prepare(request)
    for start in range(0, len(body), _PIECE_BYTES):  # All at once, it would be copied to the socket's buffer.
        await answer.write(body[start : start + _PIECE_BYTES])
    return answer

"""The work of one request: from its body to its answer, within its share of the memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from edged.config.camera import DEFAULT_THRESHOLD
from edged.core.errors import InputError
from edged.core.frame import Pixels
from edged.core.geometry import Size
from edged.core.model import ModelInfo, Tensor, Tensors
from edged.core.payloads import dumps, result_json
from edged.core.prediction import Prediction
from edged.core.watchdog import heartbeat
from edged.imaging.draw import draw, encode_jpeg
from edged.imaging.pictures import decode_picture, decoding_cost, size_for_model
from edged.model.batching import joined
from edged.model.model import Model, Prepared
from edged.serving.budget import Ticket
from edged.serving.predict_json import PredictRequest, check_count, parse_request, parsing_cost, write_answer

# A camera gets its turn between invokes, so a caller's batch is cut into short ones.
MAX_INVOKE_BYTES = 256 * 1024
MAX_INVOKE_SAMPLES = 64
MAX_STEP_S = 600.0  # For the watchdog. One invoke may wait for a worker to be replaced, and then run.
JPEG_QUALITY = 90
_BYTES_PER_RAW_VALUE = 80  # As a Python float in a list, and as text.
_SMALLER_PICTURE = "send a smaller picture, or a baseline JPEG, which is decoded at a reduced size"

Call = Callable[[Model, bytes, Ticket], bytes]


def infer(
    model: Model, body: bytes, ticket: Ticket, threshold: float = DEFAULT_THRESHOLD, drawn: bool = False
) -> bytes:
    """Runs the model on a picture file, and answers with a `result` as JSON or, if `drawn`, on a JPEG."""
    prepared, size = _prepare_picture(model, body, ticket, "the request's body")
    prediction = model.finish(prepared, model.submit(prepared, caller=True).result(), threshold)
    if drawn:
        answer = encode_jpeg(_drawn(body, prediction, ticket), JPEG_QUALITY)
    else:
        cost = _BYTES_PER_RAW_VALUE * sum(values.size for values in prediction.tensors.values())
        with ticket.budget.work(cost, "writing the result", "ask :predict for so many numbers"):
            answer = dumps(result_json(prediction, model.name, size)).encode()
    ticket.hold(len(answer))
    return answer


def predict(model: Model, body: bytes, ticket: Ticket) -> bytes:
    """Runs the model on the body of a predict call, and answers as TensorFlow Serving does."""
    with ticket.budget.work(parsing_cost(body), "reading this JSON", "send fewer values, or pictures as b64"):
        request = parse_request(body, model.info)
        ticket.hold(request.size)
    parts = []
    for prepared, is_instance in _invokes(model, request, ticket):
        heartbeat(MAX_STEP_S)
        outputs = model.invoke(prepared, caller=True)
        if is_instance and not prepared.engine.batcher.has_batch_axis:
            outputs = {name: _as_one_row(values) for name, values in outputs.items()}
        ticket.hold(2 * sum(values.nbytes for values in outputs.values()))  # Joining copies them.
        parts.append(outputs)
    return write_answer(joined(parts), request.by_rows, ticket.hold)


def _prepare_picture(model: Model, data: bytes, ticket: Ticket, origin: str) -> tuple[Prepared, Size]:
    if (input_size := model.input_size) is None:
        raise InputError(f"the model {model.name} takes arrays of numbers, not a picture; send them as JSON")
    at_least = size_for_model(input_size)
    with ticket.budget.work(decoding_cost(data, at_least, origin), f"decoding {origin}", _SMALLER_PICTURE):
        decoded = decode_picture(data, origin, at_least)
        prepared, size = model.prepare(decoded.picture), decoded.size
        del decoded  # Before its memory is promised to the next request.
    return prepared, size


def _drawn(data: bytes, prediction: Prediction, ticket: Ticket) -> Pixels:
    """The picture with its result drawn on it, or an image model's output."""
    if prediction.image is not None:
        return prediction.image
    at_least = size_for_model()
    with ticket.budget.work(decoding_cost(data, at_least), "drawing the picture", _SMALLER_PICTURE):
        return draw(decode_picture(data, "the picture", at_least).picture, prediction)


def _invokes(model: Model, request: PredictRequest, ticket: Ticket) -> Iterator[tuple[Prepared, bool]]:
    """The inputs of each invoke, and whether they are one instance, which gets one row of the answer."""
    if request.pictures:
        for number, picture in enumerate(request.pictures, 1):
            yield _prepare_picture(model, picture, ticket, f"b64 picture {number}")[0], True
    elif request.by_rows and (instances := _whole_instances(model.info, request.tensors)):
        for tensors in instances:
            yield model.prepare_tensors(tensors), True
    else:
        with ticket.budget.work(3 * request.size, "converting the inputs", "send fewer values"):
            prepared = model.prepare_tensors(request.tensors)
        ticket.hold(sum(values.nbytes for values in prepared.inputs.values()))
        yield from ((batch, False) for batch in _short_batches(prepared))


def _whole_instances(info: ModelInfo, stacked: Tensors) -> list[Tensors]:
    """For a model with no batch axis, the instances if each is a whole input. Otherwise none."""
    columns = {}
    for tensor in info.inputs:
        values = stacked[tensor.name]
        if tensor.dynamic_axes or (tensor.shape[:1] == (1,) and len(tensor.shape) > 1):
            return []
        if values.shape[1:] != tensor.shape and (values.ndim, tensor.shape) != (1, (1,)):
            return []
        columns[tensor.name] = values.reshape(-1, *tensor.shape)
    count = len(next(iter(columns.values())))
    return [{name: values[row, ...] for name, values in columns.items()} for row in range(count)]


def _as_one_row(values: Tensor) -> Tensor:
    return values if values.shape[:1] == (1,) else np.expand_dims(values, 0)


def _short_batches(prepared: Prepared) -> Iterator[Prepared]:
    if not prepared.engine.batcher.has_batch_axis:
        yield prepared
        return
    inputs = prepared.inputs
    count = len(next(iter(inputs.values())))
    check_count(count)
    sample_bytes = sum(values.nbytes for values in inputs.values()) // count
    step = min(max(1, MAX_INVOKE_BYTES // sample_bytes), MAX_INVOKE_SAMPLES)
    for start in range(0, count, step):
        yield replace(
            prepared, inputs={name: values[start : start + step] for name, values in inputs.items()}
        )

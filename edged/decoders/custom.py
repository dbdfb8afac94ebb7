"""A user's own decoder, `file.py:Class`. Nothing that it raises or returns gets past unchecked."""

import ctypes
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from edged.core.errors import ModelError, blaming, suggestion
from edged.core.model import Tensor, Tensors
from edged.core.picture_input import Fit
from edged.core.prediction import Detection, Prediction, Task
from edged.core.text import decode_in_child, read_bytes
from edged.decoders.classify import top_classes
from edged.decoders.decoder import Context, Decoder, Evidence
from edged.decoders.image import picture
from edged.decoders.labels.files import MAX_LABEL_LENGTH
from edged.decoders.pose import placed
from edged.decoders.raw import check_size, real_outputs
from edged.decoders.segment import segments

Result = TypeVar("Result")

MAX_DECODER_BYTES = 1024 * 1024
MAX_YIELDED = 100_000  # From a generator, which might never end.
MAX_IMPORT_S = 30.0
MAX_DECODE_S = 10.0  # Less than a loop may stall before the watchdog restarts edged.

_RETURNS = {
    "detect": 'a list of {"class": 0, "score": 0.9, "box": [x0, y0, x1, y1]}',
    "pose": 'a list of {"score": 0.9, "box": [x0, y0, x1, y1], "keypoints": {"nose": [x, y, score]}}',
    "classify": "a list with a score for each class",
    "segment": "class numbers, as an array of height × width",
    "image": "RGB levels of 0..255, as an array of height × width × 3",
    "raw": "a dict of numbers or arrays by name",
}


class DecoderHung(ModelError):
    """A user's decoder has not returned within its time."""


class TimeLimit:
    """Makes calls one at a time, each on a thread that can be abandoned.

    A call that overruns is interrupted, and for as long again further calls are refused at once, so that
    callers get on with other work. One that waits in a system call cannot be interrupted, and calls are
    refused until it ends, so that threads do not pile up.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._abandoned: threading.Thread | None = None
        self._refuse_until = 0.0

    def call(self, function: Callable[[], Result], limit_s: float) -> Result:
        """Returns or raises what the function does, or raises DecoderHung."""
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        with self._lock:
            if self._abandoned and (self._abandoned.is_alive() or time.monotonic() < self._refuse_until):
                raise DecoderHung
            thread = threading.Thread(target=run, name="decoder", daemon=True)
            thread.start()
            thread.join(limit_s)
            if not outcome.done():
                self._abandoned, self._refuse_until = thread, time.monotonic() + limit_s
                # Python has no other way to end an endless loop, which would hold a core for good.
                ident = ctypes.c_ulong(thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
                raise DecoderHung
        return outcome.result()


class Custom(Decoder):
    """Loads a user's class, calls it within a time limit, and checks its answers."""

    def __init__(self, evidence: Evidence, reference: str) -> None:
        file, _, class_name = reference.rpartition(":")
        self.name, self.reason = reference, "it is your own"
        self._info, self._path = evidence.info, Path(file)
        # One call at a time, so that users need not think of threads.
        self._time_limit = TimeLimit()
        with blaming("decoder", file=self._path):
            self._load(class_name)

    def _load(self, class_name: str) -> None:
        source = decode_in_child(read_bytes(self._path, MAX_DECODER_BYTES), str(self._path))
        reference = self.name

        def create() -> tuple[dict[str, Any], Any, Any, Any, bool]:
            names = _run(source, self._path)
            made = names[class_name]() if class_name in names else None
            decodes = callable(getattr(made, "decode", None))
            return names, made, getattr(made, "task", None), getattr(made, "fit", "stretch"), decodes

        names, self._decoder, task, fit, decodes = self._call(create, "loading it", MAX_IMPORT_S)
        if self._decoder is None:
            raise ModelError(f"{self._path} has no class {class_name}{suggestion(class_name, names)}")
        if not decodes:
            raise ModelError(f"{reference} needs a method decode(self, outputs)", fix="see docs/models.md")
        for key, value, choices in (("task", task, get_args(Task)), ("fit", fit, get_args(Fit))):
            if not isinstance(value, str) or value not in choices:
                raise ModelError(f"{reference} must set `{key}` to one of {', '.join(choices)}")
        self.task, self.fit = task, fit

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the dequantized outputs to the user's `decode`, and turns its answer into a prediction."""

        def decode() -> Any:
            with np.errstate(all="ignore"):
                answer = self._decoder.decode(real_outputs(self._info, outputs))
                return list(islice(answer, MAX_YIELDED)) if isinstance(answer, Iterator) else answer

        answer = self._call(decode, "decode", MAX_DECODE_S)
        try:
            return self._prediction(answer, context)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            raise ModelError(
                f"{self.name}: for the task {self.task}, decode must return {_RETURNS[self.task]}"
            ) from None

    def _prediction(self, answer: Any, context: Context) -> Prediction:
        match self.task:
            case "detect" | "pose":
                if not isinstance(answer, list | tuple):
                    raise TypeError
                found = [_detection(item, context, self.task) for item in answer]
                return Prediction(self.task, detections=placed(found, context))
            case "classify":
                return top_classes(_numbers(answer, -1), context)
            case "segment":
                mask = _numbers(answer, -1, -1)
                return segments(mask[context.placement.content_slices(*mask.shape[::-1])], context)
            case "image":
                levels = _numbers(answer, -1, -1, 3)
                return picture(levels[context.placement.content_slices(*levels.shape[1::-1])])
            case "raw":
                tensors = {str(name): np.asarray(values) for name, values in answer.items()}
                if any(values.dtype.kind not in "biufU" for values in tensors.values()):
                    raise TypeError
                check_size(tensors, self.name)
                return Prediction("raw", tensors=tensors)

    def _call(self, users_code: Callable[[], Result], what: str, limit_s: float) -> Result:
        try:
            return self._time_limit.call(users_code, limit_s)
        except DecoderHung:
            kind: type[ModelError] = DecoderHung
            problem = f"{self.name}: {what} took longer than the limit of {limit_s:g} s"
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            line = lines[-1] if lines else getattr(error, "lineno", None)
            where = f"{self._path}:{line}" if line else self.name
            kind, problem = ModelError, f"{where}: {type(error).__name__}: {str(error)[:200]}"
        raise kind(problem, fix="mend your decoder", key=("decoder",), file=self._path)


def _run(source: str, path: Path) -> dict[str, Any]:
    """Runs a file and gives its names. An import's caches would hide an edit from a reload."""
    module = types.ModuleType(f"edged_decoder_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(source, path, "exec"), vars(module))
    return vars(module)


def _detection(item: Any, context: Context, task: Task) -> Detection:
    class_id = int(item.get("class", 0))
    label = str(item.get("label") or context.label(class_id))[:MAX_LABEL_LENGTH]
    x0, y0, x1, y1 = _numbers(item["box"], 4).tolist()
    box = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    points = item["keypoints"] if task == "pose" else {}
    keypoints = {str(name): tuple(_numbers(point, 3).tolist()) for name, point in points.items()}
    outline = None
    if len(corners := item.get("outline", ())):
        outline = tuple((x, y) for x, y in _numbers(corners, -1, 2)[:MAX_YIELDED].tolist())
    return Detection(label, class_id, float(_numbers(item["score"])), box, keypoints or None, outline=outline)


def _numbers(value: Any, *shape: int) -> Tensor:
    """Finite numbers of this shape, in which -1 is any length."""
    array = np.asarray(value, np.float64)
    fits = all(wanted in (-1, length) for wanted, length in zip(shape, array.shape, strict=True))
    if not (fits and array.size and np.isfinite(array).all()):
        raise ValueError
    return array

"""`edged.Model`: a model that is called like a function."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from edged.config.camera import DEFAULT_THRESHOLD
from edged.config.loader import section_from
from edged.config.model import ModelConfig
from edged.core.errors import InputError, ModelError, TooLarge, blaming
from edged.core.frame import Picture
from edged.core.geometry import Size
from edged.core.payloads import result_json
from edged.core.prediction import Prediction, Task
from edged.imaging import pictures
from edged.model import model as core
from edged.model.catalog import find_model
from edged.runtime.workers import Workers

FileName = str | os.PathLike[str]

WORKERS = Workers()  # One for the whole program, since an Edge TPU serves one process at a time.

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Result(Prediction):
    """What a model found in one input. Only the fields of its `task` are filled, best first."""

    model: str = ""
    size: tuple[int, int] | None = None  # The upright picture's width and height.
    input: Path | None = None  # If the picture came from a file.

    def to_dict(self) -> dict[str, Any]:
        """The result as `edged infer --json` prints it."""
        return ({"input": str(self.input)} if self.input else {}) | result_json(self, self.model, self.size)


class Model:
    """A model, loaded into a worker process. It may be called from many threads.

    `path` is a .tflite file or a catalog name, and the keywords are a model's keys in the config.
    """

    def __init__(self, path: FileName, **keys: object) -> None:
        if isinstance(fallback := keys.get("fallback"), str):
            keys["fallback"] = _resolve_name("fallback", fallback)
        config = section_from(ModelConfig, {"path": _resolve_name("path", path), **keys})
        with blaming("path", file=config.path):
            self._model = core.Model(config.path.stem, config, WORKERS)
            try:
                self._model.wait_ready()
            except BaseException:
                self._model.close()
                raise
        if self._model.problem:  # Its fallback runs in its place.
            log.warning("%s", self._model.problem)
        self._process = os.getpid()
        self._closer = weakref.finalize(self, _close_in_background, self._model)
        self._closer.atexit = False  # A worker ends with this process.

    @property
    def task(self) -> Task:
        """What the model does: detect, classify, segment, pose, image or raw."""
        return self._model.task

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of its classes, by number."""
        return self._model.labels

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The width and height that pictures are fitted to, or None if it takes no picture."""
        return self._model.input_size

    def __call__(
        self,
        picture: FileName | bytes | ArrayLike | Mapping[str, ArrayLike],
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Result:
        """Runs the model on an H×W×3 RGB uint8 array, a picture file, or the bytes of one.

        A model that takes no picture is given one sample as an array, or as arrays by input name.
        `threshold` is the least score of a detection or a pose.
        """
        if not self._closer.alive:
            raise ModelError(f"{self._model.name} is closed", fix="make a new Model")
        if os.getpid() != self._process:  # Its threads did not come along, so the call would never end.
            raise ModelError("this Model was made before a fork", fix="make one in each process")
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError("threshold is a number from 0 to 1", fix="write 50% as 0.5")
        model = self._model
        if model.input_size is None:
            return self._result(self._predict_sample(picture, threshold))
        file = Path(picture) if isinstance(picture, str | os.PathLike) else None
        with blaming(file=file):
            decoded = _decoded(file or picture, model.input_size)
        return self._result(model.predict(decoded.picture, threshold), decoded.size, file)

    def close(self) -> None:
        """Ends the worker. Calls that are still waiting fail."""
        if self._closer.detach() and os.getpid() == self._process:
            self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<edged.Model {self._model.name}: {self.task}, {len(self.labels)} labels>"

    def _result(self, prediction: Prediction, size: Size | None = None, file: Path | None = None) -> Result:
        fields: dict[str, Any] = vars(prediction) | {"labels": prediction.labels or self.labels}
        return Result(**fields, model=self._model.name, size=size, input=file)

    def _predict_sample(self, sample: object, threshold: float) -> Prediction:
        model, inputs = self._model, self._model.info.inputs
        if isinstance(sample, str | bytes | os.PathLike):
            raise InputError(f"{model.name} takes numbers, not pictures", fix="give it an array")
        named = sample if isinstance(sample, Mapping) else {inputs[0].name: sample}
        ranks = {tensor.name: len(tensor.shape) for tensor in inputs}
        arrays = {name: _array(values) for name, values in named.items()}
        batch = {
            name: each[None] if each.ndim + 1 == ranks.get(name) else each for name, each in arrays.items()
        }
        first, *more = model.predict_batch([model.prepare_tensors(batch)], threshold)
        if more:
            raise InputError(f"these are {1 + len(more)} samples", fix="call the model once for each")
        return first


def _resolve_name(key: str, path: FileName) -> FileName:
    """The file of a catalog name. Anything else is left for the config's own checks."""
    with blaming(key):
        return find_model(path) if isinstance(path, str) and "://" not in path else path


def _close_in_background(model: core.Model) -> None:
    # The garbage collector may run on a thread that holds one of the locks which closing takes.
    threading.Thread(target=model.close, name="close", daemon=True).start()


def _decoded(picture: object, input_size: tuple[int, int]) -> pictures.Decoded:
    at_least = pictures.size_for_model(input_size)
    if isinstance(picture, Path):
        return pictures.read_picture(picture, at_least)
    if isinstance(picture, bytes | bytearray | memoryview):
        return pictures.decode_picture(bytes(picture), "the picture", at_least)
    pixels = _array(picture)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        given = f"{pixels.dtype} of {list(pixels.shape)}" if pixels.ndim else type(picture).__name__
        fix = "give RGB as uint8 of [height, width, 3], a file name, or a file's bytes"
        raise InputError(f"the picture is {given}", fix=fix)
    if pixels.size > 3 * pictures.MAX_PIXELS:
        raise TooLarge(f"the picture is past the limit of {pictures.MAX_PIXELS // 10**6} megapixels")
    whole = Picture((np.ascontiguousarray(pixels),))
    return pictures.Decoded(whole, whole.size)


def _array(values: object) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("the rows of the input differ in length") from None

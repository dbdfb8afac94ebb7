"""A configured model with its fallback: the one way from a picture or arrays to a prediction."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import groupby
from math import prod
from pathlib import Path

from edged.config.model import ModelConfig
from edged.core.errors import InputError, ModelError, ModelUnavailable, blaming
from edged.core.frame import Picture
from edged.core.geometry import WHOLE, Box, Polygon
from edged.core.model import Tensors
from edged.core.payloads import Json
from edged.core.picture_input import Placement
from edged.core.prediction import Prediction
from edged.decoders.decoder import Context
from edged.decoders.labels.sources import places_beside
from edged.decoders.raw import real_outputs
from edged.decoders.recognition import Recipe, recognise
from edged.imaging.fit import blank, fit
from edged.model.batching import joined
from edged.model.engine import Engine
from edged.runtime.inputs import stored_inputs
from edged.runtime.runner import Outputs
from edged.runtime.workers import Workers
from edged.tflite.model_file import read_model

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The inputs of one inference, and where they lie in the frame."""

    inputs: Tensors  # With the batch axis, quantized.
    placement: Placement
    engine: Engine  # The one that they were made for: a fallback may take another size or type.


class Model:
    """Runs a model, or its fallback while its accelerator is away. Thread-safe.

    Preparing and finishing are separate steps, so that a frame can be prepared while another runs.
    """

    def __init__(self, name: str, config: ModelConfig, workers: Workers) -> None:
        self.name, self.config = name, config
        self.info = read_model(config.path)
        self.recipe = recognise(self.info, config)
        self._fallback: Engine | None = None
        if config.fallback:
            on_cpu = config.model_copy(update={"path": config.fallback, "delegate": "cpu", "python": None})
            with blaming("fallback", file=config.fallback):
                info = read_model(config.fallback)
                self.recipe, recipe = _matched(config, self.recipe, recognise(info, on_cpu))
                self._fallback = Engine(info, recipe, on_cpu, workers)
        try:
            self._first = Engine(self.info, self.recipe, config, workers)
        except ModelError:
            if self._fallback:
                self._fallback.runner.close()
            raise
        self._engines = [self._first, *([self._fallback] if self._fallback else [])]

        self.task = self.recipe.task
        fallback_only = set(self._engines[-1].recipe.labels) - set(self.recipe.labels)
        self.labels = self.recipe.labels + tuple(sorted(fallback_only))
        guesses = dict.fromkeys(guess for engine in self._engines for guess in engine.recipe.guesses)
        self.guesses = ". Also, ".join(guesses) or None  # A wrong one gives wrong answers, and no error.
        if self.guesses:
            log.warning("models.%s: %s", name, self.guesses)

    def wait_ready(self) -> None:
        """Waits for loading and the self-check. An absent accelerator is no failure with a fallback."""
        try:
            self._first.runner.wait_ready()
        except ModelUnavailable:
            if self._fallback is None:
                raise
        if self._fallback:
            with blaming("fallback", file=self.config.fallback):
                self._fallback.runner.wait_ready()

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The width and height of its picture input, or None if it takes arrays."""
        picture = self._in_use().recipe.picture
        return picture.size if picture else None

    @property
    def ready(self) -> bool:
        """Whether it can run an inference now."""
        return self._in_use().runner.ready

    @property
    def problem(self) -> str | None:
        """What `health` should say is wrong with it, if anything."""
        problem = self._first.runner.problem
        if self._fallback is None:
            return problem
        if own := self._fallback.runner.problem:
            return f"{problem or 'The model runs'}; its fallback does not: {own}"
        if problem and self._in_use() is self._fallback:
            return f"{problem.rstrip('.')}. Meanwhile {self._fallback.info.path.name} runs on the CPU."
        return problem

    @property
    def output_values(self) -> int:
        """How many numbers one inference gives. Dynamic shapes count once the model has loaded."""
        stored = sum(prod(tensor.shape) for tensor in self.info.outputs)
        return max(stored, *(engine.runner.output_values for engine in self._engines))

    def health(self) -> Json:
        """Gives the model's entry in `health`."""
        engine = self._in_use()
        state = {"state": "fallback"} if engine is self._fallback else {}
        return engine.runner.health() | state | {"sha256": self.info.sha256, "task": self.task}

    def prepare(self, picture: Picture, region: Box = WHOLE, ignore: Sequence[Polygon] = ()) -> Prepared:
        """Makes the input for a region of a picture. A model that finds no objects sees `ignore` as gray."""
        engine = self._in_use()
        if (target := engine.recipe.picture) is None or engine.filler is None:
            takes = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in self.info.inputs)
            raise InputError(f"{self.info.path.name} takes {takes}, not a picture; give it arrays of numbers")
        rgb, placement = fit(picture, region, target.size, target.fit)
        if self.task not in ("detect", "pose"):  # Objects are ignored by where they stand.
            blank(rgb, ignore, placement)
        return Prepared({target.tensor.name: engine.filler.fill(rgb)}, placement, engine)

    def prepare_tensors(self, real: Tensors) -> Prepared:
        """Makes the input from real values by input name, with the batch axis."""
        engine = self._in_use()
        return Prepared(stored_inputs(engine.info, real, engine.batcher.has_batch_axis), Placement(), engine)

    def submit(self, prepared: Prepared, caller: bool = False) -> Future[Outputs]:
        """Queues an inference. `caller` marks a request that is not a camera's."""
        return prepared.engine.batcher.submit(prepared.inputs, caller)

    def finish(self, prepared: Prepared, outputs: Outputs, threshold: float) -> Prediction:
        """Decodes the outputs of an inference."""
        engine = prepared.engine
        context = Context(prepared.placement, engine.recipe.labels, threshold)
        prediction = engine.decode(engine.batcher.unpadded(outputs.tensors), context)
        return replace(prediction, inference_ms=outputs.inference_ms)

    def predict(self, picture: Picture, threshold: float) -> Prediction:
        """Runs the model on a whole picture, and waits for the prediction."""
        prepared = self.prepare(picture)
        return self.finish(prepared, self.submit(prepared).result(), threshold)

    def predict_batch(self, prepared: Sequence[Prepared], threshold: float) -> list[Prediction]:
        """Runs a batch, and gives one prediction for each sample."""
        predictions = []
        for engine, group in groupby(prepared, lambda each: each.engine):
            requests = list(group)
            results = engine.batcher.run([each.inputs for each in requests], caller=False)
            for request, samples in zip(requests, results, strict=True):
                predictions += [self.finish(request, outputs, threshold) for outputs in samples]
        return predictions

    def invoke(self, prepared: Prepared, caller: bool = False) -> Tensors:
        """Runs one request, and gives its dequantized outputs, with the batch axis."""
        (samples,) = prepared.engine.batcher.run([prepared.inputs], caller)
        return real_outputs(prepared.engine.info, joined([outputs.tensors for outputs in samples]))

    def close(self) -> None:
        """Unloads the model and its fallback."""
        for engine in self._engines:
            engine.runner.close()

    def _in_use(self) -> Engine:
        return next((engine for engine in self._engines if engine.runner.ready), self._first)


def model_files(config: ModelConfig) -> list[Path]:
    """Every file that decides the model. A label file beside it is listed even if it is not there."""
    models = [config.path, *([config.fallback] if config.fallback else [])]
    beside = [place for path in models for place in places_beside(path)]
    labels = beside if config.labels is None else [config.labels]
    return list(
        dict.fromkeys(path for path in (*models, *labels, config.decoder_file) if isinstance(path, Path))
    )


def _matched(config: ModelConfig, first: Recipe, fallback: Recipe) -> tuple[Recipe, Recipe]:
    """Checks that a model and its fallback agree, and shares their labels, which compiling can strip."""
    if first.task != fallback.task or (first.picture is None) != (fallback.picture is None):
        raise ModelError(
            f"{config.path.name} does the task {first.task} and its fallback does {fallback.task}, or takes "
            "another kind of input",
            fix="as `fallback`, name the same model before it was compiled",
        )
    if first.reader.classes != fallback.reader.classes:
        return first, fallback
    return (
        replace(first, labels=first.labels or fallback.labels),
        replace(fallback, labels=fallback.labels or first.labels),
    )

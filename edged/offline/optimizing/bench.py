"""Runs forms of one model in worker processes, as the daemon would, and times them."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import median

import numpy as np

from edged.config.model import ModelConfig
from edged.core.errors import EdgedError
from edged.core.frame import Picture
from edged.core.model import Tensor, Tensors
from edged.core.prediction import Prediction
from edged.decoders.recognition import Recipe, recognise
from edged.model.model import Model
from edged.optimize.graph import Declined, Graph, write_graph
from edged.runtime.workers import Workers
from edged.tflite.model_file import read_model

_ROUNDS = range(9, 40)
_TIMING_MS = 500  # Of CPU time, within those rounds.


class Bench:
    """Opens graphs as models that have the settings of the original, and one thread.

    `on_answer` is told how many pictures of a trial are done, and how many it has.
    """

    def __init__(self, config: ModelConfig, workers: Workers, on_answer: Callable[[int, int], None]) -> None:
        self._config = config.model_copy(update={"threads": 1})
        self._workers, self._on_answer = workers, on_answer
        self.recipe = recognise(read_model(config.path), config)
        assert self.recipe.picture
        self.picture = self.recipe.picture

    @contextmanager
    def opened(self, graph: Graph | None) -> Iterator[Model]:
        """Gives a graph, or else the file, as a model. Raises Declined if edged would read it otherwise."""
        with self._saved(graph) if graph else nullcontext(self._config) as config, _no_warnings():
            model = Model(config.path.stem, config, self._workers)
        with closing(model):
            if not self._is_read_alike(model.recipe):
                raise Declined("edged would no longer recognise the model, or how to feed it")
            model.wait_ready()
            yield model

    def answers(self, model: Model, pictures: Sequence[Picture], threshold: float) -> list[Prediction]:
        """Gives a model's prediction for each picture."""
        predictions = []
        for picture in pictures:
            predictions.append(model.predict(picture, threshold))
            self._on_answer(len(predictions), len(pictures))
        return predictions

    def outputs(self, graph: Graph, inputs: Iterable[Tensor]) -> list[Tensors]:
        """Runs a graph of one input that no decoder could read."""
        with self._saved(graph) as config:
            runner = self._workers.open(read_model(config.path), config)
        with closing(runner):
            runner.wait_ready()
            return [runner.submit({runner.info.inputs[0].name: each}).result().tensors for each in inputs]

    @contextmanager
    def _saved(self, graph: Graph) -> Iterator[ModelConfig]:
        try:
            with tempfile.TemporaryDirectory(prefix="edged-optimize-") as folder:
                (path := Path(folder, self._config.path.name)).write_bytes(write_graph(graph))
                yield self._config.model_copy(update={"path": path})
        except OSError as error:
            fix = "set TMPDIR to a folder with room"
            raise EdgedError(f"cannot write a trial model: {error.strerror}", fix=fix) from None

    def _is_read_alike(self, recipe: Recipe) -> bool:
        if (picture := recipe.picture) is None:
            return False
        ends = self.picture.normalization.ends
        return (
            (recipe.decoder, recipe.labels) == (self.recipe.decoder, self.recipe.labels)
            and (picture.fit, picture.channels) == (self.picture.fit, self.picture.channels)
            and np.allclose(picture.normalization.ends, ends, atol=np.ptp(ends) / 255)
        )


@contextmanager
def _no_warnings() -> Iterator[None]:
    """Keeps what edged guesses about a model from being told again for every trial."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keeps the workers that start inside on one core, since cores differ in kind and in load."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def timed(before: Model, after: Model, picture: Picture) -> tuple[float, float]:
    """Gives the milliseconds of CPU time that each of two models takes.

    They take turns, and the second's time follows from the ratio within a turn, so other load falls on both.
    """
    prepared = [(model, model.prepare(picture)) for model in (before, after)]
    rounds: list[list[float]] = []
    while len(rounds) < _ROUNDS.start or (len(rounds) in _ROUNDS and np.sum(rounds) < _TIMING_MS):
        # The first of two runs fills the caches.
        rounds.append(
            [min(model.submit(each).result().thread_ms for _ in range(2)) for model, each in prepared]
        )
    before_ms = median(first for first, _ in rounds)
    return before_ms, before_ms * median(second / first for first, second in rounds)

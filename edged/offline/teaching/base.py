"""The embedding model on which a classifier is built."""

import tempfile
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from edged.config.model import ModelConfig, Normalization
from edged.core.errors import InputError, ModelError
from edged.decoders.graph import activation
from edged.decoders.recognition import Recipe, recognise
from edged.model.catalog import DEFAULT_EMBEDDER
from edged.offline.evaluation import UNKNOWN
from edged.offline.teaching.classifier_file import classifier_file
from edged.offline.teaching.head import Head, Novelty
from edged.tflite.model_file import read_model, read_model_bytes

MIN_WIDTH, MAX_WIDTH = 16, 4096


class Base:
    """An embedding model that can be given a head for these labels, and for `unknown` after them."""

    def __init__(self, config: ModelConfig, labels: Sequence[str]) -> None:
        info = read_model(config.path)
        shape = info.outputs[0].shape
        width = prod(shape)
        is_vector = len(info.outputs) == 1 and width in shape and MIN_WIDTH <= width <= MAX_WIDTH
        # Read as a classifier of its own features, it gets the scaling that is usual for its backbone.
        as_classifier = {"decoder": "classify", "labels": tuple(map(str, range(width)))} if is_vector else {}
        recipe = recognise(info, config.model_copy(update=as_classifier))
        if not (recipe.picture and is_vector) or activation(info, info.outputs[0]) in ("SOFTMAX", "LOGISTIC"):
            raise ModelError(
                f"{config.path.name} is not an embedding model, which takes a picture and gives one list of "
                f"{MIN_WIDTH} to {MAX_WIDTH:,} features; leave --base out to use {DEFAULT_EMBEDDER}"
            )
        labels = [*(label for label in labels if label != UNKNOWN), UNKNOWN]
        self._data, self._picture, self._labels = read_model_bytes(config.path), recipe.picture, labels
        self.guesses = recipe.guesses

        zeros = np.zeros((len(labels), width))
        untrained = _recipe_of(self.with_head(Head(zeros, zeros[:, 0]), Novelty(zeros, 1.0)))
        for label, read_back in zip(labels, untrained.labels or [""] * len(labels), strict=True):
            if label != read_back:
                raise InputError(f"a list of labels cannot hold the name {label!r}; rename that folder")
        # Pictures are fed to the base exactly as they will be to the classifier.
        fed = untrained.picture or recipe.picture
        scaling = Normalization(mean=fed.normalization.mean, std=fed.normalization.std)
        self.config = config.model_copy(update={"decoder": "raw", "fit": fed.fit, "normalize": scaling})

    def with_head(self, head: Head, novelty: Novelty) -> bytes:
        """The classifier's file."""
        return classifier_file(self._data, self._picture, head, novelty, self._labels)


def _recipe_of(model: bytes) -> Recipe:
    with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
        file.write(model)
        file.flush()
        return recognise(read_model(Path(file.name)), ModelConfig(path=Path(file.name)))

"""Samples for a model: what it takes as one, the checks on those from a file, and running them in batches."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np

from edged.core.errors import InputError
from edged.core.frame import Picture
from edged.core.model import TensorInfo, Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import is_quantized, real_range
from edged.model.model import Model, Prepared
from edged.offline.readers.arrays import Sample

Tag = TypeVar("Tag")

log = logging.getLogger(__name__)


def prepare(model: Model, sample: Sample) -> Prepared:
    """Turns a picture or arrays into the model's input."""
    return model.prepare(sample) if isinstance(sample, Picture) else model.prepare_tensors(sample)


def predict_all(
    model: Model, tagged: Iterable[tuple[Tag, Sample]], batch: int, threshold: float
) -> Iterator[tuple[Tag, Prediction]]:
    """Predicts for each sample, in order, and gives each prediction with its tag.

    The last batch may be short. A sample is let go once it is prepared.
    """
    waiting = ((tag, prepare(model, sample)) for tag, sample in tagged)
    while group := list(islice(waiting, batch)):
        tags, prepared = zip(*group, strict=True)
        yield from zip(tags, model.predict_batch(prepared, threshold), strict=True)


def sample_inputs(model: Model) -> tuple[TensorInfo, ...]:
    """The inputs with the shapes of one sample, also where the model was exported with a fixed batch."""
    inputs = model.info.inputs
    lengths = {tensor.shape[0] for tensor in (*inputs, *model.info.outputs) if tensor.shape}
    if len(lengths) > 1 or any(len(tensor.shape) < 2 for tensor in inputs):
        return inputs
    if model.recipe.picture and "N" not in model.recipe.picture.layout:
        return inputs
    return tuple(replace(tensor, shape=(1, *tensor.shape[1:])) for tensor in inputs)


def checked(samples: Iterable[Sample], model: Model, where: str) -> Iterator[Sample]:
    """Passes samples on, refusing one that does not fit the model and warning of unscaled numbers."""
    warned = False
    for number, sample in enumerate(samples):
        if not isinstance(sample, Picture):
            try:
                model.prepare_tensors(sample)
            except InputError as error:
                raise InputError(f"{where}, sample {number}: {error}") from None
            if not warned and (doubt := _out_of_range(sample, model)):
                log.warning("%s, sample %d: %s", where, number, doubt)
                warned = True
        yield sample


def _out_of_range(sample: Tensors, model: Model) -> str | None:
    """A warning if the values lie far outside the model's range, since that gives no error."""
    for tensor in model.info.inputs:
        if picture := model.recipe.picture:
            ends, fix = picture.normalization.ends, "give pixels as whole numbers"
        elif is_quantized(tensor):
            ends, fix = np.array(real_range(tensor)), "they are clipped; scale them as in training"
        else:
            continue
        least, most, slack = ends.min(), ends.max(), np.ptp(ends)
        if sample[tensor.name].min() < least - slack or sample[tensor.name].max() > most + slack:
            return (
                f"{tensor.name} has values far outside the model's range of {least:.3g} to {most:.3g}; {fix}"
            )
    return None

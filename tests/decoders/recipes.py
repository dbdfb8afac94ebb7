import numpy as np

from edged.config.model import ModelConfig
from edged.core.picture_input import Placement
from edged.decoders.decoder import Context
from edged.decoders.recognition import recognise
from edged.tflite.model_file import read_model


def recipe_of(path, **settings):
    return recognise(read_model(path), ModelConfig(path=path, **settings))


def decoded(path, *outputs, threshold=0.5, **settings):
    """What the model at `path` would report if it gave these outputs."""
    recipe, names = recipe_of(path, **settings), [each.name for each in read_model(path).outputs]
    tensors = {name: np.asarray(values, np.float32) for name, values in zip(names, outputs, strict=True)}
    return recipe.reader.decode(tensors, Context(Placement(), recipe.labels, threshold))


def summary(prediction):
    return [
        (found.label, round(found.score, 2), [round(edge, 2) for edge in found.box])
        for found in prediction.detections
    ]

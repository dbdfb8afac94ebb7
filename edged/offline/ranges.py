"""Finds how a model's pixels should be scaled, by scoring it with each range that training code uses."""

from collections.abc import Callable
from dataclasses import asdict

from edged.config.model import Normalization
from edged.core.payloads import Json
from edged.core.picture_input import Scaling
from edged.decoders.input_format import IMAGENET, PIXELS, SIGNED, UNIT
from edged.model.model import Model
from edged.runtime.workers import Workers

CAFFE = Scaling((103.9, 116.8, 123.7), (1.0,))  # Keras's ResNet50 and VGG, which also want BGR.


def rank_ranges(model: Model, figures: Json, score: Callable[[Model], Json]) -> list[Json]:
    """Each range's config keys with its accuracy or mAP50, best first. `figures` are those of the guess."""
    picture = model.recipe.picture
    assert picture
    usual = [SIGNED, UNIT, PIXELS, *([] if picture.channels == "gray" else [IMAGENET, CAFFE])]
    found = {picture.normalization: figures}
    for scaling in (each for each in usual if each not in found):
        keys: Json = {"normalize": Normalization(**asdict(scaling))}
        config = model.config.model_copy(update=keys | ({"channels": "bgr"} if scaling is CAFFE else {}))
        with Workers() as workers:
            (other := Model(model.name, config, workers)).wait_ready()
            found[scaling] = score(other)
    ranges = [
        {
            "keys": f"normalize: {scaling}" + ", channels: bgr" * (scaling is CAFFE),
            "score": each.get("accuracy") or each.get("map50") or 0.0,
        }
        for scaling, each in found.items()
    ]
    return sorted(ranges, key=lambda each: -each["score"])

"""Speeds up the convolution that reads the picture. Its three channels fill little of a vector register."""

from dataclasses import replace

import numpy as np

from edged.optimize.graph import Graph, Op, constant
from edged.optimize.int8 import weights_and_bias
from edged.optimize.ops import LAYERS, SAME

_HYBRID_VERSION = 5  # Of CONV_2D: a float input, and int8 weights with a scale for each channel.


def quantize_first_weights(graph: Graph) -> None:
    """Gives int8 weights to a first layer that stayed float. Its input has only 8 bits as it is."""
    layer = _first_layer(graph)
    if layer and graph.inputs[0].dtype == "int8" and layer.inputs[1].dtype == "float32":
        layer.inputs[1], layer.version = weights_and_bias(layer, graph.inputs[0])[0], _HYBRID_VERSION


def pair_pixels(graph: Graph) -> None:
    """Has a first layer of stride 2 read each two pixels of a row as one, of twice the channels."""
    if (layer := _first_layer(graph)) is None:
        return
    picture, weights, options = *layer.inputs[:2], layer.options
    (_, height, width, channels), columns = picture.shape, weights.shape[2]
    # With SAME, the padding on the left has to be whole pairs.
    is_aligned = options.padding != SAME or columns % 4 in (2, 3)
    if (
        weights.data is None
        or (options.strideW, options.dilationWFactor, width % 2) != (2, 1, 0)
        or not is_aligned
    ):
        return
    zero = weights.quantization.zero_point if weights.quantization else 0
    even = np.pad(weights.data, [(0, 0), (0, 0), (0, columns % 2), (0, 0)], constant_values=zero)
    pairs = replace(picture, shape=(picture.shape[0], height, width // 2, 2 * channels))
    inputs = [pairs, weights.holding(even.reshape(*even.shape[:2], -1, 2 * channels)), *layer.inputs[2:]]
    place = graph.ops.index(layer)
    graph.ops[place : place + 1] = [
        Op("RESHAPE", [picture, constant((-1, *pairs.shape[1:]))], [pairs]),
        replace(layer.with_options(strideW=1), inputs=inputs),
    ]


def _first_layer(graph: Graph) -> Op | None:
    layer = next((op for op in graph.ops if op.name in LAYERS), None)
    is_plain = layer and layer.name == "CONV_2D" and layer.inputs[1].is_constant
    return layer if layer and is_plain and layer.inputs[0].shape[3] <= 3 else None

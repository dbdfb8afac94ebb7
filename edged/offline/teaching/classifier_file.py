"""Writes a classifier's .tflite file: an embedding model with a head added to its graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edged.core.model import Tensor
from edged.core.picture_input import PictureInput
from edged.offline.teaching.head import Head
from edged.offline.teaching.metadata import classifier_metadata, labels_file
from edged.offline.teaching.novelty import STEEPNESS, Novelty
from edged.optimize.graph import Graph, Op, Value, constant, read_graph, write_graph

_METADATA = b"TFLITE_METADATA"
_OUTPUT = "probability"
_NEVER = -1000.0  # A logit that cannot win.


def classifier_file(
    base: bytes, picture: PictureInput, head: Head, novelty: Novelty, labels: Sequence[str]
) -> bytes:
    """The bytes of the model, with its metadata and labels. The head uses only builtin float operators."""
    graph = read_graph(base, labels_file(labels))
    graph.outputs = [_add_head(graph, head, novelty, len(labels))]
    graph.metadata[_METADATA] = classifier_metadata(picture)
    signature = graph.signature and (*graph.signature[:2], [_OUTPUT.encode()])
    return write_graph(replace(graph, signature=signature))


def _add_head(graph: Graph, head: Head, novelty: Novelty, classes: int) -> Value:
    (features,), (taught, width) = graph.outputs, head.weights.shape

    def apply(op: str, inputs: list[Value], name: str, shape: tuple[int, ...], options: Any = None) -> Value:
        version = {"int8": 2, "int16": 3}.get(inputs[0].dtype, 1)
        graph.ops.append(Op(op, inputs, [Value(name, shape)], options, version))
        return graph.ops[-1].output

    if features.dtype != "float32":
        features = apply("DEQUANTIZE", [features], "embedding", features.shape)
    features = apply("RESHAPE", [features, constant([-1, width])], "flat", (1, width))
    features = apply("L2_NORMALIZATION", [features], "unit", (1, width), schema.L2NormOptionsT())

    def dense(name: str, weights: Tensor, bias: Tensor) -> Value:
        inputs = [features, constant(weights, "float32"), constant(bias, "float32")]
        return apply("FULLY_CONNECTED", inputs, name, (1, len(bias)), schema.FullyConnectedOptionsT())

    def largest(name: str, values: Value) -> Value:
        return apply(
            "REDUCE_MAX", [values, constant([1])], name, (1, 1), schema.ReducerOptionsT(keepDims=True)
        )

    # With no pictures of its own, `unknown` has no row in the head.
    weights = np.pad(head.weights, ((0, classes - taught), (0, 0)))
    logits = dense("logits", weights, np.pad(head.bias, (0, classes - taught), constant_values=_NEVER))
    # An exemplar's margin is positive within the radius. When none is, `unknown` outdoes the best class.
    slope, count = STEEPNESS / novelty.radius, len(novelty.exemplars)
    margins = dense("margins", slope * novelty.exemplars, np.full(count, STEEPNESS - slope))
    best, margin = largest("best", logits), largest("margin", margins)
    unknown = apply("SUB", [best, margin], "unknown", (1, 1), schema.SubOptionsT())
    only_last = constant([[_NEVER] * (classes - 1) + [0]], "float32")
    floors = apply("ADD", [unknown, only_last], "floors", (1, classes), schema.AddOptionsT())
    logits = apply("MAXIMUM", [logits, floors], "all_logits", (1, classes))
    return apply("SOFTMAX", [logits], _OUTPUT, (1, classes), schema.SoftmaxOptionsT(beta=1.0))

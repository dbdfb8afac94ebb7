"""Writes a classifier's .tflite file: an embedding model with a head, labels and metadata added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edged.core.model import Tensor
from edged.core.picture_input import PictureInput
from edged.offline.teaching.head import STEEPNESS, Head, Novelty
from edged.optimize.graph import Graph, Op, Value, constant, read_graph, write_graph

_METADATA = b"TFLITE_METADATA"
_OUTPUT = "probability"
_NEVER = -1000.0  # A logit that cannot win.

_LABELS_FILE = "labels.txt"
_FEATURES, _IMAGE = 1, 2  # ContentProperties
_RGB, _GRAYSCALE = 1, 2  # ColorSpaceType
_NORMALIZATION = 1  # ProcessUnitOptions
_TENSOR_AXIS_LABELS = 2  # AssociatedFileType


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


def labels_file(labels: Sequence[str]) -> dict[str, bytes]:
    """The file to pack with a model, by its name."""
    return {_LABELS_FILE: "".join(f"{label}\n" for label in labels).encode()}


def classifier_metadata(picture: PictureInput) -> bytes:
    """Says how pixels are scaled, and which file names the classes. Fields are metadata_schema.fbs's."""
    builder = flatbuffers.Builder()

    def table(offsets: Mapping[int, int], enums: Mapping[int, int] | None = None) -> int:
        enums = enums or {}
        builder.StartObject(max([*offsets, *enums], default=-1) + 1)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, value in enums.items():
            builder.PrependUint8Slot(field, value, 0)
        return int(builder.EndObject())

    def list_of(offset: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    text, scaling = builder.CreateString, picture.normalization
    mean, std = (
        builder.CreateNumpyVector(np.array(values, np.float32))
        for values in np.broadcast_arrays(scaling.mean, scaling.std)
    )
    normalization = table({1: table({0: mean, 1: std})}, {0: _NORMALIZATION})
    image = table({1: table({}, {0: _GRAYSCALE if picture.channels == "gray" else _RGB})}, {0: _IMAGE})
    labels = table({0: text(_LABELS_FILE)}, {2: _TENSOR_AXIS_LABELS})
    takes = table({0: text("image"), 3: image, 4: list_of(normalization)})
    gives = table({0: text("probability"), 3: table({1: table({})}, {0: _FEATURES}), 6: list_of(labels)})
    subgraph = table({2: list_of(takes), 3: list_of(gives)})
    builder.Finish(table({0: text("edged teach"), 3: list_of(subgraph), 7: text("1.0.0")}), b"M001")
    return bytes(builder.Output())

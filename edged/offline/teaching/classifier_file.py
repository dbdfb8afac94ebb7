"""Writes a classifier's .tflite file: an embedding model with a head added to its graph."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edged.core.model import Tensor
from edged.core.picture_input import PictureInput
from edged.offline.teaching.head import Head
from edged.offline.teaching.metadata import LABELS_FILE, classifier_metadata
from edged.offline.teaching.novelty import STEEPNESS, Novelty

_METADATA = b"TFLITE_METADATA"
_OUTPUT = "probability"
_NEVER = -1000.0  # A logit that cannot win.


def classifier_file(
    base: bytes, picture: PictureInput, head: Head, novelty: Novelty, labels: Sequence[str]
) -> bytes:
    """The bytes of the model, with its metadata and labels. The head uses only builtin float operators."""
    model = schema.ModelT.InitFromPackedBuf(base, 0)
    _add_head(model, head, novelty, len(labels))
    metadata = schema.MetadataT()
    metadata.name, metadata.buffer = _METADATA, _add_buffer(model, classifier_metadata(picture, LABELS_FILE))
    model.metadata = [*(entry for entry in model.metadata or () if entry.name != _METADATA), metadata]
    builder = flatbuffers.Builder(len(base))
    builder.Finish(model.Pack(builder), b"TFL3")

    file = io.BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        # A ZipInfo has a fixed date, so the same pictures give the same file.
        archive.writestr(zipfile.ZipInfo(LABELS_FILE), "".join(f"{label}\n" for label in labels))
    return file.getvalue()


def _add_head(model: Any, head: Head, novelty: Novelty, classes: int) -> None:
    graph, (taught, width) = _Graph(model), head.weights.shape
    (features,) = model.subgraphs[0].outputs
    if (embedding := model.subgraphs[0].tensors[features]).type != schema.TensorType.FLOAT32:
        features = graph.apply("DEQUANTIZE", [features], "embedding", embedding.shape)
    features = graph.apply("RESHAPE", [features, np.array([-1, width], "<i4")], "flat", (1, width))
    features = graph.apply("L2_NORMALIZATION", [features], "unit", (1, width), schema.L2NormOptionsT())

    def dense(name: str, weights: Tensor, bias: Tensor) -> int:
        inputs = [features, weights.astype("<f4"), bias.astype("<f4")]
        return graph.apply("FULLY_CONNECTED", inputs, name, (1, len(bias)), schema.FullyConnectedOptionsT())

    def largest(name: str, values: int) -> int:
        options = schema.ReducerOptionsT(keepDims=True)
        return graph.apply("REDUCE_MAX", [values, np.array([1], "<i4")], name, (1, 1), options)

    # With no pictures of its own, `unknown` has no row in the head.
    weights = np.pad(head.weights, ((0, classes - taught), (0, 0)))
    logits = dense("logits", weights, np.pad(head.bias, (0, classes - taught), constant_values=_NEVER))
    # An exemplar's margin is positive within the radius. When none is, `unknown` outdoes the best class.
    slope, count = STEEPNESS / novelty.radius, len(novelty.exemplars)
    margins = dense("margins", slope * novelty.exemplars, np.full(count, STEEPNESS - slope))
    best, margin = largest("best", logits), largest("margin", margins)
    unknown = graph.apply("SUB", [best, margin], "unknown", (1, 1), schema.SubOptionsT())
    only_last = np.array([[_NEVER] * (classes - 1) + [0]], "<f4")
    floors = graph.apply("ADD", [unknown, only_last], "floors", (1, classes), schema.AddOptionsT())
    logits = graph.apply("MAXIMUM", [logits, floors], "all_logits", (1, classes))
    graph.set_output(
        graph.apply("SOFTMAX", [logits], _OUTPUT, (1, classes), schema.SoftmaxOptionsT(beta=1.0))
    )


class _Graph:
    """Adds float operators to the end of a model's main graph."""

    def __init__(self, model: Any) -> None:
        self._model, self._graph = model, model.subgraphs[0]

    def apply(
        self, op: str, inputs: Sequence[Any], name: str, shape: Sequence[int], options: Any = None
    ) -> int:
        """Adds an operator and gives its output's index. An input is an index, or an array of constants."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, op)
        if op == "DEQUANTIZE" and self._graph.tensors[inputs[0]].type != schema.TensorType.UINT8:
            code.version = 2 if self._graph.tensors[inputs[0]].type == schema.TensorType.INT8 else 3
        operator.opcodeIndex = len(self._model.operatorCodes)
        operator.inputs = [
            self._tensor(f"{name}/{place}", each.shape, each) if isinstance(each, np.ndarray) else each
            for place, each in enumerate(inputs)
        ]
        operator.outputs = [self._tensor(name, shape)]
        if options:
            kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            operator.builtinOptions, operator.builtinOptionsType = options, kind
        self._model.operatorCodes.append(code)
        self._graph.operators.append(operator)
        return int(operator.outputs[0])

    def set_output(self, index: int) -> None:
        """Makes a tensor the model's only output."""
        self._graph.outputs, self._graph.tensors[index].name = [index], _OUTPUT
        for signature in self._model.signatureDefs or ():
            if signature.subgraphIndex == 0:
                signature.outputs[0].name, signature.outputs[0].tensorIndex = _OUTPUT, index

    def _tensor(self, name: str, shape: Sequence[int], values: Tensor | None = None) -> int:
        tensor = schema.TensorT(shape=list(shape), type=schema.TensorType.FLOAT32, name=f"head/{name}")
        if values is not None:
            tensor.buffer = _add_buffer(self._model, values.tobytes())
            tensor.type = getattr(schema.TensorType, values.dtype.name.upper())
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1


def _add_buffer(model: Any, data: bytes) -> int:
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(data, np.uint8)
    model.buffers.append(buffer)
    return len(model.buffers) - 1

"""A detector's graph: the first layers of a quantized base model, with a head added in int8."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from edged.core.errors import ModelError
from edged.core.geometry import Size
from edged.core.model import Tensor
from edged.decoders.centres import BOX, BOXES, CENTRES
from edged.model.catalog import DEFAULT_EMBEDDER
from edged.offline.teaching.classifier_file import labels_file
from edged.offline.teaching.detector_head import DetectorHead
from edged.optimize.graph import Graph, Op, Quantization, Value, constant, read_graph, write_graph
from edged.optimize.int8 import spanning, weights_and_bias
from edged.optimize.passes.signed import make_signed
from edged.optimize.shapes import Shape, resized
from edged.tflite.model_file import read_model, read_model_bytes

STRIDE = 16  # Pixels of the input for each cell.

_LOGITS, _BOXES = spanning(-8, 8), spanning(-4, 4)
_SCORES = Quantization((1 / 256,), -128)  # The quantization scheme fixes this for LOGISTIC.


def backbone(base: Path, size: Size) -> Graph:
    """Cuts the base after its last layer of that stride, and gives it this input size."""
    read_model(base)
    graph = read_graph(read_model_bytes(base), {})
    make_signed(graph)
    picture = graph.inputs[0]
    grid = tuple(side // STRIDE for side in picture.shape[1:3])
    layers = [op.output for op in graph.ops if op.name == "CONV_2D" and op.output.shape[1:3] == grid]
    coded = picture.quantization if picture.dtype in ("uint8", "int8") else None
    if not (layers and layers[-1].dtype == "int8" and coded and picture.shape[3:] == (3,)):
        raise ModelError(
            f"a detector cannot be built on {base.name}, which is no quantized network for RGB pictures",
            fix=f"leave --base out to use {DEFAULT_EMBEDDER}",
        )
    ops = graph.ops
    if (signed := picture).dtype == "int8":  # A detector takes pixels as they are, whatever its base.
        picture = Value("image", signed.shape, "uint8", replace(coded, zero_point=coded.zero_point + 128))
        ops = [Op("QUANTIZE", [picture], [signed]), *ops]
    graph = replace(
        graph, inputs=[picture], outputs=layers[-1:], metadata={}, signature=None, any_batch=False
    )
    graph.set_ops(ops)
    shapes: dict[Value, Shape] = {picture: (1, size[1], size[0], 3)}
    graph.ops = [resized(op, shapes, {}) for op in graph.ops]
    for value, shape in shapes.items():
        value.shape = shape
    return graph


def detector_file(graph: Graph, head: DetectorHead, examples: Tensor, labels: Sequence[str]) -> bytes:
    """The bytes of the model. The head takes features as they are stored, such as the `examples`."""
    (features,), ops = graph.outputs, list(graph.ops)
    assert features.quantization

    def layer(name: str, given: Value, weights: Tensor, bias: Tensor, coded: Quantization) -> Value:
        result = Value(name, (*given.shape[:3], len(bias)), "int8", coded)
        constants = constant(weights.T[:, None, None], "float32"), constant(bias, "float32")
        op = Op("CONV_2D", [given, *constants], [result], schema.Conv2DOptionsT(strideW=1, strideH=1), 3)
        ops.append(replace(op, inputs=[given, *weights_and_bias(op, given)]))
        return result

    (scale,), zero = features.quantization.scales, features.quantization.zero_point
    bias = head.first_bias + zero * head.first.sum(axis=0)
    # A range that starts at 0 cuts off what is negative, as a ReLU does.
    hidden = layer("hidden", features, head.first / scale, bias, spanning(0, head.hidden(examples).max()))
    boxes = layer(BOXES, hidden, head.second[:, :BOX], head.second_bias[:BOX], _BOXES)
    logits = layer("logits", hidden, head.second[:, BOX:], head.second_bias[BOX:], _LOGITS)
    ops.append(Op("LOGISTIC", [logits], [Value(CENTRES, logits.shape, "int8", _SCORES)], version=2))
    return write_graph(replace(graph, ops=ops, outputs=[ops[-1].output, boxes], files=labels_file(labels)))

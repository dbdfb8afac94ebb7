"""Each pass on small graphs. The right outputs are the runtime's for the graph as it was."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from edged.optimize.graph import Declined, Graph, Op, Quantization, Value, constant, read_graph, write_graph
from edged.optimize.ops import SAME, VALID
from edged.optimize.passes.first_layer import pair_pixels
from edged.optimize.passes.folding import fold_pads, fuse_activations
from edged.optimize.passes.quantize import quantize
from edged.optimize.passes.resize import resize
from edged.optimize.passes.signed import make_signed
from edged.optimize.passes.slices import merge_slices
from edged.optimize.passes.transposes import cancel_transposes, take_channels_last
from edged.tflite.model_file import read_model
from tests.support import needs


class Net:
    def __init__(self, shape, seed=0):
        self.random = np.random.default_rng(seed)
        self.input, self.ops = Value("input", tuple(shape)), []

    def add(self, name, inputs, shape, options=None):
        self.ops.append(Op(name, inputs, [Value(f"v{len(self.ops)}", tuple(map(int, shape)))], options))
        return self.ops[-1].output

    def numbers(self, *shape):
        return constant(self.random.normal(size=shape), "float32")

    def transpose(self, x, order):
        return self.add("TRANSPOSE", [x, constant(order)], np.take(x.shape, order))

    def pad(self, x, margins):
        return self.add("PAD", [x, constant(margins)], np.sum(margins, axis=1) + x.shape)

    def join(self, parts, axis):
        shape = np.concatenate([np.empty(part.shape) for part in parts], axis).shape
        return self.add("CONCATENATION", parts, shape, schema.ConcatenationOptionsT(axis))

    def slice(self, x, begin, steps, end_mask=0):
        shape = [len(range(*each)) for each in zip(begin, x.shape, steps, strict=True)]
        end = [0 if end_mask >> axis & 1 else length for axis, length in enumerate(x.shape)]
        bounds = map(constant, (begin, end, steps))
        return self.add("STRIDED_SLICE", [x, *bounds], shape, schema.StridedSliceOptionsT(endMask=end_mask))

    def convolve(self, x, side, stride=1, padding=SAME, count=8):
        sides = [-((length - (side - 1) * padding) // -stride) for length in x.shape[1:3]]
        inputs = [x, self.numbers(count, side, side, x.shape[3]), self.numbers(count)]
        return self.add("CONV_2D", inputs, (1, *sides, count), schema.Conv2DOptionsT(padding, stride, stride))

    def graph(self, *outputs):
        return Graph(self.ops, [self.input], list(outputs), {}, {}, any_batch=False, signature=None)


def outputs_of(graph, given):
    interpreter = Interpreter(model_content=write_graph(graph))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], given)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def checked(graph, change):
    """The names of the ops after a pass that has left the outputs as they were."""
    given = np.random.default_rng(1).normal(size=graph.inputs[0].shape).astype(np.float32)
    change(changed := deepcopy(graph))
    turned = given if changed.inputs[0].shape == given.shape else given.transpose(0, 2, 3, 1)
    for before, after in zip(outputs_of(graph, given), outputs_of(changed, turned), strict=True):
        np.testing.assert_allclose(after, before, rtol=1e-4, atol=1e-4, strict=True)
    assert [value.name for value in changed.outputs] == [value.name for value in graph.outputs]
    return [op.name for op in changed.ops]


@pytest.mark.parametrize("seed", range(60))
def test_transposes_move_through_any_chain_of_ops(seed):
    net = Net((1, 3, 4, 5), seed)
    random, values = net.random, [net.input]
    for _ in range(10):
        x = values[-1]
        rank, twin = len(x.shape), next(each for each in values if each.shape == x.shape)
        match random.integers(8):
            case 0:
                x = net.add("ADD", [x, twin], x.shape, schema.AddOptionsT())
            case 1:
                factors = net.numbers(*x.shape[random.integers(rank + 1) :])
                x = net.add("SUB", [factors, x], x.shape, schema.SubOptionsT())
            case 2:
                x = net.join([twin, x], int(random.integers(-rank, rank)))
            case 3:
                x = net.pad(x, random.integers(2, size=(rank, 2)))
            case 4:
                begin = random.integers(np.minimum(x.shape, 2))
                x = net.slice(x, begin, random.integers(1, 3, rank), int(random.integers(2**rank)))
            case 5 if rank > 2:
                axis = random.integers(rank - 1)
                shape = (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
                x = net.add("RESHAPE", [x, constant(shape)], shape)
            case _:
                x = net.transpose(x, random.permutation(rank))
        values.append(x)
    for change in (cancel_transposes, take_channels_last):
        checked(net.graph(values[-1], values[5]), change)


def test_transposes_around_convolutions_cancel():
    net = Net((1, 3, 6, 8))
    x = net.input
    for _ in range(3):
        x = net.transpose(net.convolve(net.transpose(x, (0, 2, 3, 1)), 3), (0, 3, 1, 2))
        x = net.add("MUL", [x, net.add("LOGISTIC", [x], x.shape)], x.shape, schema.MulOptionsT())
    assert checked(net.graph(x), cancel_transposes).count("TRANSPOSE") == 2
    assert checked(net.graph(x), take_channels_last).count("TRANSPOSE") == 1


@pytest.mark.parametrize(
    ("side", "stride", "margins", "folds"),
    [
        (3, 1, (1, 1), True),
        (3, 2, (0, 1), True),
        (6, 2, (2, 2), True),
        (3, 2, (1, 1), False),
        (3, 1, (2, 0), False),
    ],
)
def test_a_pad_is_folded_only_where_the_convolution_would_pad_alike(side, stride, margins, folds):
    net = Net((1, 8, 12, 3))
    x = net.convolve(net.pad(net.input, [(0, 0), margins, margins, (0, 0)]), side, stride, VALID)
    assert ("PAD" not in checked(net.graph(x), fold_pads)) == folds


@pytest.mark.parametrize(
    ("offsets", "merges"),
    [
        ([(0, 0), (1, 0), (0, 1), (1, 1)], True),
        ([(1, 1), (0, 1), (0, 0), (1, 0)], True),
        ([(0, 0)] * 4, False),
    ],
)
def test_interleaved_slices_merge_in_any_order(offsets, merges):
    net = Net((1, 8, 12, 3))
    parts = [net.slice(net.input, (0, *offset, 0), (1, 2, 2, 1)) for offset in offsets]
    assert (checked(net.graph(net.convolve(net.join(parts, 3), 3)), merge_slices) == ["CONV_2D"]) == merges


@pytest.mark.parametrize("activation", ["RELU", "RELU6"])
def test_an_activation_is_fused_unless_its_input_is_read_elsewhere(activation):
    net = Net((1, 8, 8, 3))
    x = net.convolve(net.input, 3)
    y = net.add(activation, [x], x.shape)
    assert checked(net.graph(y), fuse_activations) == ["CONV_2D"]
    assert activation in checked(net.graph(net.join([x, y], 3)), fuse_activations)


def test_pairing_pixels_keeps_the_outputs_of_any_first_layer():
    paired = 0
    for side, stride, padding, width in product(range(1, 8), (1, 2), (SAME, VALID), (12, 13)):
        net = Net((1, 9, width, 3))
        paired += "RESHAPE" in checked(net.graph(net.convolve(net.input, side, stride, padding)), pair_pixels)
    assert paired == 7 + 4  # Every side without padding, and 2, 3, 6 and 7 with it.


def test_uint8_weights_that_fit_int8_give_the_same_outputs():
    net = Net((1, 8, 8, 3))
    x = net.convolve(net.input, 3)
    weights = net.random.integers(0, 200, (8, 3, 3, 3)).astype(np.uint8)
    net.ops[0].inputs[1:] = [
        Value("weights", weights.shape, "uint8", Quantization((0.01,), 100), weights),
        Value("bias", (8,), "int32", Quantization((0.001,)), np.arange(8, dtype=np.int32) * 999),
    ]
    for value, coded in ((net.input, Quantization((0.1,), 120)), (x, Quantization((0.5,), 90))):
        value.dtype, value.quantization = "uint8", coded
    graph, given = net.graph(x), net.random.integers(0, 256, (1, 8, 8, 3)).astype(np.uint8)
    make_signed(signed := deepcopy(graph))
    assert [op.inputs[1].dtype for op in signed.ops if op.name == "CONV_2D"] == ["int8"]
    np.testing.assert_allclose(outputs_of(signed, given)[0], outputs_of(graph, given)[0], atol=1)


@pytest.mark.parametrize("in_float", [(), ("v0",), ("v3",)])
def test_quantized_layers_and_joins_stay_near_the_float_outputs(in_float):
    net = Net((1, 8, 8, 3))
    first = net.convolve(net.input, 3)
    joined = net.join([first, net.add("LOGISTIC", [first], first.shape)], 3)
    last = net.convolve(joined, 1)
    pixels = net.random.integers(0, 256, (1, 8, 8, 3))
    values = [op.output for op in net.ops]
    seen = outputs_of(net.graph(*values), (pixels / 255).astype(np.float32))
    ranges = {value.name: (each.min(), each.max()) for value, each in zip(values, seen, strict=True)}
    quantize(graph := net.graph(last), ranges | {"input": (0, 1)}, in_float)
    assert [op.output.name for op in graph.ops if op.name == "CONV_2D" and op.output.dtype != "int8"] == [
        *in_float
    ]
    (given,) = outputs_of(graph, (pixels - 128).astype(np.int8))
    np.testing.assert_allclose(given, seen[-1], atol=0.02 * np.ptp(seen[-1]))


def test_a_constant_of_an_unknown_grid_stops_a_change_of_size():
    net = Net((1, 64, 64, 3))
    x = net.convolve(net.input, 3, stride=8)
    x = net.add("ADD", [x, net.numbers(1, 8, 8, 1)], x.shape, schema.AddOptionsT())
    with pytest.raises(Declined, match="made for its own size"):
        resize(net.graph(x), (96, 64))


@pytest.mark.parametrize(
    ("name", "factor", "is_selected"),
    [("MUL", 8 / 64, False), ("MUL", 64, False), ("MUL", 1 / 64, True), ("DIV", 64, True)],
)
def test_an_unknown_scale_of_the_boxes_stops_a_change_of_size(name, factor, is_selected):
    net = Net((1, 64, 64, 3))
    x = net.convolve(net.input, 3, stride=8)
    if is_selected:  # As in a head that keeps its best rows, whose shape then stays.
        x = net.add("GATHER_ND", [x, constant([[0, 0, 0]])], (1, 8))
    x = net.add(name, [x, constant(factor, "float32")], x.shape)
    with pytest.raises(Declined, match="scales its boxes by its own size"):
        resize(net.graph(x), (96, 64))


@pytest.mark.parametrize(
    "name",
    ["models/mediapipe_model_maker_int8", "models/mobilenet_v1_0.25_224_1_metadata_1", "made/gray_rank4"],
)
def test_a_written_graph_keeps_its_names_metadata_and_files(name, tmp_path):
    before = read_model(needs.shared(f"data/{name}.tflite"))
    (path := tmp_path / "m.tflite").write_bytes(
        write_graph(read_graph(before.path.read_bytes(), before.files))
    )
    after = read_model(path)
    assert (after.files, after.signature, bool(after.anchors)) == (
        before.files,
        before.signature,
        bool(before.anchors),
    )
    for old, new in zip(before.inputs + before.outputs, after.inputs + after.outputs, strict=True):
        assert vars(new) | {"index": old.index} == vars(old)

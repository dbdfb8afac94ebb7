"""Mends a fault of some int8 exports, for which the runtimes give random answers.

A depthwise convolution with a float input and int8 weights is run with one scale for each channel. If the
file gives one scale for all, the runtime reads the others from whatever memory follows it.
"""

import struct

from edged.core.model import ModelInfo, TensorInfo
from edged.tflite.flatbuffer import Flatbuffer

MAX_CHANNELS = 65_536

_CHANNEL_AXIS = 3


def faulty_weights(info: ModelInfo) -> list[TensorInfo]:
    """Finds the depthwise weights that have the fault."""
    found = {}
    for operator in info.operators:
        operands = operator.inputs[:2]
        if operator.name != "DEPTHWISE_CONV_2D" or len(operands) < 2 or min(operands) < 0:
            continue
        given, weights = (info.tensors[index] for index in operands)
        hybrid = (given.dtype, weights.dtype) == ("float32", "int8")
        channels = weights.shape[_CHANNEL_AXIS] if len(weights.shape) == 4 else 0
        if hybrid and weights.scale > 0 and 1 < channels <= MAX_CHANNELS:
            found[weights.index] = weights
    return list(found.values())


def mended(data: bytes, info: ModelInfo) -> bytes | bytearray:
    """Gives the model with the scale of each faulty tensor repeated for every channel.

    New quantization tables are added at the end and the tensors are pointed at them, so nothing else moves.
    """
    if not (faulty := faulty_weights(info)):
        return data
    tensors, model = Flatbuffer(data).root().tables(2)[0].tables(0), bytearray(data)
    for weights in faulty:
        pointer = tensors[weights.index].locate(4)
        struct.pack_into("<I", model, pointer, _append_quantization(model, weights) - pointer)
    return model


def _append_quantization(model: bytearray, weights: TensorInfo) -> int:
    """Appends a QuantizationParameters table, and gives its position."""
    channels = weights.shape[_CHANNEL_AXIS]
    model += bytes(-len(model) % 8)
    # The vtable: its own size and the table's, then where the scales, zero points and axis are.
    model += struct.pack("<9H2x", 18, 16, 0, 0, 4, 8, 0, 0, 12)
    table = len(model)
    # The table, and then the two vectors. The zero points come first, where they are aligned to 8 bytes.
    model += struct.pack("<iIIi", 20, 16 + 8 * channels, 8, _CHANNEL_AXIS)
    model += struct.pack(f"<I{channels}q", channels, *[weights.zero_point] * channels)
    model += struct.pack(f"<I{channels}f", channels, *[weights.scale] * channels)
    return table

"""What a model's structure alone says of whether it can be made faster."""

from typing import NamedTuple

from edged.core.model import ModelInfo

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_FEWEST_LAYERS = 10  # A smaller model takes less time than decoding a frame.


class Advice(NamedTuple):
    """What slows a model down, and the flags with which `edged optimize` mends that."""

    reason: str
    flags: str = ""


def obstacle(info: ModelInfo) -> str | None:
    """Gives the reason why a model cannot be optimized, if there is one."""
    if info.for_edgetpu:
        return "it is compiled for the Edge TPU, so its graph cannot be seen"
    if info.custom_ops:
        return f"it has operators that edged does not know: {', '.join(info.custom_ops)}"
    if info.stateful or info.random:
        return "it keeps state or draws random numbers, so its answers cannot be compared"
    if any(set(tensor.dynamic_axes) - {0} for tensor in info.inputs):
        return "its input has no fixed size; export it with one"
    return None


def advice(info: ModelInfo) -> Advice | None:
    """Says why `edged optimize` is likely to speed a model up, if it is."""
    layers = [op for op in info.operators if op.name in _LAYERS]
    if obstacle(info) or len(layers) < _FEWEST_LAYERS:
        return None
    types = [info.tensors[op.inputs[0]].dtype for op in layers]
    match max(types, key=types.count):
        case "float32":
            return Advice("computes in float", " --pictures FOLDER_OR_VIDEO")
        case "uint8":
            return Advice("computes in uint8")
    if sum(op.name == "TRANSPOSE" for op in info.operators) > len(layers):
        return Advice("has transposes around its layers")
    return None

"""Whether a model's input is a picture, how it is laid out, and which numbers it wants for its pixels."""

from dataclasses import dataclass
from math import prod, sqrt

import numpy as np

from edged.core.errors import ModelError
from edged.core.model import ModelInfo, Operator, TensorInfo
from edged.core.picture_input import Layout, PictureInput, Scaling
from edged.core.quantization import is_quantized, real_range
from edged.decoders.graph import first_steps, tensor_at

MAX_INPUT_SIDE = 4096
DYNAMIC_SIDE = 256  # For a model that takes any size. Networks halve five times, so a multiple of 32.
NUMBER_TYPES = ("float", "int8", "int16", "int32", "int64", "uint")  # How their names start.

_LAYOUTS: dict[int, tuple[Layout, ...]] = {4: ("NHWC", "NCHW"), 3: ("HWC", "NHW", "CHW")}

PIXELS = Scaling((0.0,), (1.0,))
UNIT = Scaling((0.0,), (255.0,))
SIGNED = Scaling((127.5,), (127.5,))
IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))

_NAMES = {PIXELS: "0..255", UNIT: "0..1", SIGNED: "-1..1", IMAGENET: "ImageNet's mean and std"}

# The length of a first layer's filters is 0.2 to 20 for inputs of about 1, and 255 times less for pixels.
_GAIN_FOR_PIXELS = 0.08
_FEWEST_STOCK_LAYERS = 30  # Convolutions. ResNet50 and Inception have more.


def find_picture_input(
    info: ModelInfo, bgr: bool, dynamic_size: tuple[int, int] | None
) -> PictureInput | None:
    """Finds how a model takes a picture, if it does. One that takes any size is given `dynamic_size`."""
    if len(info.inputs) != 1 or not info.inputs[0].dtype.startswith(NUMBER_TYPES):
        return None
    tensor = info.inputs[0]
    # A series of a few sensors' readings has three axes too.
    if len(tensor.shape) == 3 and tensor.shape[0] == 1 and tensor.shape[1] > 4 * tensor.shape[2]:
        return None
    least_side = 2 if len(tensor.shape) == 4 else 8
    for layout in _LAYOUTS.get(len(tensor.shape), ()):
        axes = dict(zip(layout, tensor.shape, strict=True))
        if {layout.index("H"), layout.index("W")} <= set(tensor.dynamic_axes) and axes["H"] <= 1:
            axes["W"], axes["H"] = dynamic_size or (DYNAMIC_SIDE, DYNAMIC_SIDE)
        if layout == "NHW" and axes["N"] == 3:
            continue
        if axes.get("C", 1) in (1, 3) and min(axes["H"], axes["W"]) >= least_side:
            if max(axes["H"], axes["W"]) > MAX_INPUT_SIDE:
                raise ModelError(
                    f"{info.path} takes pictures of {axes['W']}×{axes['H']}, past the limit of "
                    f"{MAX_INPUT_SIDE} a side; export it at a smaller size"
                )
            size = axes["W"], axes["H"]
            return PictureInput(
                tensor, layout, size, "gray" if axes.get("C", 1) == 1 else "bgr" if bgr else "rgb"
            )
    return None


@dataclass(frozen=True)
class Choice:
    """A scaling, the reason for it, and whether it is only a guess."""

    scaling: Scaling
    why: str
    guessed: bool = False


def choose_scaling(info: ModelInfo, picture: PictureInput, usual: Scaling) -> Choice:
    """Chooses the scaling by the input's type, metadata and first step, or else takes `usual`."""
    tensor, gray = picture.tensor, picture.channels == "gray"
    quantized, first = first_steps(info, tensor)
    if tensor.dtype in ("uint8", "int8") and not is_quantized(tensor):
        offset = 128.0 if tensor.dtype == "int8" else 0.0
        return Choice(Scaling((offset,), (1.0,)), f"the input is plain {tensor.dtype}")
    if is_quantized(tensor) and tensor.dtype != "int16" and (plain := _plain_range(tensor)):
        return Choice(whole_range(tensor), f"the input's quantization spans {_NAMES[plain]}")
    if stated := _from_metadata(tensor, gray):
        return Choice(stated, "the model's metadata says so")
    if tensor.dtype.startswith(("int", "uint")) and not is_quantized(tensor):
        return Choice(PIXELS, f"the input is plain {tensor.dtype}")
    if is_quantized(quantized):
        return _from_calibration(quantized, gray, usual)
    if first and (suited := _from_first_step(info, first)):
        return Choice(suited, f"the graph's first step suits {_NAMES[suited]}, so it is given that", True)
    return Choice(usual, f"the input is float with no metadata, so it is given {_NAMES[usual]}", guessed=True)


def usual_for_backbone(info: ModelInfo) -> Scaling:
    """Gives -1..1 for MobileNet and other stock networks, and 0..1 for a small plain one."""
    names = [operator.name for operator in info.operators]
    own = 0 < names.count("CONV_2D") < _FEWEST_STOCK_LAYERS and "DEPTHWISE_CONV_2D" not in names
    return UNIT if own else SIGNED


def _from_first_step(info: ModelInfo, first: Operator) -> Scaling | None:
    """Looks for a Rescaling layer, as a step of its own or folded into the first weights."""
    operands = (tensor_at(info, index) for index in first.inputs[:2])
    constant = next((each for each in operands if each and each.magnitude), None)
    if constant is None or not (size := constant.magnitude):
        return None
    match first.name:
        case "CONV_2D" | "FULLY_CONNECTED":
            return PIXELS if size * sqrt(prod(constant.shape[1:])) < _GAIN_FOR_PIXELS else None
        case "MUL" | "DIV":
            gain = size if first.name == "MUL" else 1 / size
            return PIXELS if gain < _GAIN_FOR_PIXELS else UNIT if gain > 1.5 else None
        case "ADD" | "SUB":  # Of the mean pixel.
            return PIXELS if size > 16 else UNIT if 0.1 < size < 0.7 else None
    return None


def _from_metadata(tensor: TensorInfo, gray: bool) -> Scaling | None:
    mean, std = tensor.mean or (), tensor.std or ()
    counts = {1} if gray else {1, 3}
    if {len(mean), len(std)} <= counts and all(std) and np.isfinite([*mean, *std]).all():
        return Scaling(mean, std)
    return None


def _from_calibration(tensor: TensorInfo, gray: bool, usual: Scaling) -> Choice:
    """Chooses by the range of the calibration pictures, which need not reach black and white."""
    low, high = real_range(tensor)
    spans = f"the input's quantization spans {low:.3g}..{high:.3g}"
    known = [PIXELS, UNIT, SIGNED] if gray else [PIXELS, UNIT, SIGNED, IMAGENET]
    if tensor.dtype == "int16":  # Always symmetric, so the low end says nothing.
        return Choice(PIXELS if high > 16 else UNIT if usual == PIXELS else usual, spans, guessed=True)
    nearest = min(known, key=lambda scaling: _distance(tensor, scaling))
    if (distance := _distance(tensor, nearest)) < 0.3:
        return Choice(nearest, f"{spans}, so it is given {_NAMES[nearest]}", guessed=distance > 0.05)
    return Choice(whole_range(tensor), f"{spans}, and black to white is spread over that", guessed=True)


def _plain_range(tensor: TensorInfo) -> Scaling | None:
    return next((each for each in (PIXELS, UNIT, SIGNED) if _distance(tensor, each) < 0.02), None)


def whole_range(tensor: TensorInfo) -> Scaling:
    """Gives the scaling that spreads black to white over all that a quantized input can hold."""
    low, high = real_range(tensor)
    std = 255 / (high - low)
    return Scaling((abs(low * std),), (std,))


def _distance(tensor: TensorInfo, scaling: Scaling) -> float:
    """How far the ends of the tensor's range are from black and white, as a share of the span."""
    ends, (low, high) = scaling.ends, real_range(tensor)
    return float(max(abs(low - ends.min()), abs(high - ends.max())) / np.ptp(ends))

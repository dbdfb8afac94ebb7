"""Whether a model's input is a picture, and how it is laid out."""

from edged.core.errors import ModelError
from edged.core.model import ModelInfo
from edged.core.picture_input import Layout, PictureInput

MAX_INPUT_SIDE = 4096
DYNAMIC_SIDE = 256  # For a model that takes any size. Networks halve five times, so a multiple of 32.
NUMBER_TYPES = ("float", "int8", "int16", "int32", "int64", "uint")  # How their names start.

_LAYOUTS: dict[int, tuple[Layout, ...]] = {4: ("NHWC", "NCHW"), 3: ("HWC", "NHW", "CHW")}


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

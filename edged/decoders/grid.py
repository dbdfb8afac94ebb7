"""Outputs that lie over the picture: masks, heat maps and pictures."""

from dataclasses import dataclass

import numpy as np

from edged.core.model import Tensor, TensorInfo, Tensors
from edged.core.picture_input import Placement
from edged.decoders.decoder import Evidence, ShapeMismatch


@dataclass(frozen=True)
class Grid:
    """The layout of an output that has a cell for each part of the picture."""

    tensor: TensorInfo
    channels: int
    channels_first: bool
    batched: bool
    stride: float  # Input pixels for each cell.

    def read(self, outputs: Tensors) -> Tensor:
        """Gives the stored values as rows × columns × channels."""
        values = outputs[self.tensor.name][0] if self.batched else outputs[self.tensor.name]
        return np.moveaxis(values, 0, 2) if self.channels_first else np.atleast_3d(values)

    def read_content(self, outputs: Tensors, placement: Placement) -> Tensor:
        """Gives them without the cells that lie on padding."""
        values = self.read(outputs)
        return values[placement.content_slices(values.shape[1], values.shape[0])]


def find_grid(evidence: Evidence, needed: str) -> Grid:
    """Finds the layout under which the only output has the proportions of the input."""
    tensor, picture = evidence.only_output(needed), evidence.needed_picture()
    layouts = {3: ("CHW", "HWC") if "CHW" in picture.layout else ("HWC", "CHW"), 2: ("HW",)}
    width, height = picture.size
    # Some graphs drop the batch axis of a batch of one.
    batched = "N" in picture.layout and tensor.shape[:1] == picture.tensor.shape[:1]
    for layout in layouts.get(len(tensor.shape) - batched, ()):
        axes = dict(zip(layout, tensor.shape[batched:], strict=True))
        if layout.index("H") + batched in tensor.dynamic_axes and axes["H"] <= 1:
            axes["W"], axes["H"] = picture.size  # Known only once it has run.
        in_proportion = abs(axes["W"] * height - axes["H"] * width) < max(width, height)
        if in_proportion and min(axes["W"], axes["H"]) > 1 and axes.get("C", 1) > 0:
            return Grid(tensor, axes.get("C", 1), layout == "CHW", batched, width / axes["W"])
    raise ShapeMismatch(needed)

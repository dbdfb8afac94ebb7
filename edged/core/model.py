"""What a model file says about itself, known without loading it into a runtime."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Tensor = NDArray[Any]
Tensors = dict[str, Tensor]  # By TensorInfo.name.

EDGETPU_OP = "edgetpu-custom-op"
DETECTION_OP = "TFLite_Detection_PostProcess"


@dataclass(frozen=True)
class TensorInfo:
    """The name, shape, type and quantization of a tensor, and what the metadata says of it."""

    name: str  # The signature's name where there is one. Unique among the inputs, or the outputs.
    index: int  # In the main subgraph.
    shape: tuple[int, ...]  # As stored: a dynamic axis is usually 1, and an output's shape may be empty.
    dtype: str  # As numpy names it.
    scale: float = 0.0  # 0 when not quantized.
    zero_point: int = 0
    dynamic_axes: tuple[int, ...] = ()
    magnitude: float | None = None  # A constant's root mean square, where a first operator or a MUL uses it.
    metadata_name: str | None = None
    mean: tuple[float, ...] | None = None  # Normalization from the metadata.
    std: tuple[float, ...] | None = None
    files: tuple[str, ...] = ()  # Those that the metadata ties to it. Some may never have been packed.


@dataclass(frozen=True)
class Operator:
    """One step of a graph, with the indices of the tensors that it takes and gives."""

    name: str  # A builtin's, such as SOFTMAX, or a custom op's own.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Anchors:
    """The boxes that a detector's outputs are offsets from, and how those offsets are coded."""

    boxes: Tensor  # Rows of centre x, centre y, width and height, in fractions of the input.
    scales: tuple[float, float, float, float]  # What the offsets of each were multiplied by.
    log_sizes: bool
    logit_scores: bool


@dataclass(frozen=True)
class ModelInfo:
    """Everything that is read from a model file."""

    path: Path
    sha256: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    operators: tuple[Operator, ...] = ()  # Of the main subgraph, in order.
    tensors: tuple[TensorInfo, ...] = ()  # Of the main subgraph, by index.
    custom_ops: tuple[str, ...] = ()  # Of every subgraph, less those that the runtimes have built in.
    signature: str | None = None
    stateful: bool = False  # It has variable tensors.
    files: Mapping[str, bytes] = field(default_factory=dict)  # From the zip archive at its end.
    anchors: Anchors | None = field(default=None, compare=False)  # From the metadata.
    random: bool = False  # Some subgraph draws random numbers, so its answers are meant to differ.

    @property
    def flex_ops(self) -> tuple[str, ...]:
        """The operators that only full TensorFlow can run."""
        return tuple(op for op in self.custom_ops if op.startswith("Flex"))

    @property
    def for_edgetpu(self) -> bool:
        """Whether it is compiled for the Edge TPU."""
        return EDGETPU_OP in self.custom_ops

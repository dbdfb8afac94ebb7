"""A model's labels, and a classifier's TFLITE_METADATA. Field numbers are those of metadata_schema.fbs."""

from collections.abc import Mapping, Sequence

import flatbuffers
import numpy as np

from edged.core.picture_input import PictureInput

_LABELS_FILE = "labels.txt"
_FEATURES, _IMAGE = 1, 2  # ContentProperties
_RGB, _GRAYSCALE = 1, 2  # ColorSpaceType
_NORMALIZATION = 1  # ProcessUnitOptions
_TENSOR_AXIS_LABELS = 2  # AssociatedFileType


def labels_file(labels: Sequence[str]) -> dict[str, bytes]:
    """The file to pack with a model, by its name."""
    return {_LABELS_FILE: "".join(f"{label}\n" for label in labels).encode()}


def classifier_metadata(picture: PictureInput) -> bytes:
    """Says how pixels are scaled, and which packed file names the classes."""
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

"""The flatbuffer named TFLITE_METADATA. Field numbers are those of metadata_schema.fbs."""

import math
from dataclasses import replace

import numpy as np

from edged.core.model import Anchors, TensorInfo
from edged.tflite.flatbuffer import Damaged, Flatbuffer, Table

_NORMALIZATION = 1

TensorInfos = tuple[TensorInfo, ...]


def read_metadata(
    data: bytes, inputs: TensorInfos, outputs: TensorInfos
) -> tuple[TensorInfos, TensorInfos, Anchors | None]:
    """Gives the inputs and outputs with the metadata's names, normalization and files, and its anchors."""
    try:
        # Some tools keep notes of their own under the same name.
        if data[4:8] != b"M001" or not (subgraphs := Flatbuffer(data).root().tables(3)):
            return inputs, outputs, None
        main = subgraphs[0]
        return _paired(inputs, main.tables(2)), _paired(outputs, main.tables(3)), _anchors(main)
    except Damaged:
        raise Damaged("its metadata cannot be read") from None


def _paired(tensors: TensorInfos, entries: list[Table]) -> TensorInfos:
    # Entries belong to tensors by position alone, so with another count none can be placed.
    return tuple(map(_described, tensors, entries)) if len(entries) == len(tensors) else tensors


def _described(tensor: TensorInfo, entry: Table) -> TensorInfo:
    files = tuple(file.text(0) for file in sorted(entry.tables(6), key=_label_rank))
    tensor = replace(tensor, metadata_name=entry.text(0) or None, files=files)
    for unit in entry.tables(4):
        if unit.number(0, "B") == _NORMALIZATION and (options := unit.table(1)):
            mean, std = options.numbers(0, "f"), options.numbers(1, "f")
            if mean and std and all(std) and all(map(math.isfinite, mean + std)):
                return replace(tensor, mean=mean, std=std)
    return tensor


def _label_rank(file: Table) -> int:
    """Orders label files: English display names, then those of no stated language, then translations."""
    locale = file.text(3).lower()
    return 0 if locale[:2] == "en" else 2 if locale else 1


def _anchors(subgraph: Table) -> Anchors | None:
    """Reads a MediaPipe detector's anchors. Field numbers are those of its ObjectDetectorOptions."""
    entry = next((each for each in subgraph.tables(9) if each.text(0) == "DETECTOR_METADATA"), None)
    if entry is None:
        return None
    options = Flatbuffer(entry.raw(1)).root()
    ssd, coding = options.table(1), options.table(2)
    listed = ssd.table(0) if ssd else None
    if not (listed and coding):
        return None
    boxes = listed.float_rows(0, columns=4)
    x, y, width, height = (coding.real(field) for field in range(6, 10))
    if not (np.isfinite(boxes).all() and all(0 < scale < np.inf for scale in (x, y, width, height))):
        raise Damaged("its anchors are impossible")
    return Anchors(boxes, (x, y, width, height), bool(coding.number(10, "B")), bool(coding.number(11, "B")))

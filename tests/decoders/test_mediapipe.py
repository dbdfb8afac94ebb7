import contextlib

import flatbuffers
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import ModelError
from edged.tflite.flatbuffer import Damaged, TooComplex
from edged.tflite.metadata import read_metadata
from tests.decoders.recipes import decoded, recipe_of, summary
from tests.support.models import Graph

ANCHORS = [(0, 0.25, 0.5, 0.5), (0.6, 0.4, 0.2, 0.4)]  # A 0 is left out of its table.


def table(builder, fields):
    """From field numbers to floats, booleans and offsets."""
    builder.StartObject(12)
    for number, value in fields.items():
        kind = {float: "Float32", bool: "Bool", int: "UOffsetTRelative"}[type(value)]
        getattr(builder, f"Prepend{kind}Slot")(number, value, 0)
    return builder.EndObject()


def vector(builder, offsets):
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def metadata(scales=(10.0, 20.0, 5.0, 4.0), logits=False):
    inner, outer = flatbuffers.Builder(), flatbuffers.Builder()
    anchors = vector(inner, [table(inner, dict(enumerate(map(float, each)))) for each in ANCHORS])
    ssd = table(inner, {0: table(inner, {0: anchors})})
    coding = table(inner, dict(enumerate([*scales, True, logits], 6)))
    inner.Finish(table(inner, {1: ssd, 2: coding}), b"V001")
    entry = {0: outer.CreateString("DETECTOR_METADATA"), 1: outer.CreateByteVector(bytes(inner.Output()))}
    subgraph = table(outer, {9: vector(outer, [table(outer, entry)])})
    outer.Finish(table(outer, {3: vector(outer, [subgraph])}), b"M001")
    return bytes(outer.Output())


def detector(path, **coding):
    graph = Graph()
    graph.input((1, 64, 64, 3))
    return graph.save(path, [graph.tensor((1, 2, 3)), graph.tensor((1, 2, 4))], metadata=metadata(**coding))


@pytest.mark.parametrize(("logits", "scores"), [(False, [0.9, 0.1, 0.75]), (True, [3, -2, np.log(3)])])
def test_boxes_are_offsets_from_anchors_and_the_background_is_no_object(path, logits, scores):
    # y, x, height, width: down by half the anchor, left by half, as high, and twice as wide.
    boxes = [[[0, 0, 0, 0], [0.5 * 20, -0.5 * 10, 0, np.log(2) * 5]]]
    outputs = [[[scores[0], scores[1], scores[1]], scores]], boxes
    prediction = decoded(detector(path, logits=logits), *outputs, labels=["background", "nut", "bolt"])
    assert summary(prediction) == [("bolt", 0.75, [0.3, 0.4, 0.7, 0.8])]
    assert decoded(path, *outputs, labels=["screw", "nut", "bolt"]).detections[0].label == "screw"


def test_impossible_scales_are_refused(path):
    with pytest.raises(ModelError, match="metadata cannot be read"):
        recipe_of(detector(path, scales=(0.0, 1.0, 1.0, 1.0)))


@given(st.lists(st.tuples(st.integers(8, len(metadata()) - 1), st.integers(0, 255)), max_size=6))
def test_damaged_anchors_are_read_or_refused(changes):
    data = bytearray(metadata())
    for at, value in changes:
        data[at] = value
    with contextlib.suppress(Damaged, TooComplex):
        *_, anchors = read_metadata(bytes(data), (), ())
        assert anchors is None or np.isfinite(anchors.boxes).all()

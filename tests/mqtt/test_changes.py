import numpy as np
import pytest

from edged.core.prediction import Detection, Prediction, Segment
from edged.outputs.mqtt.changes import differs


def person(x, score=0.8, track=1):
    return Prediction("detect", (Detection("person", 0, score, (x, 0, x + 0.2, 1), track=track),))


def pose(y):
    return Prediction("pose", (Detection("person", 0, 0.8, (0, 0, 1, 1), {"left_wrist": (0.5, y, 0.9)}),))


def road(share):
    return Prediction("segment", segments=(Segment("road", 1, share),))


def gray(shade):
    return Prediction("image", image=np.full((8, 8, 3), shade, np.uint8))


def raw(value):
    return Prediction("raw", tensors={"y": np.array([value, np.nan], np.float32)})


@pytest.mark.parametrize(
    ("published", "jitter", "change"),
    [
        (person(0.1), person(0.12, score=0.6), person(0.3)),
        (person(0.1), person(0.1), person(0.1, track=2)),
        (person(0.1), person(0.1), Prediction("detect")),
        (pose(0.8), pose(0.78), pose(0.2)),
        (road(0.4), road(0.42), road(0.5)),
        (gray(100), gray(98), gray(80)),
        (raw(20), raw(20.2), raw(25)),
    ],
)
def test_jitter_is_no_change(published, jitter, change):
    assert (differs(published, jitter), differs(published, change)) == (False, True)

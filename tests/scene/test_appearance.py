"""Colour histograms, from each kind of picture."""

import cv2
import numpy as np
import pytest

from edged.core.frame import Picture
from edged.scene.appearance import Appearance, colour_odds
from tests.scene.watching import BLUE, RED, appearance_of, painted, thing

ONE, OTHER = thing(0.2), thing(0.7, y=1.0)
RGB = painted((ONE, RED), (OTHER, BLUE))


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_an_object_has_its_own_colours_in_a_turned_yuv_picture(rotate):
    y, u, v = cv2.split(cv2.cvtColor(np.ascontiguousarray(np.rot90(RGB, rotate // 90)), cv2.COLOR_RGB2YUV))
    turned = Appearance(Picture((y, u[::2, ::2], v[::2, ::2]), rotate), lambda: y)
    boxes = [ONE.box, OTHER.box]
    odds = [
        [colour_odds(a, b) > 0 for b in turned.histograms(boxes)]
        for a in appearance_of(RGB).histograms(boxes)
    ]
    assert odds == [[True, False], [False, True]]

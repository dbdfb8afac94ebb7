import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.geometry import area, centre, distance_outside, enclosing, intersection, iou, share_inside

POINTS = st.tuples(st.integers(0, 20), st.integers(0, 20))


def test_boxes_that_overlap():
    a, b = (0, 0, 0.5, 0.5), (0.25, 0, 1, 0.5)
    assert (intersection(a, b), enclosing(a, b)) == ((0.25, 0, 0.5, 0.5), (0, 0, 1, 0.5))
    assert (iou(a, b), share_inside(a, b), centre(a)) == (0.25, 0.5, (0.25, 0.25))


@pytest.mark.parametrize("other", [(0.6, 0.6, 1, 1), (0.5, 0, 1, 1), (0.2, 0.2, 0.2, 0.2)])
def test_boxes_that_are_apart_or_empty_share_nothing(other):
    box = (0, 0, 0.5, 0.5)
    assert area(intersection(box, other)) == iou(box, other) == share_inside(other, box) == 0


@given(POINTS, st.lists(POINTS, min_size=3, max_size=8, unique=True))
def test_the_distance_from_any_polygon_agrees_with_opencv(point, polygon):
    inside_by = cv2.pointPolygonTest(np.array(polygon, np.float32), point, measureDist=True)
    assert distance_outside(point, polygon) == pytest.approx(max(0, -inside_by), abs=1e-4)

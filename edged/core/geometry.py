"""Points and boxes, as fractions of the whole upright frame with the origin at the top left."""

from collections.abc import Sequence
from math import hypot

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Size = tuple[int, int]  # width, height, in pixels
Polygon = Sequence[Point]
Mask = tuple[Polygon, ...]  # The areas of a camera that nobody is to see.

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


def area(box: Box) -> float:
    """A box's share of the frame, or 0 if it is empty."""
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def centre(box: Box) -> Point:
    """The middle of a box."""
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def intersection(a: Box, b: Box) -> Box:
    """The box that two boxes share. Its area is 0 if they do not meet."""
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def enclosing(a: Box, b: Box) -> Box:
    """The smallest box that holds both."""
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def widened(box: Box, margin: float) -> Box:
    """The box with this share of its width and height added on each side. It may reach beyond the frame."""
    x0, y0, x1, y1 = box
    dx, dy = margin * (x1 - x0), margin * (y1 - y0)
    return x0 - dx, y0 - dy, x1 + dx, y1 + dy


def bounding_box(polygon: Polygon) -> Box:
    """The smallest box that holds a polygon."""
    xs, ys = zip(*polygon, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def corners(box: Box) -> Polygon:
    """A box as a polygon."""
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def moved_into(box: Box, region: Box) -> Box:
    """The box, moved as little as it takes to lie inside the region, and cut where it is larger."""
    width, height = min(box[2] - box[0], region[2] - region[0]), min(box[3] - box[1], region[3] - region[1])
    x0, y0 = max(min(box[0], region[2] - width), region[0]), max(min(box[1], region[3] - height), region[1])
    return x0, y0, min(x0 + width, region[2]), min(y0 + height, region[3])


def iou(a: Box, b: Box) -> float:
    """Intersection over union: 1 for equal boxes, and 0 for boxes that do not overlap."""
    shared = area(intersection(a, b))
    return shared / (area(a) + area(b) - shared) if shared else 0.0


def share_inside(box: Box, region: Box) -> float:
    """The share of a box's area that lies inside a region."""
    shared = area(intersection(box, region))
    return shared / area(box) if shared else 0.0


def distance_to_segment(point: Point, start: Point, end: Point) -> float:
    """How far a point is from the nearest point of a line segment."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    px, py = point[0] - start[0], point[1] - start[1]
    along = min(1.0, max(0.0, (px * dx + py * dy) / (dx * dx + dy * dy))) if dx or dy else 0.0
    return hypot(px - along * dx, py - along * dy)


def is_convex(quadrilateral: Polygon) -> bool:
    """Whether the way round four corners turns to the same side at each."""
    ring = [*quadrilateral, *quadrilateral[:2]]
    turns = [
        (x1 - x0) * (y2 - y1) - (y1 - y0) * (x2 - x1)
        for (x0, y0), (x1, y1), (x2, y2) in zip(ring, ring[1:], ring[2:], strict=False)
    ]
    return min(turns) > 1e-9 or max(turns) < -1e-9


def distance_outside(point: Point, polygon: Polygon) -> float:
    """How far a point lies outside a polygon: 0 inside it and on its border."""
    x, y = point
    edges = list(zip(polygon, [*polygon[1:], polygon[0]], strict=True))
    crossings = sum(
        (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0) for (x0, y0), (x1, y1) in edges
    )
    return 0.0 if crossings % 2 else min(distance_to_segment(point, *edge) for edge in edges)

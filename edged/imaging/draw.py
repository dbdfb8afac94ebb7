"""A picture with what was found in it, for people to look at, and its JPEG."""

import colorsys
import math
import zlib
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from edged.config.camera import CameraConfig
from edged.core.events import Track
from edged.core.frame import Picture, Pixels
from edged.core.geometry import Box, Point
from edged.core.payloads import Json
from edged.core.prediction import Keypoint, Prediction, Segment
from edged.imaging.canvas import BLACK, WHITE, Canvas, Colour
from edged.imaging.fit import resize, to_rgb

MIN_SIDE = 320  # A smaller picture is enlarged, to give its labels room.
MIN_KEYPOINT_SCORE = 0.2
MAX_LEGEND = 8
MIN_HUE_GAP = 40  # Degrees between the colours of a mask.
ZONE: Colour = (80, 200, 255)
REGION: Colour = (255, 220, 80)
LINE: Colour = (255, 255, 255)

_LIMBS = (("eye", "ear"), ("shoulder", "elbow"), ("elbow", "wrist"), ("shoulder", "hip"))
_LEGS = (("hip", "knee"), ("knee", "ankle"))
_BONES = (
    *((f"{side}_{a}", f"{side}_{b}") for side in ("left", "right") for a, b in _LIMBS + _LEGS),
    *((f"left_{joint}", f"right_{joint}") for joint in ("shoulder", "hip")),
    *(("nose", f"{side}_eye") for side in ("left", "right")),
)

LOW_JPEG_QUALITY = 55
MIN_JPEG_SIDE = 160  # Of the longer side. A smaller picture would show nothing.


def draw(
    picture: Picture,
    prediction: Prediction | None = None,
    *,
    tracks: Sequence[Track] = (),
    camera: CameraConfig | None = None,
    state: Json | None = None,
    max_side: int = 1280,
) -> Pixels:
    """Draws a prediction on a new RGB picture. For an image model it gives that model's output, undrawn."""
    if prediction is not None and prediction.image is not None:
        output = Picture((prediction.image,))
        return to_rgb(output, size=_size_between(output.size, 1, max_side))
    canvas = Canvas(to_rgb(picture, size=_size_between(picture.size, MIN_SIDE, max_side)))
    prediction = prediction or Prediction("raw")
    segment_colours = _segment_colours(prediction.segments)
    if prediction.mask is not None:
        _overlay(canvas, prediction.mask, prediction.mask_box, segment_colours)
    if camera:
        _outline_areas(canvas, camera)
    _legend(canvas, prediction, segment_colours)
    _objects(canvas, prediction, tracks)
    if camera:
        _name_areas(canvas, camera, state or {})
    return canvas.pixels


def encode_jpeg(rgb: Pixels, quality: int = 80) -> bytes:
    """Encodes an RGB picture as a JPEG."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def colour_of(label: str) -> Colour:
    """Gives a label's colour, which is the same in every run, on every device and with every model."""
    return _colour(*_hue_and_saturation(label))


def _hue_and_saturation(label: str) -> tuple[int, float]:
    code = zlib.crc32(label.encode(errors="replace"))
    return code % 360, 0.5 + code // 360 % 3 * 0.12


def _colour(hue: int, saturation: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue / 360, saturation, 255)
    return round(red), round(green), round(blue)


def _size_between(size: tuple[int, int], min_side: int, max_side: int) -> tuple[int, int]:
    scale = min(max(*size, min_side), max_side) / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _objects(canvas: Canvas, prediction: Prediction, tracks: Sequence[Track]) -> None:
    """Detections, and in thin lines the confirmed tracks that this frame did not see."""
    seen = {found.track for found in prediction.detections}
    unseen = [track for track in tracks if track.number is not None and track.number not in seen]
    for track in unseen:
        canvas.box(track.box, colour_of(track.label), thin=True)
    for found in prediction.detections:
        colour = colour_of(found.label)
        canvas.box(found.box, colour, thin=bool(found.keypoints or found.outline))
        if found.outline:
            canvas.tint(found.outline, colour, 0.3)
            canvas.path([*found.outline, found.outline[0]], colour)
        _skeleton(canvas, found.keypoints or {}, colour)
    for found in prediction.detections:
        kind = f", {found.kind}" if found.kind else ""
        _name_object(canvas, found.box, found.label, found.track, f" {found.score:.0%}{kind}")
    for track in unseen:
        _name_object(canvas, track.box, track.label, track.number, "")


def _name_object(canvas: Canvas, box: Box, label: str, track: int | None, score: str) -> None:
    number = "" if track is None else f"#{track} "
    canvas.tag(f"{number}{label}{score}", box[:2], colour_of(label), above=True)


def _skeleton(canvas: Canvas, keypoints: Mapping[str, Keypoint], colour: Colour) -> None:
    joints = {name: (x, y) for name, (x, y, score) in keypoints.items() if score >= MIN_KEYPOINT_SCORE}
    for start, end in _BONES:
        if start in joints and end in joints:
            canvas.path([joints[start], joints[end]], colour)
    for joint in joints.values():
        canvas.dot(joint, WHITE)


def _overlay(canvas: Canvas, mask: Pixels, box: Box, segment_colours: dict[int, Colour]) -> None:
    x0, y0, x1, y1 = (np.clip(box, 0, 1) * ([canvas.width, canvas.height] * 2)).round()
    under = canvas.pixels[int(y0) : int(y1), int(x0) : int(x1)]
    if not under.size:
        return
    palette = np.zeros((256, 3), np.uint8)
    for class_id, colour in segment_colours.items():
        palette[class_id % 256] = colour
    colours = cv2.resize(palette[mask], under.shape[1::-1])
    under[:] = cv2.addWeighted(under, 0.55, colours, 0.45, 0)


def _segment_colours(segments: Sequence[Segment]) -> dict[int, Colour]:
    """Chooses a colour for each class of a mask. Of two in the legend that look alike, one is changed."""
    colours = {each.class_id: BLACK if _is_background(each) else colour_of(each.label) for each in segments}
    taken: list[int] = []
    for segment in sorted(segments[:MAX_LEGEND], key=lambda each: each.class_id):
        if _is_background(segment):
            continue
        hue, saturation = _hue_and_saturation(segment.label)
        if _hue_gap(hue, taken) < MIN_HUE_GAP:
            hue = max(range(0, 360, 10), key=lambda other: _hue_gap(other, taken))
        taken.append(hue)
        colours[segment.class_id] = _colour(hue, saturation)
    return colours


def _is_background(segment: Segment) -> bool:
    return segment.label.strip("_").lower() == "background" or (segment.class_id, segment.label) == (0, "0")


def _hue_gap(hue: int, others: Sequence[int]) -> int:
    return min((abs((hue - other + 180) % 360 - 180) for other in others), default=180)


def _legend(canvas: Canvas, prediction: Prediction, segment_colours: dict[int, Colour]) -> None:
    for rank, entry in enumerate(prediction.classes[:MAX_LEGEND]):
        canvas.tag(f"{entry.score:.0%} {entry.label}", (0, 0), BLACK if rank else colour_of(entry.label))
    for segment in prediction.segments[:MAX_LEGEND]:
        canvas.tag(f"{segment.share:.0%} {segment.label}", (0, 0), segment_colours[segment.class_id])


def _outline_areas(canvas: Canvas, camera: CameraConfig) -> None:
    for polygon in camera.ignore:
        canvas.tint(polygon, BLACK, 0.6)
    if camera.region:
        canvas.box(camera.region, REGION, thin=True)
    for zone in camera.zones.values():
        canvas.tint(zone.points, ZONE, 0.14)
        canvas.path([*zone.points, zone.points[0]], ZONE)
    for line in camera.lines.values():
        canvas.path(line.points, LINE)
        for end in line.points:
            canvas.dot(end, LINE)


def _name_areas(canvas: Canvas, camera: CameraConfig, state: Json) -> None:
    for polygon in camera.ignore:
        canvas.tag("ignored", _top_left(polygon), BLACK)
    if camera.region:
        canvas.tag("region", camera.region[:2], REGION)
    for name, zone in camera.zones.items():
        inside = state.get("zones", {}).get(name)
        facts = [
            state.get("zone_labels", {}).get(name),
            None if inside is None else str(sum(inside.values())),
        ]
        canvas.tag(f"{name}: {', '.join(filter(None, facts))}".rstrip(": "), _top_left(zone.points), ZONE)
    for name, line in camera.lines.items():
        crossed = state.get("lines", {}).get(name, {})
        ways = ("in", "out", "inside") if line.way_in else line.directions
        counts = ", ".join(f"{crossed[way]} {way}" for way in ways if way in crossed)
        canvas.tag(f"{name}: {counts}" if counts else name, _top_left(line.points), LINE, above=True)


def _top_left(points: Sequence[Point]) -> Point:
    return min(points, key=sum)


def encode_within(rgb: Pixels, max_bytes: int) -> bytes:
    """Encodes a JPEG, with less quality and then fewer pixels until it fits or is as small as is useful."""
    jpeg = encode_jpeg(rgb)
    if len(jpeg) > max_bytes:
        jpeg = encode_jpeg(rgb, LOW_JPEG_QUALITY)
    height, width = rgb.shape[:2]
    scale, least = 1.0, MIN_JPEG_SIDE / max(width, height)
    while len(jpeg) > max_bytes and scale > least:
        scale = max(least, scale * 0.95 * math.sqrt(max(0, max_bytes) / len(jpeg)))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        jpeg = encode_jpeg(resize(rgb, size), LOW_JPEG_QUALITY)
    return jpeg

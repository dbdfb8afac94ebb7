"""Checks that a camera's settings suit the models that it uses."""

from collections.abc import Iterator, Mapping

from edged.config.camera import CameraConfig
from edged.core.errors import KeyPath
from edged.core.geometry import Box, bounding_box
from edged.model.model import Model

_TRACKED = ("detect", "pose")


def camera_mistakes(camera: CameraConfig, models: Mapping[str, Model]) -> Iterator[tuple[KeyPath, str]]:
    """What is wrong with a camera's `classify`, `region`, `save` and `fps: on_command`, with the key."""
    named: dict[KeyPath, str] = {("classify", label): name for label, name in camera.classify.items()}
    named |= {
        ("zones", key, "classify"): zone.classify for key, zone in camera.zones.items() if zone.classify
    }
    for key, name in named.items():
        if (model := models[name]).task != "classify" or model.input_size is None:
            does = f"does {model.task}" if model.input_size else "takes no picture"
            yield key, f"this needs a classifier of pictures, and {name} {does}; `edged teach` makes one"
    first = models[camera.model or ""]
    if camera.classify and first.task not in _TRACKED:
        fix = "name a detector as the camera's model, or classify a zone"
        yield (
            ("classify",),
            f"this needs a model that finds objects, and {first.name} does {first.task}; {fix}",
        )
    if camera.zones_only and camera.region:
        yield ("region",), "this camera only classifies its zones, so a region has no effect; remove it"
    elif camera.region:
        yield from _outside_region(camera, camera.region)
    yield from _nothing_to_save(camera, first)
    if camera.on_command:
        for section in ("zones", "lines", "classify"):
            if getattr(camera, section):
                yield (section,), "with fps: on_command nothing is followed over time; use region, or an fps"


def _nothing_to_save(camera: CameraConfig, first: Model) -> Iterator[tuple[KeyPath, str]]:
    has_classifier = first.task == "classify" or camera.zone_classifiers or camera.classify
    has_events = not camera.on_command and (has_classifier or first.task in _TRACKED)
    if ((camera.save.pictures and not camera.record_commands) or camera.save.clips) and not has_events:
        cause = "with fps: on_command" if camera.on_command else f"as {first.name} does {first.task},"
        yield ("save",), f"pictures and clips are saved for events, and {cause} there are none; remove them"
    if camera.save.unsure and not has_classifier:
        yield ("save", "unsure"), "this saves a classifier's pictures, and the camera has none; remove it"


def _outside_region(camera: CameraConfig, region: Box) -> Iterator[tuple[KeyPath, str]]:
    shapes = {("lines", name): line.points for name, line in camera.lines.items()}
    shapes |= {("zones", name): zone.points for name, zone in camera.zones.items() if not zone.classify}
    for key, points in shapes.items():
        left, top, right, bottom = bounding_box(points)
        if right < region[0] or bottom < region[1] or left > region[2] or top > region[3]:
            fix = "give its points as fractions of the whole frame, or widen the region"
            yield key, f"it lies outside the camera's region, so it would count nothing; {fix}"

"""Decides what `private` and `mask` let out: of frames, of reports, and of the files saved earlier."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from edged.config.camera import CameraConfig
from edged.core.frame import Frame, Picture
from edged.core.geometry import Mask
from edged.core.payloads import Json
from edged.core.report import Report
from edged.imaging.mask import masked_frame

GROUND = 72  # A gray on which boxes and labels show well.
SERIES_NOTE = "media_series"  # In the event log.
MAX_SERIES = 256

Cameras = Mapping[str, CameraConfig]


def public_frame(frame: Frame, config: CameraConfig) -> Frame:
    """The frame as it may be shown, even if it is older than the config."""
    return ground(frame) if config.private else masked_frame(frame, config.mask)


def ground(frame: Frame) -> Frame:
    """A plain frame of the same size, to draw on."""
    return replace(frame, load=partial(_blank, frame.picture.size))


def public_report(report: Report, config: CameraConfig) -> Report:
    """The report as it may be shown. A model's own picture or segments would give the view away too."""
    if not config.private and config.mask in ((), report.frame.picture.mask):
        return report
    image = report.prediction.image
    blank = replace(
        report.prediction, image=None if image is None else np.full_like(image, GROUND), mask=None
    )
    return replace(report, frame=public_frame(report.frame, config), prediction=blank)


def series_tag(config: CameraConfig) -> str:
    """Ends the name of a saved file. A series is a camera's files of one source, rotation and mask."""
    return _digest((config.source.address, config.rotate, config.mask))[:6]


def follow_series(known: Json | None, cameras: Cameras) -> Json:
    """The note of all series, brought up to date with these cameras."""
    series = dict(known or {})
    for name, config in cameras.items():
        for tag in ("", series_tag(config)):  # The files of earlier releases have no tag.
            earlier = series.pop(key := f"{name}/{tag}", None)
            # The series that a camera saves to is its own again, whichever camera it has followed meanwhile.
            series[key] = earlier if earlier and not tag else _new_series(name, config, tag)
    return {key: _followed(each, cameras) for key, each in list(series.items())[-MAX_SERIES:]}


def still_to_mask(path: str, known: Json | None, cameras: Cameras) -> Mask | None:
    """What must be blanked before a file below media/ is shown. None if it may not be shown at all."""
    name, found = path.partition("/")[0], re.search(r"-[0-9a-f]{6}-([0-9a-f]{6})\.\w+$", path)
    tag = found[1] if found else ""
    series = (known or {}).get(f"{name}/{tag}") or (name in cameras and _new_series(name, cameras[name], tag))
    areas = _followed(series, cameras)["to_mask"] if series else None
    is_whole_picture = path.endswith(".jpg") and path.split("/")[1:2] != ["unsure"]
    if areas is None or (areas and not is_whole_picture):
        return None
    return tuple(tuple((x, y) for x, y in area) for area in areas)


def _new_series(name: str, config: CameraConfig, tag: str) -> Json:
    blank = list(map(_digest, config.mask)) if tag == series_tag(config) else []
    source = _digest(config.source.address)
    return {"camera": name, "source": source, "rotate": config.rotate, "blank": blank, "to_mask": []}


def _followed(series: Json, cameras: Cameras) -> Json:
    """The series under its camera's present rules. That is found by its source, or else by its name.

    The files of a camera that is gone keep their last rules, and no other camera can loosen them.
    """
    sources = {name: _digest(config.source.address) for name, config in cameras.items()}
    is_same = sources.get(series["camera"]) == series["source"]
    renamed = [] if is_same else [name for name in cameras if sources[name] == series["source"]]
    if not is_same and not renamed and _may_be_hidden(series, cameras):
        return series | {"to_mask": None}
    if not (names := renamed or [name for name in cameras if name == series["camera"]]):
        return series
    configs, blank = [cameras[name] for name in names], series["blank"]
    areas = [list(map(list, area)) for each in configs for area in each.mask if _digest(area) not in blank]
    is_refused = any(each.private or (areas and each.rotate != series["rotate"]) for each in configs)
    to_mask = None if is_refused else areas
    if not is_same and series["to_mask"] not in ([], to_mask):
        return series | {"to_mask": None}
    strictest = max(names, key=lambda name: (cameras[name].private, len(cameras[name].mask)))
    beside = [*sources, *sources.values()]
    return series | {"camera": strictest, "source": sources[strictest], "to_mask": to_mask, "beside": beside}


def _may_be_hidden(series: Json, cameras: Cameras) -> bool:
    """Whether a camera with a new name and a new source, which may be the series' own, hides any of it."""
    beside = series.get("beside", [series["camera"]])  # The names and sources when it was last found.
    return any(
        config.private or any(_digest(area) not in series["blank"] for area in config.mask)
        for name, config in cameras.items()
        if name not in beside and _digest(config.source.address) not in beside
    )


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


@lru_cache(maxsize=4)
def _blank(size: tuple[int, int]) -> Picture:
    return Picture((np.full((size[1], size[0], 3), GROUND, np.uint8),))

"""Blanks a camera's masked areas, in the planes from which everything else is made."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from edged.core.errors import InputError
from edged.core.frame import Frame, Picture, Pixels
from edged.core.geometry import Mask
from edged.imaging.fit import LETTERBOX_GRAY

_NO_COLOUR = 128


def masked_frame(frame: Frame, mask: Mask) -> Frame:
    """The frame with these areas blank. The work is done only if its picture is used."""
    return replace(frame, load=lambda: masked(frame.picture, mask)) if mask else frame


def masked(picture: Picture, mask: Mask) -> Picture:
    """The picture with these areas gray."""
    if not mask or picture.mask == mask:
        return picture
    planes = tuple(plane.copy() for plane in picture.planes)
    for plane, level in zip(planes, (LETTERBOX_GRAY, _NO_COLOUR, _NO_COLOUR), strict=False):
        paint(plane, mask, level, picture.rotate)
    return replace(picture, planes=planes, mask=mask)


def masked_jpeg(file: Path, mask: Mask) -> bytes:
    """A picture that edged has saved, with these areas gray."""
    if (bgr := cv2.imread(str(file))) is None:
        raise InputError(f"{file.name} is damaged")
    paint(bgr := np.asarray(bgr, np.uint8), mask, LETTERBOX_GRAY)
    return cv2.imencode(".jpg", bgr)[1].tobytes()


def paint(plane: Pixels, mask: Mask, level: int, rotate: int = 0) -> None:
    """Fills every pixel that an area touches. `rotate` would make the plane upright."""
    for polygon in mask:
        for _ in range(rotate // 90):
            polygon = tuple((y, 1 - x) for x, y in polygon)
        corners = [np.round(np.multiply(polygon, plane.shape[1::-1]) - 0.5).astype(np.int32)]
        cv2.fillPoly(plane, corners, (level,) * 3)
        cv2.polylines(plane, corners, True, (level,) * 3, 3)

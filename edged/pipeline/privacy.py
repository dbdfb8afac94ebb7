"""What may leave a camera as a picture. Every frame and report that leaves one passes through here."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from edged.config.camera import CameraConfig
from edged.core.frame import Frame, Picture
from edged.core.report import Report

GROUND = 72  # A gray on which boxes and labels show well.


def public_frame(frame: Frame, config: CameraConfig) -> Frame:
    """The frame as it may be shown. That of a `private` camera keeps its size, and no pixels."""
    return replace(frame, load=partial(_blank, frame.picture.size)) if config.private else frame


def public_report(report: Report, config: CameraConfig) -> Report:
    """The report as it may be shown. A model's own picture or mask would give a `private` view away too."""
    if not config.private:
        return report
    image = report.prediction.image
    blank = replace(
        report.prediction, image=None if image is None else np.full_like(image, GROUND), mask=None
    )
    return replace(report, frame=public_frame(report.frame, config), prediction=blank)


@lru_cache(maxsize=4)
def _blank(size: tuple[int, int]) -> Picture:
    return Picture((np.full((size[1], size[0], 3), GROUND, np.uint8),))

"""Undrawn pictures of a camera, a zone or tracked objects, for `edged collect`."""

from dataclasses import dataclass

from edged.config.schema import Config
from edged.core.errors import InputError, suggestion
from edged.core.frame import Frame
from edged.core.geometry import WHOLE, Box, bounding_box
from edged.core.report import Report
from edged.imaging.draw import encode_jpeg
from edged.imaging.fit import to_rgb
from edged.pipeline.classify.kinds import crop_around

JPEG_QUALITY = 92


@dataclass(frozen=True)
class Subject:
    """The part of a camera's view that a classifier would be given."""

    camera: str
    box: Box

    def jpeg(self, frame: Frame) -> bytes:
        """That part of a frame, at its own size."""
        return encode_jpeg(to_rgb(frame.picture, self.box), JPEG_QUALITY)


def object_jpegs(report: Report) -> list[bytes]:
    """Each tracked object of a report, cropped as a classifier with a square input would be given it."""
    size, tracked = report.frame.picture.size, (each for each in report.prediction.detections if each.track)
    return [
        Subject(report.camera, crop_around(each.box, size, (1, 1))).jpeg(report.frame) for each in tracked
    ]


def find_subject(config: Config, name: str) -> Subject:
    """What CAMERA or CAMERA.ZONE stands for."""
    camera_name, has_zone, zone = name.partition(".")
    if (camera := config.cameras.get(camera_name)) is None:
        hint = suggestion(camera_name, config.cameras) or f"; it has {', '.join(config.cameras) or 'none'}"
        raise InputError(f"the config has no camera named {camera_name!r}{hint}")
    if camera.private:
        raise InputError(
            f"the camera {camera_name} is private", fix="remove private: to collect its pictures"
        )
    if not has_zone:
        return Subject(camera_name, camera.region or WHOLE)
    if zone not in camera.zones:
        hint = suggestion(zone, camera.zones) or f"; it has {', '.join(camera.zones) or 'none'}"
        raise InputError(f"the camera {camera_name} has no zone named {zone!r}{hint}")
    return Subject(camera_name, bounding_box(camera.zones[zone].points))

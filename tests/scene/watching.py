"""Plays tables of boxes to a Scene."""

import cv2
import numpy as np

from edged.config.camera import CameraConfig
from edged.core.frame import Picture
from edged.core.geometry import WHOLE
from edged.core.prediction import Detection, Prediction
from edged.imaging.motion import thumbnail
from edged.scene.appearance import Appearance
from edged.scene.scene import Scene

EPOCH = 1_800_000_000.0
RED, BLUE = (220, 40, 40), (40, 60, 230)


def camera(**settings):
    """A short `gone_s` keeps the tables short. `tracking={}` gives the default."""
    return CameraConfig(source="rtsp://camera.test/stream", **{"tracking": {"gone_s": 2}} | settings)


def thing(x, y=0.8, width=0.1, height=0.3, label="person", score=0.8):
    """A detection that stands at x, y."""
    box = max(0.0, x - width / 2), max(0.0, y - height), min(1.0, x + width / 2), min(1.0, y)
    return Detection(label, 0, score, box)


def texture(seed, colour=(255, 255, 255), size=(320, 180)):
    """Random blotches of one colour, as RGB."""
    shades = cv2.resize(np.random.default_rng(seed).uniform(0.4, 1, (12, 16)), size, interpolation=0)
    return (shades[:, :, None] * colour).astype(np.uint8)


def painted(*things):
    """A gray street with detections drawn on it, each given with its colour."""
    rgb = texture(0, (150, 150, 150))
    for found, colour in things:
        x0, y0, x1, y1 = (round(edge * side) for edge, side in zip(found.box, (320, 180) * 2, strict=True))
        rgb[y0:y1, x0:x1] = texture(sum(colour), colour, (x1 - x0, y1 - y0))
    return rgb


def appearance_of(rgb, rotate=0):
    picture = Picture((rgb,), rotate)
    return Appearance(picture, lambda: thumbnail(picture))


def steps(start, end, count):
    return [start + (end - start) * step / (count - 1) for step in range(count)]


class Watcher:
    def __init__(self, fps=5, **settings):
        self.scene = Scene("cam", camera(**settings))
        self.fps, self.now_s, self.events = fps, -1 / fps, []

    def look(self, *detections, after_s=None, regions=(WHOLE,), rgb=None):
        self.now_s += 1 / self.fps if after_s is None else after_s
        appearance = None if rgb is None else appearance_of(rgb)
        shown, events = self.scene.update(
            Prediction("detect", detections), self.now_s, EPOCH + self.now_s, regions, appearance
        )
        self.events += events
        return shown.detections

    def hold(self, seconds, *detections, **how):
        for _ in range(round(seconds * self.fps)):
            shown = self.look(*detections, **how)
        return shown

    def walk(self, xs, **shape):
        for x in xs:
            self.look(thing(x, **shape))

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def story(self):
        return [" ".join(filter(None, (event.type, event.direction))) for event in self.events]

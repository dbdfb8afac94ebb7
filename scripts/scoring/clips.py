"""The real scenes, and what a replay of one scores."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from edged.config.camera import CameraConfig
from edged.config.model import ModelConfig
from edged.config.source import Source
from edged.core.events import Event
from edged.core.geometry import share_inside
from edged.core.prediction import Detection, Prediction
from edged.imaging.motion import thumbnail
from edged.model.model import Model
from edged.offline.crossings import DirectionScore, LineCrossing, compare, crossings_of
from edged.pipeline.replay import replay
from edged.scene.appearance import Appearance
from edged.scene.scene import Scene
from edged.sources.reader import Reader, read_to_end
from scripts.scoring.identities import idf1, read_tracks
from tests.support import needs
from tests.support.catalog import yolox_int8

MODELS = {
    "yolov8n": partial(needs.shared, "data/models/yolov8n_full_integer_quant_416.tflite"),
    "yolox": partial(needs.shared, "data/models/yolox_nano_fp16.tflite"),
    "yolox-int8": partial(yolox_int8, (416, 416)),
    "yolox-int8-wide": partial(yolox_int8, (416, 256)),
    "ssd": partial(needs.shared, needs.SSD),
}
SETS = ("scenes", "homes", "doors")  # Folders of the shared data, each with a truth.json.
TRUE_BOX_SCORE = 0.9


def model_config(name: str) -> ModelConfig:
    """One of the models. The published YOLOX has no labels of its own."""
    labels = {"labels": needs.shared("data/labels/coco_labels.txt")} if name == "yolox" else {}
    return ModelConfig(path=MODELS[name](), threads=1, **labels)


@dataclass(frozen=True)
class ClipScore:
    """What the replay of one clip got right and wrong."""

    crossings: list[DirectionScore]
    visits: list[tuple[float, float]]  # When each one that was announced began and ended.
    recrossed: int  # Tracks that crossed one line more than once.
    idf1: float | None
    watched: float  # The share of the clip.


class Clip:
    """One clip of a truth.json."""

    def __init__(self, name: str) -> None:
        self.set = next(each for each in SETS if name in _truth(each))
        self.truth, folder = _truth(self.set)[name], needs.shared(f"data/{self.set}")
        self._video = folder / self.truth["file"]
        published = self.truth.get("gt")
        self.tracks = read_tracks(folder / published, self.truth["size"]) if published else None

    def camera(self, **settings: object) -> CameraConfig:
        """The clip's own settings and lines, with any others."""
        lines = {name: {"points": line["points"]} for name, line in self.truth["lines"].items()}
        return CameraConfig(
            source=Source("file", str(self._video)), lines=lines, **self.truth["settings"] | settings
        )

    def score(self, model: Model, inference_ms: float = 0.0, **settings: object) -> ClipScore:
        """Replays the clip as `edged score` does."""
        events, frames = [], []
        for step in replay("c", self.camera(**settings), model, self._video, inference_ms):
            events += step.events
            if step.report and self.tracks:
                frames.append((self._true_boxes(step.position_s), _numbered(step.report.prediction)))
        true = [
            LineCrossing(position_s, name, direction)
            for name, line in self.truth["lines"].items()
            for direction, times in line["crossings"].items()
            for position_s in times
        ]
        crossed = Counter((event.track, event.line) for event in events if event.line)
        return ClipScore(
            compare(true, crossings_of(events)),
            self._visits(events),
            len({track for (track, _), count in crossed.items() if count > 1}),
            idf1(frames) if frames else None,
            step.watched_share,
        )

    def idf1_on_true_boxes(self, **settings: object) -> float:
        """Scores the tracker alone, by giving it the published boxes as detections."""
        config = self.camera(**settings)
        scene, frames = Scene("c", config), []
        for frame in read_to_end(Reader(config), self._video):
            true = self._true_boxes(frame.position_s)
            seen = Prediction("detect", tuple(Detection("person", 0, TRUE_BOX_SCORE, box) for _, box in true))
            appearance = Appearance(frame.picture, partial(thumbnail, frame.picture))
            frames.append(
                (true, _numbered(scene.update(seen, frame.position_s, 0.0, appearance=appearance)[0]))
            )
        return idf1(frames)

    def _visits(self, events: list[Event]) -> list[tuple[float, float]]:
        """The spans of the tracks, but for those that begin and end where the truth says nothing."""
        unscored = self.truth.get("unscored_box", (0, 0, 0, 0))
        left = {event.track: event for event in events if event.type == "left"}
        ends = [(event, left[event.track]) for event in events if event.type == "appeared"]
        return [
            (round(first.position_s, 1), round(last.position_s, 1))
            for first, last in ends
            if min(share_inside(first.box, unscored), share_inside(last.box, unscored)) < 0.99
        ]

    def _true_boxes(self, position_s: float) -> list:
        return self.tracks[round(position_s * self.truth["fps"])]


def clip_names(sets: Sequence[str] = SETS) -> list[str]:
    """The names of the clips in these sets."""
    return [name for each in sets for name in _truth(each)]


def _truth(folder: str) -> dict:
    return json.loads(needs.shared(f"data/{folder}/truth.json").read_text())["clips"]


def _numbered(prediction: Prediction) -> list:
    return [(found.track, found.box) for found in prediction.detections if found.track]

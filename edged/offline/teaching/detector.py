"""Teaches a detector from labelled frames, and tests it on frames that it was not taught on."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edged.config.camera import DEFAULT_THRESHOLD
from edged.config.model import ModelConfig
from edged.core.frame import Pixels
from edged.core.geometry import Size
from edged.core.model import Tensor
from edged.core.picture_input import Placement
from edged.decoders.boxes import sigmoid
from edged.decoders.centres import BOX, find_peaks
from edged.decoders.decoder import Context
from edged.offline.teaching.augmentation import varied
from edged.offline.teaching.detector_file import STRIDE, backbone, detector_file
from edged.offline.teaching.detector_head import NEAR, cell_targets, fit_detector_head
from edged.offline.teaching.examples import ADVISED_PICTURES
from edged.offline.teaching.frames import LabelledFrame, Trial
from edged.optimize.graph import Graph, write_graph
from edged.runtime.workers import Workers
from edged.tflite.model_file import read_model

OBJECT_SIDE = 48  # Pixels of the input: three cells.
MAX_INPUT_PIXELS = 640 * 480
MAX_COPIES, MAX_COPY_PIXELS = 900, 50_000_000  # Of all frames together. They bound the time.
LEAST_COPIES = 8  # Of each frame.
MAX_CELLS = 120_000  # Whose features are kept to train on.
FOLDS = 4
FEW_OBJECTS = 8  # Of a class.

Features = Callable[[Pixels], Tensor]  # Gives rows × columns × channels, as they are stored.


def input_size(frames: Sequence[LabelledFrame]) -> Size:
    """The size, in the frames' shape and within the limit, at which the usual object is OBJECT_SIDE wide."""
    shape = np.median([np.divide(frame.size, np.sqrt(np.prod(frame.size))) for frame in frames], axis=0)
    share = np.median(np.vstack([frame.boxes for frame in frames])[:, 2:].prod(axis=1))
    pixels = min(OBJECT_SIDE**2 / share, MAX_INPUT_PIXELS)
    width, height = (max(4, round(side * pixels**0.5 / STRIDE)) * STRIDE for side in shape)
    return width, height


def warnings(frames: Sequence[LabelledFrame], labels: Sequence[str]) -> Iterator[str]:
    """What in the frames will make for a poor detector."""
    size = input_size(frames)
    for number, label in enumerate(labels):
        boxes = np.vstack([frame.boxes[np.equal(frame.class_ids, number)] for frame in frames])
        if 0 < len(boxes) < FEW_OBJECTS:
            yield f"too few objects: {label} has {len(boxes)}; label about {ADVISED_PICTURES} that differ"
        elif len(boxes) and np.median((boxes[:, 2:] * size).prod(axis=1)) < STRIDE**2:
            yield f"{label} is too small to be found well; take frames with the camera's `region` around it"


def teach_detector(
    frames: Sequence[LabelledFrame],
    held_out: Sequence[LabelledFrame],
    labels: Sequence[str],
    base: ModelConfig,
    on_frame: Callable[[int, int], None],
) -> tuple[bytes, list[Trial]]:
    """Gives the model's file, and what it finds in the held-out frames. With none, it cross-validates."""
    size, random = input_size(frames), np.random.default_rng(0)
    graph = backbone(base.path, size)
    copies = max(min(MAX_COPIES, MAX_COPY_PIXELS // prod(size)) // len(frames), LEAST_COPIES)
    kept = min(MAX_CELLS // (copies * len(frames)), prod(size) // STRIDE**2)
    features = np.empty((len(frames) * copies * kept, graph.outputs[0].shape[3]), np.int8)
    targets = np.empty((len(features), BOX + len(labels)), np.float32)
    rows = np.arange(len(features)).reshape(len(frames), copies, kept)
    with _running(graph, base) as run:
        for number, frame in enumerate(frames):
            shown = varied(frame.rgb(size), frame.boxes * (size * 2), random)
            for place, (rgb, boxes) in zip(rows[number], shown, strict=False):
                grid = run(rgb)
                wanted = cell_targets(grid.shape[:2], boxes / STRIDE, frame.class_ids, len(labels))
                cells = _chosen(wanted, kept, random)
                features[place], targets[place] = grid.reshape(len(wanted), -1)[cells], wanted[cells]
            on_frame(number + 1, len(frames))

        head = fit_detector_head(features, targets, rows.ravel(), random)
        tests = [(frame, head) for frame in held_out]
        if not tests:
            folds = _folds(frames)
            heads = {
                fold: fit_detector_head(features, targets, rows[folds != fold].ravel(), random)
                for fold in np.unique(folds)
            }
            tests = [(frame, heads[fold]) for frame, fold in zip(frames, folds, strict=True)]
        trials, context = [], Context(Placement(), labels, DEFAULT_THRESHOLD)
        for frame, tested in tests:
            outputs = tested.outputs(run(frame.rgb(size)))
            trials.append(
                Trial(frame, find_peaks(sigmoid(outputs[..., BOX:]), outputs[..., :BOX], context).detections)
            )
    return detector_file(graph, head, features[random.choice(len(features), 4096)], labels), trials


def _chosen(targets: Tensor, count: int, random: Generator) -> Tensor:
    """Picks cells at random, up to half of them from those near an object."""
    order = random.random(len(targets))
    order[random.permutation(np.flatnonzero(targets[:, BOX:].max(axis=1) > NEAR))[: count // 2]] = -1
    return order.argsort()[:count]


def _folds(frames: Sequence[LabelledFrame]) -> Tensor:
    """Shares out the frames with objects. Neighbours stay together, since they often show one visit."""
    so_far = np.cumsum([bool(frame.class_ids) for frame in frames])
    return np.asarray(np.maximum(so_far - 1, 0) * FOLDS // so_far[-1])


@contextmanager
def _running(graph: Graph, base: ModelConfig) -> Iterator[Features]:
    """Runs the backbone in a worker. Its input spans black to white, as that of any quantized base does."""
    with tempfile.NamedTemporaryFile(suffix=".tflite") as file, Workers() as workers:
        (path := Path(file.name)).write_bytes(write_graph(graph))
        runner = workers.open(read_model(path), base.model_copy(update={"path": path}))
        runner.wait_ready()
        (picture,), (features,) = graph.inputs, graph.outputs
        yield lambda rgb: runner.submit({picture.name: rgb[None]}).result().tensors[features.name][0]

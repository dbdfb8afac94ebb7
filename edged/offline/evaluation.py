"""Scores a classifier or a detector on samples whose answers are known, and finds its best pixel range."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from edged.config.model import Normalization
from edged.core.errors import InputError
from edged.core.payloads import Json, rounded
from edged.core.picture_input import Scaling
from edged.core.prediction import Prediction
from edged.decoders.input_format import IMAGENET, PIXELS, SIGNED, UNIT
from edged.model.model import Model
from edged.offline.average_precision import AveragePrecision, ScoredBox, TrueBox
from edged.offline.inputs import OnError, read_inputs
from edged.offline.readers.arrays import Sample
from edged.offline.readers.yolo_dataset import YoloDataset
from edged.runtime.workers import Workers

UNKNOWN = "unknown"  # A taught classifier's last class, for what is unlike all its pictures.

CAFFE = Scaling((103.9, 116.8, 123.7), (1.0,))  # Keras's ResNet50 and VGG, which also want BGR.


class Confusion:
    """A confusion matrix, by true label and then by predicted label. Absent pairs take no room."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, truth: str, predicted: str) -> None:
        """Counts one sample."""
        self._counts[truth][predicted] += 1

    def summary(self) -> Json:
        """The accuracy, the figures of each class, and the matrix."""
        rows = dict(sorted(self._counts.items(), key=lambda row: (len(row[0]) * row[0].isdigit(), row[0])))
        predicted: Counter[str] = Counter()
        for row in rows.values():
            predicted.update(row)
        correct = sum(row[label] for label, row in rows.items())
        return {
            "samples": predicted.total(),
            "correct": correct,
            "accuracy": _share(correct, predicted.total()),
            "unknown": predicted[UNKNOWN],
            "per_class": {
                label: {
                    "samples": row.total(),
                    "correct": row[label],
                    "accuracy": _share(row[label], row.total()),
                    "precision": _share(row[label], predicted[label]),
                }
                for label, row in rows.items()
            },
            "confusion": {label: dict(row.most_common()) for label, row in rows.items()},
        }


def _share(part: int, whole: int) -> float | None:
    return rounded(part / whole) if whole else None


class DetectorScore:
    """A detector's mAP over the classes that it shares with a data set."""

    def __init__(self, model: Model, names: Sequence[str], origin: Path) -> None:
        self._names = names
        self._class_ids = _match_classes(model, names, origin)
        self._precision = AveragePrecision()
        self._labelled: set[int] = set()

    def add(self, truths: Sequence[TrueBox], prediction: Prediction) -> None:
        """Counts one picture."""
        self._labelled.update(truth.class_id for truth in truths)
        shared = set(self._class_ids.values())
        found = [
            ScoredBox(self._class_ids[each.class_id], each.score, each.box)
            for each in prediction.detections
            if each.class_id in self._class_ids
        ]
        self._precision.add([truth for truth in truths if truth.class_id in shared], found)

    def summary(self) -> Json:
        """The figures, and as `unscored` the labelled classes for which the model has no label."""
        unscored = sorted(self._labelled - set(self._class_ids.values()))
        # Two classes of one name would share a key.
        names = {
            number: name if self._names.count(name) == 1 else f"{name} ({number})"
            for number, name in enumerate(self._names)
        }
        return self._precision.summary(names) | {"unscored": [names[number] for number in unscored]}


def labelled_pictures(
    dataset: YoloDataset, model: Model, on_error: OnError, missing_is_empty: bool
) -> Iterator[tuple[list[TrueBox], Sample]]:
    """Each picture with its true boxes. One whose label file cannot be read is reported and left out."""
    for picture in dataset.pictures(on_error):
        try:
            truths = dataset.true_boxes(picture, missing_is_empty)
        except InputError as error:
            on_error(error)
            continue
        for _, sample in read_inputs([picture], model, on_error):
            yield truths, sample


def _match_classes(model: Model, names: Sequence[str], origin: Path) -> dict[int, int]:
    """The data set's class number for each of the model's: by name, or by number where either has none."""
    labels = model.recipe.labels
    if not labels or list(names) == [str(number) for number in range(len(names))] or labels == tuple(names):
        counts = (len(labels),) if labels else model.recipe.reader.classes.counts
        if counts and len(names) not in counts:
            raise InputError(
                f"{origin} has {len(names)} classes and the model {counts[0]}, and they cannot be matched "
                "by name; name the classes in `names`, and the model's with --labels"
            )
        return {number: number for number in range(len(names))}
    numbers = {label: names.index(name) for name, label in labels_by_name(names, labels).items()}
    if not numbers:
        raise InputError(
            f"{origin}: the model has none of its classes, such as {names[0]}; "
            f"if it was trained on them, add --labels {origin}"
        )
    return {class_id: numbers[label] for class_id, label in enumerate(labels) if label in numbers}


def rank_ranges(model: Model, figures: Json, score: Callable[[Model], Json]) -> list[Json]:
    """Each range's config keys with its accuracy or mAP50, best first. `figures` are those of the guess."""
    picture = model.recipe.picture
    assert picture
    usual = [SIGNED, UNIT, PIXELS, *([] if picture.channels == "gray" else [IMAGENET, CAFFE])]
    found = {picture.normalization: figures}
    for scaling in (each for each in usual if each not in found):
        keys: Json = {"normalize": Normalization(**asdict(scaling))}
        config = model.config.model_copy(update=keys | ({"channels": "bgr"} if scaling is CAFFE else {}))
        with Workers() as workers:
            (other := Model(model.name, config, workers)).wait_ready()
            found[scaling] = score(other)
    ranges = [
        {
            "keys": f"normalize: {scaling}" + ", channels: bgr" * (scaling is CAFFE),
            "score": each.get("accuracy") or each.get("map50") or 0.0,
        }
        for scaling, each in found.items()
    ]
    return sorted(ranges, key=lambda each: -each["score"])


def labels_by_name(names: Iterable[str], labels: Sequence[str]) -> dict[str, str]:
    """The label of each name that has one, in any letter case and with _ and - as spaces."""
    # ImageNet's labels list synonyms after a comma. An exact spelling wins over a loose one.
    spellings = {_loose(label.split(",")[0]): label for label in labels}
    spellings |= {_loose(label): label for label in labels} | {label: label for label in labels}
    return {name: label for name in names if (label := spellings.get(name) or spellings.get(_loose(name)))}


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()

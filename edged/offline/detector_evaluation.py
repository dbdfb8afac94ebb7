"""Runs a detector on a YOLO-format data set, and scores it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from edged.core.errors import InputError
from edged.core.payloads import Json
from edged.core.prediction import Prediction
from edged.model.model import Model
from edged.offline.average_precision import AveragePrecision, ScoredBox, TrueBox
from edged.offline.class_names import labels_by_name
from edged.offline.inputs import OnError, read_inputs
from edged.offline.readers.arrays import Sample
from edged.offline.readers.yolo_dataset import YoloDataset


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

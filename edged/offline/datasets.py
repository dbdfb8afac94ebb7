"""Samples with their true labels, from class folders or an .npz of x and y."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from edged.core.errors import InputError, suggestion
from edged.core.model import Tensor
from edged.model.model import Model
from edged.offline.evaluation import labels_by_name
from edged.offline.inputs import OnError, count_samples, read_inputs
from edged.offline.readers.arrays import Sample, bind
from edged.offline.readers.folders import entries, is_folder
from edged.offline.readers.numpy_arrays import read_numpy
from edged.offline.readers.yolo_dataset import SPLITS
from edged.offline.samples import checked, sample_inputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A classifier's samples, each with the label that it should get."""

    samples: Iterator[tuple[str, Sample]]
    count: int | None
    names: Mapping[str, str]  # What the data set calls the classes that the model only numbers.


def find_splits(path: Path) -> dict[str, Path]:
    """The folders train, val and test, if it has such. A class named train holds pictures, and no folders."""
    folders = filter(is_folder, entries(path) if is_folder(path) else ())
    splits = {SPLITS.get(each.name.lower(), ""): each for each in folders}
    if "train" in splits and sum(map(is_folder, entries(splits["train"]))) > 1:
        return splits
    if len(splits) > 1 and "" not in splits:
        raise InputError(f"{path} has splits with no class folders; export it as folders, or in YOLO format")
    return {}


def read_dataset(path: Path, model: Model, on_error: OnError) -> Dataset:
    """Opens a folder of class folders, or an .npz. Samples are read as they are asked for."""
    if not is_folder(path):
        return _from_arrays(path, model)
    folders = [entry for entry in entries(path) if is_folder(entry)]
    if not folders:
        raise InputError(f"{path} has no folders; put each class's samples in a folder named for it")
    labels = _match([folder.name for folder in folders], model, path)
    samples = (
        (labels[folder.name], sample)
        for folder in folders
        for _, sample in read_inputs([folder], model, on_error)
    )
    names = {} if model.labels else {label: name for name, label in labels.items()}
    return Dataset(samples, count_samples(folders, model), names)


def _from_arrays(path: Path, model: Model) -> Dataset:
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: no such folder; give a folder of class folders, or an .npz of x and y")
    # Keras keeps its data sets as x_train, y_train, x_test and y_test.
    arrays = {
        re.sub(r"(?i)^([xy])(_test)?$", lambda m: m[1].lower(), k): v for k, v in read_numpy(path).items()
    }
    if "y" not in arrays:
        raise InputError(f"{path} has no y; write it with numpy.savez(file, x=samples, y=classes)")
    truths = _true_labels(arrays.pop("y"), model, path)
    samples = bind(arrays, sample_inputs(model), bool(model.input_size), str(path))
    if len(samples) != len(truths):
        raise InputError(
            f"{path} has {len(samples)} samples in x and {len(truths)} in y; give each its class"
        )
    return Dataset(zip(truths, checked(samples, model, str(path)), strict=True), len(truths), {})


def _true_labels(y: Tensor, model: Model, path: Path) -> list[str]:
    classes = _class_names(model)
    if y.ndim == 2 and y.shape[1] == len(classes) and y.dtype.kind in "biuf":
        y = y.argmax(axis=1)
    if y.size != len(np.atleast_1d(y)):
        raise InputError(
            f"{path}: y has the shape {list(y.shape)}; give a class a row, or {len(classes)} one-hot columns"
        )
    if y.dtype.kind in "US":
        names = [
            name.decode(errors="replace") if isinstance(name, bytes) else name for name in y.ravel().tolist()
        ]
        labels = _match(sorted(set(names)), model, path)
        return [labels[name] for name in names]
    if y.dtype.kind not in "biuf" or not np.isin(y, np.arange(len(classes))).all():
        raise InputError(f"{path}: y must hold names, or the model's class numbers, 0 to {len(classes) - 1}")
    return [classes[int(number)] for number in y.flat]


def _class_names(model: Model) -> Sequence[str]:
    """The name that results give to each class, by its number."""
    count = max(model.recipe.reader.classes.counts, default=prod(model.info.outputs[0].shape))
    return model.recipe.labels or [str(number) for number in range(count)]


def _match(names: Sequence[str], model: Model, path: Path) -> dict[str, str]:
    """The model's label for each of the data set's class names, which come sorted."""
    classes = _class_names(model)
    by_name = labels_by_name(names, classes)
    if len(by_name) == len(names):
        return by_name
    if all(re.fullmatch(r"\d{1,9}", name) for name in names):
        if max(map(int, names)) >= len(classes):
            raise InputError(
                f"{path}: the model's class numbers are 0 to {len(classes) - 1}; rename {max(names, key=int)}"
            )
        return {name: classes[int(name)] for name in names}
    if model.labels:
        name = next(name for name in names if name not in by_name)
        hint = suggestion(name, classes) or "; name each class by its label or its number, or give --labels"
        raise InputError(f"{path}: the model has no label {name}{hint}")
    if len(names) != len(classes):
        raise InputError(
            f"{path} has {len(names)} classes, and the model {len(classes)} with no labels; "
            "give --labels, or name each class by its number"
        )
    order = ", ".join(f"{number} = {name!r}" for number, name in enumerate(names[:10]))
    log.info("the model has no labels, so the classes are taken in sorted order: %s", order)
    return dict(zip(names, classes, strict=True))

"""Trains a head on the examples, and reports how far it can be trusted."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from edged.core.payloads import Json
from edged.offline.evaluation import UNKNOWN, Confusion
from edged.offline.teaching.examples import ADVISED_PICTURES, Example
from edged.offline.teaching.head import Head, Novelty, best_sharpness, cross_validate, fit_head, fit_novelty

FEW_PICTURES = 10  # With fewer distinct ones, a class's accuracy is largely luck.
LEAST_ACCURACY = 0.75  # Of each class.


def train(examples: Sequence[Example], labels: Sequence[str]) -> tuple[Head, Novelty, Json]:
    """Returns the head, what it takes for unknown, and the cross-validated figures with any warnings.

    Only distinct pictures are cross-validated, since a copy of a picture would give its answer away.
    """
    embeddings = np.stack([each.embedding for each in examples])
    classes = np.array([each.class_id for each in examples])
    distinct = np.flatnonzero([each.is_distinct for each in examples])
    is_familiar = np.array([labels[each.class_id] != UNKNOWN for each in examples])
    held_out = cross_validate(embeddings[distinct], classes[distinct], is_familiar[distinct])
    tested = distinct[held_out.indices]
    novelty = fit_novelty(embeddings[is_familiar], held_out.distances[is_familiar[tested]])

    confusion, wrong = Confusion(), []
    for index, logits, distance in zip(tested, held_out.logits, held_out.distances, strict=True):
        label = labels[classes[index]]
        predicted = UNKNOWN if distance > novelty.radius else labels[logits.argmax()]
        confusion.add(label, predicted)
        if predicted != label:
            wrong.append({"input": str(examples[index].path), "label": label, "predicted": predicted})
    scores = confusion.summary()
    per_class = {
        label: {
            "samples": int(np.count_nonzero(classes == number)),
            "distinct": int(np.count_nonzero(classes[distinct] == number)),
            "accuracy": scores["per_class"].get(label, {}).get("accuracy"),
        }
        for number, label in enumerate(labels)
    }
    report = {
        "samples": len(examples),
        "labels": list(labels),
        "accuracy": scores["accuracy"],
        "tested": scores["samples"],
        "correct": scores["correct"],
        "unknown": scores["unknown"],
        "per_class": per_class,
        "wrong": wrong,
        "warnings": [*_too_few(per_class), *_confused(scores)],
    }

    # A group of near-duplicates weighs as much as one picture.
    sizes = Counter((each.class_id, each.group) for each in examples)
    shares = np.array([1 / sizes[each.class_id, each.group] for each in examples])
    head = fit_head(embeddings, classes, shares, best_sharpness(held_out.logits, classes[tested]))
    return head, novelty, report


def _too_few(per_class: Json) -> Iterator[str]:
    for label, figures in per_class.items():
        if figures["distinct"] < FEW_PICTURES:
            count, distinct = figures["samples"], figures["distinct"]
            if distinct == 1:
                cause = f"the {count} of {label} are all nearly the same, so that class could not be tested"
            elif distinct < count:
                cause = f"only {distinct} of the {count} of {label} differ, so its accuracy says little"
            else:
                cause = f"{label} has {count}, so its accuracy says little"
            yield f"too few pictures: {cause}; give {ADVISED_PICTURES} that differ, as in other light"


def _confused(scores: Json) -> Iterator[str]:
    told = set()
    for label, row in scores["confusion"].items():
        if scores["per_class"][label]["accuracy"] < LEAST_ACCURACY:
            other = next(name for name in row if name != label)  # The commonest mistake comes first.
            if frozenset((label, other)) not in told:
                told.add(frozenset((label, other)))
                yield (
                    f"{label} and {other} cannot be told apart reliably: {row[other]} of {sum(row.values())} "
                    f"pictures of {label} were taken for {other}; check that each picture is in the right "
                    "folder, crop them to the part that differs, or add more"
                )

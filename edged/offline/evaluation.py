"""A classifier's score on samples whose classes are known."""

from collections import Counter, defaultdict

from edged.core.payloads import Json, rounded

UNKNOWN = "unknown"  # A taught classifier's last class, for what is unlike all its pictures.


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

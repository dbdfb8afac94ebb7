"""A classifier's head: a linear layer fitted by ridge regression, and a test for unfamiliar pictures."""

from dataclasses import dataclass

import numpy as np

from edged.core.model import Tensor

FOLDS = 5
_SHARPNESSES = np.geomspace(0.5, 40, 60)
_USUAL_SHARPNESS = 5.0  # For when there are too few pictures to measure it.

MAX_EXEMPLARS = 256  # 1 MB of the file, with the default base.
USUAL_QUANTILE = 0.9  # Of the examples' distances. One stray picture must not widen the radius.
RADIUS_FACTOR = 1.5  # New pictures stray further than those of one sitting.
LEAST_RADIUS = 0.2  # However alike the examples are, other light moves a picture this far.
STEEPNESS = 8.0  # In logits for each radius, so that the scores of familiar pictures stay as they are.


@dataclass(frozen=True)
class Head:
    """Logits are `weights @ embedding + bias`, for an embedding of length 1."""

    weights: Tensor  # A row for each class.
    bias: Tensor


@dataclass(frozen=True)
class HeldOut:
    """What cross-validation says of each picture that it could test."""

    indices: Tensor
    logits: Tensor
    distances: Tensor  # The cosine distance to the nearest familiar picture of the other folds.


def fit_head(embeddings: Tensor, classes: Tensor, shares: Tensor, sharpness: float = 1.0) -> Head:
    """Fits each class's score to 1 for its own pictures and 0 for the others, times `sharpness`.

    Every class weighs the same, and within a class each picture weighs as its share says.
    """
    totals = np.bincount(classes, shares)
    weights = shares / totals[classes] * shares.sum() / len(totals)
    centre = np.average(embeddings, axis=0, weights=weights)
    roots = np.sqrt(weights)[:, None]
    rows, targets = (embeddings - centre) * roots, (np.eye(len(totals))[classes] - 1 / len(totals)) * roots
    gram = rows @ rows.T
    # The penalty is the embeddings' own variance, so it suits steady views as well as varied ones.
    gram[np.diag_indices_from(gram)] += max(np.trace(gram) / weights.sum(), 1e-9)
    solution = np.linalg.solve(gram, targets).T @ rows * sharpness
    return Head(solution, -solution @ centre)


def cross_validate(embeddings: Tensor, classes: Tensor, is_familiar: Tensor) -> HeldOut:
    """Scores each picture by a head that was fitted without it.

    A fold is a run of neighbours in each class, since pictures taken in a row tend to be alike.
    A class's only picture cannot be held out, and is not tested.
    """
    folds = np.full(len(classes), -1)
    for number, count in enumerate(np.bincount(classes)):
        if count > 1:
            folds[classes == number] = np.arange(count) * FOLDS // count
    logits, distances = np.zeros((len(classes), classes.max() + 1)), np.zeros(len(classes))
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        head = fit_head(embeddings[~held], classes[~held], np.ones(np.count_nonzero(~held)))
        logits[held] = embeddings[held] @ head.weights.T + head.bias
        distances[held] = 1 - (embeddings[held] @ embeddings[~held & is_familiar].T).max(axis=1)
    return HeldOut(np.flatnonzero(folds >= 0), logits[folds >= 0], distances[folds >= 0])


def best_sharpness(logits: Tensor, classes: Tensor) -> float:
    """The factor that makes the softmax of held-out logits as sure as it is right (temperature scaling).

    The targets are smoothed as in Platt scaling, so that a few right answers do not make it certain.
    """
    count, width = logits.shape
    if not count:
        return _USUAL_SHARPNESS
    targets = (np.eye(width)[classes] * count + 1) / (count + width)

    def loss(sharpness: float) -> float:
        scaled = logits * sharpness
        return float(-(targets * (scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True))).sum())

    return float(min(_SHARPNESSES, key=loss))


@dataclass(frozen=True)
class Novelty:
    """A picture is unknown if its cosine distance from every exemplar is over the radius."""

    exemplars: Tensor  # A row of length 1 for each.
    radius: float


def fit_novelty(embeddings: Tensor, distances: Tensor) -> Novelty:
    """`distances` are those of held-out examples from the nearest of the others."""
    usual = float(np.quantile(distances, USUAL_QUANTILE)) if len(distances) else 0.0
    return Novelty(_farthest_points(embeddings), max(LEAST_RADIUS, RADIUS_FACTOR * usual))


def _farthest_points(embeddings: Tensor) -> Tensor:
    """At most MAX_EXEMPLARS rows, each the least like those before it, so that no kind of picture is lost."""
    chosen, nearest = [], np.full(len(embeddings), -np.inf)
    for _ in range(min(MAX_EXEMPLARS, len(embeddings))):
        chosen.append(embeddings[nearest.argmin()])
        nearest = np.maximum(nearest, embeddings @ chosen[-1])
    return np.stack(chosen)

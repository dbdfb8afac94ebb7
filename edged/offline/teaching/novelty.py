"""Tells a picture that is unlike all the examples, by the cosine to its nearest one."""

from dataclasses import dataclass

import numpy as np

from edged.core.model import Tensor

MAX_EXEMPLARS = 256  # 1 MB of the file, with the default base.
USUAL_QUANTILE = 0.9  # Of the examples' distances. One stray picture must not widen the radius.
RADIUS_FACTOR = 1.5  # New pictures stray further than those of one sitting.
LEAST_RADIUS = 0.2  # However alike the examples are, other light moves a picture this far.
STEEPNESS = 8.0  # In logits for each radius, so that the scores of familiar pictures stay as they are.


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

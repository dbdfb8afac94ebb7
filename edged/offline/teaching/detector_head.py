"""A detector's head: a network of two layers that looks at the features of one cell, and its training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edged.core.model import Tensor
from edged.decoders.boxes import sigmoid
from edged.decoders.centres import BOX

HIDDEN = 32
ROUNDS, STEPS, BATCH = 4, 200, 256
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 0.004, 0.1, 0.2
NEAR = 0.05  # A cell with more heat than this is near an object.
_CHUNK = 2048  # Cells that are held as floats at a time.


class DetectorHead(NamedTuple):
    """Gives a box, as the decoder reads it, and then a logit for each class."""

    first: Tensor  # Features × hidden.
    first_bias: Tensor
    second: Tensor  # Hidden × outputs.
    second_bias: Tensor

    def hidden(self, features: Tensor) -> Tensor:
        """The first layer's output."""
        return np.asarray(np.maximum(features @ self.first + self.first_bias, 0))

    def outputs(self, features: Tensor) -> Tensor:
        """The second layer's output."""
        return np.asarray(self.hidden(features) @ self.second + self.second_bias)


def cell_targets(grid: tuple[int, ...], boxes: Tensor, class_ids: Sequence[int], classes: int) -> Tensor:
    """What a head should give in each cell: the nearest object's box, and a Gaussian around each centre.

    The boxes are x, y, width and height, in cells. A copy that is all clutter has none.
    """
    targets = np.zeros((*grid, BOX + classes), np.float32)
    rows, columns = np.indices(grid) + 0.5
    for (x, y, width, height), class_id in zip(boxes, class_ids, strict=False):
        spread = max(np.sqrt(width * height) / 4, 0.6)
        heat = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * spread**2))
        heat = np.minimum(1.3 * heat, 1)  # So that a centre between two cells scores as one in a cell does.
        box = np.dstack(np.broadcast_arrays(x - columns, y - rows, np.log(width), np.log(height)))
        is_nearest = heat > targets[..., BOX:].max(axis=2)
        targets[is_nearest, :BOX] = box[is_nearest]
        targets[..., BOX + class_id] = np.maximum(targets[..., BOX + class_id], heat)
    return targets.reshape(-1, BOX + classes)


def fit_detector_head(features: Tensor, targets: Tensor, cells: Tensor, random: Generator) -> DetectorHead:
    """Trains a head on these rows of the stored features, by AdamW.

    Nearly all cells are background, so each round draws most on those that the head takes for an object.
    """
    sample = features[random.choice(cells, _CHUNK)].astype(np.float32)
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + sample.std() / 2 + 1e-3
    is_near = targets[cells, BOX:].max(axis=1) > NEAR
    near, far = cells[is_near], cells[~is_near]
    head = DetectorHead(
        random.standard_normal((len(mean), HIDDEN), np.float32) / len(mean) ** 0.5,
        np.zeros(HIDDEN, np.float32),
        np.zeros((HIDDEN, targets.shape[1]), np.float32),
        np.r_[targets[near, :BOX].mean(axis=0), [-2] * (targets.shape[1] - BOX)].astype(np.float32),
    )

    def for_stored() -> DetectorHead:
        first = head.first / spread[:, None]
        return head._replace(first=first, first_bias=head.first_bias - mean @ first)

    moments = [np.zeros((2, *each.shape), np.float32) for each in head]
    for step in range(ROUNDS * STEPS):
        if step % STEPS == 0:
            parts = np.array_split(far, len(far) // _CHUNK + 1)
            logits = np.hstack([for_stored().outputs(features[part])[:, BOX:].max(axis=1) for part in parts])
            odds = sigmoid(logits).astype(float)
            odds += odds.mean()
            hard = random.choice(far, (STEPS, BATCH * 3 // 4), p=odds / odds.sum())
            draws = np.hstack([hard, random.choice(near, (STEPS, BATCH // 4))])
        batch = draws[step % STEPS]
        given = (features[batch] - mean) / spread
        given *= (random.random(len(mean), np.float32) > DROPOUT) / np.float32(1 - DROPOUT)
        rate = LEARNING_RATE * min(step / 50, 1 - step / (ROUNDS * STEPS))
        for weights, slope, (speed, power) in zip(
            head, _gradients(head, given, targets[batch]), moments, strict=True
        ):
            speed += 0.1 * (slope - speed)
            power += 0.01 * (slope**2 - power)
            weights -= rate * (speed / (np.sqrt(power) + 1e-8) + WEIGHT_DECAY * (weights.ndim > 1) * weights)
    return for_stored()


def _gradients(head: DetectorHead, features: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """Those of the heat's cross-entropy, and of the boxes' squared error where there is heat."""
    hidden = head.hidden(features)
    errors = hidden @ head.second + head.second_bias
    errors[:, BOX:] = sigmoid(errors[:, BOX:])
    errors -= targets
    errors[:, :BOX] *= targets[:, BOX:].max(axis=1, keepdims=True)
    back = (errors @ head.second.T) * (hidden > 0)
    return features.T @ back, back.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)

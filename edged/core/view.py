"""Whether a camera sees what it should, and its memory of what that is."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from edged.core.payloads import Json

View = Literal["ok", "dark", "blurred", "moved", "covered", "frozen"]
VIEWS: tuple[View, ...] = get_args(View)

WIDTH, HEIGHT = 160, 90  # Every picture is squeezed to this, so a change of its size changes nothing.
Edges = NDArray[np.float32]  # HEIGHT × WIDTH × 2.


@dataclass(frozen=True)
class ViewStatus:
    """A camera's view, and the position in its stream at which it began."""

    view: View = "ok"
    position_s: float = 0

    @property
    def payload(self) -> Json:
        """The message on the camera's `view` topic."""
        return {"view": self.view, "position_s": round(self.position_s, 3)}


@dataclass(frozen=True, eq=False)
class ReferenceView:
    """The right view, as a running mean of samples. What comes and goes averages out of it."""

    edges: Edges
    sharpness: float
    match: float  # How well a sample usually correlates with `edges`.
    samples: int

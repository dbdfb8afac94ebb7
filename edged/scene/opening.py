"""Whether an object was already there when the camera was first looked at."""

from collections.abc import Sequence

from edged.scene.appearance import Appearance
from edged.scene.parking import AWAY, shift
from edged.scene.timing import Sighting

FIRST_FRAMES_S = 0.5  # A detector may miss what is there in a frame or two.
TRUSTED_S = 60.0  # Later, a car in the same place as in the first frame may have gone and come back.


class Opening:
    """The first frame after a start or an interruption."""

    def __init__(self, position_s: float, appearance: Appearance | None) -> None:
        self._position_s = position_s
        self._thumbnail = None if appearance is None else appearance.thumbnail

    def showed(self, sightings: Sequence[Sighting], appearance: Appearance | None) -> bool:
        """Whether the object of these sightings stands still, and stood there then."""
        first, last = sightings[0], sightings[-1]
        late_s = first.moment.position_s - self._position_s
        if shift(first.box, last.box) >= AWAY or late_s > TRUSTED_S:
            return False
        if late_s <= FIRST_FRAMES_S:
            return True
        then = self._thumbnail
        return bool(appearance and then is not None and appearance.template(last.box).matches(then))

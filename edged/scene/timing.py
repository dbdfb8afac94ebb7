"""Time as the scene counts it: in seconds of the stream, from one inferred frame to the next."""

from typing import NamedTuple

from edged.core.geometry import Box

LONG_GAP_S = 1.25  # Frames further apart than this do not show what happened between them.
ONSET_S = 0.5  # How long before a frame after such a gap a change is taken to have begun.
SLACK = 0.9  # Frames come a little early or late, and that must not cost a whole further frame.
PATIENCE_S = 1.5  # How long after `confirm_s` an open question still asks for more inferences.


class Moment(NamedTuple):
    """A frame's place in its stream, and on the wall clock."""

    position_s: float
    time: float


class Sighting(NamedTuple):
    """Where an object was seen in one frame."""

    moment: Moment
    box: Box
    score: float

    def earlier(self, seconds: float) -> "Sighting":
        """The same, dated to a moment before its frame."""
        return self._replace(moment=Moment(self.moment.position_s - seconds, self.moment.time - seconds))


def has_lasted(seconds: float, needed_s: float) -> bool:
    """Whether a time is as long as is needed, give or take the frames' jitter."""
    return seconds >= SLACK * needed_s

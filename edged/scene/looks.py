"""Time as the scene counts it. What happened while nobody looked is evidence of nothing."""

from typing import NamedTuple

from edged.core.geometry import Box

LONG_GAP_S = 1.25  # Looks further apart than this do not show what happened between them.
GLANCE_S = 0.5  # What a look after such a gap counts for.
SLACK = 0.9  # Frames come a little early or late, and that must not cost a whole further frame.
PATIENCE_S = 1.5  # How long after `confirm_s` an open question still asks for more looks.


class Moment(NamedTuple):
    position_s: float
    time: float


class Sighting(NamedTuple):
    moment: Moment
    box: Box
    score: float


def watched_s(gap_s: float) -> float:
    return GLANCE_S if gap_s > LONG_GAP_S else max(gap_s, 0.0)


def has_lasted(seconds: float, needed_s: float) -> bool:
    return seconds >= SLACK * needed_s

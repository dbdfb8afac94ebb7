"""Compares the line crossings of a replay with true ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edged.core.events import Event
from edged.core.payloads import Json, rounded

TOLERANCE_S = 1.5


class LineCrossing(NamedTuple):
    """One crossing, true or counted."""

    position_s: float
    line: str
    direction: str


@dataclass(frozen=True)
class DirectionScore:
    """The crossings of one line in one direction. `missed` and `extra` are times without a match."""

    line: str
    direction: str
    true: int
    counted: int
    missed: list[float]
    extra: list[float]


def crossings_of(events: Iterable[Event]) -> list[LineCrossing]:
    """The crossings among events."""
    return [LineCrossing(e.position_s, e.line, e.direction) for e in events if e.line and e.direction]


def compare(true: Sequence[LineCrossing], counted: Sequence[LineCrossing]) -> list[DirectionScore]:
    """Matches crossings one to one, on the same line and in the same direction, within the tolerance."""
    scores = []
    for way in sorted({crossing[1:] for crossing in (*true, *counted)}):
        a, b = (sorted(each.position_s for each in side if each[1:] == way) for side in (true, counted))
        scores.append(DirectionScore(*way, len(a), len(b), *_unmatched(a, b)))
    return scores


def totals(scores: Sequence[DirectionScore]) -> Json:
    """The figures over all lines and directions. A share of nothing is null."""
    true, counted = sum(each.true for each in scores), sum(each.counted for each in scores)
    matched = true - sum(len(each.missed) for each in scores)
    return {
        "true": true,
        "counted": counted,
        "count_error": sum(abs(each.counted - each.true) for each in scores),
        "precision": rounded(matched / counted) if counted else None,
        "recall": rounded(matched / true) if true else None,
    }


def _unmatched(true: list[float], counted: list[float]) -> tuple[list[float], list[float]]:
    """The true and the counted times that find no partner. On sorted times, greedy pairing is optimal."""
    missed, extra, i, j = [], [], 0, 0
    while i < len(true) and j < len(counted):
        if abs(true[i] - counted[j]) <= TOLERANCE_S + 1e-9:
            i, j = i + 1, j + 1
        elif true[i] < counted[j]:
            missed.append(true[i])
            i += 1
        else:
            extra.append(round(counted[j], 3))
            j += 1
    return missed + true[i:], extra + [round(time, 3) for time in counted[j:]]

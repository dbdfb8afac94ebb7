"""Which faults come, and for how long: the same for the same seed."""

import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from scripts.soaking.faults import BY_PART, DEATHS, ONLY_IN_LAST_LIFE, OVER_AT_ONCE, damage_state, kill_worker

MORTAL_SHARE = 0.35  # edged is killed only in this first part, so that the rest is one long life.
PAIRS_A_ROUND = 4


@dataclass(frozen=True)
class Episode:
    faults: tuple[Callable, ...]
    seconds: float
    seed: int

    def __str__(self) -> str:
        names = " + ".join(fault.__name__.replace("_", " ") for fault in self.faults)
        return f"{names} for {self.seconds:.1f} s" if self.seconds else names


def plan(seed: int, count: int, longest_s: float, only: str = "") -> list[Episode]:
    """In the mortal part, every third episode ends a life of edged. `only` is a pattern for their names."""
    chance = random.Random(seed)
    others = chain.from_iterable(_rounds(chance, _everything_else, only))
    deaths = chain.from_iterable(_rounds(chance, lambda _: list(DEATHS), only))
    episodes = []
    for index in range(count):
        if index == math.ceil(count * MORTAL_SHARE):
            faults = (kill_worker,)  # The first workers share memory, which their successors do not.
        elif index > count * MORTAL_SHARE:
            faults = next(others)
        elif index % 3 == 1:
            faults = next(deaths)
        else:
            faults = tuple(damage_state if each in ONLY_IN_LAST_LIFE else each for each in next(others))
        seconds = 0.0 if all(fault in OVER_AT_ONCE for fault in faults) else chance.uniform(0.3, longest_s)
        episodes.append(Episode(faults, seconds, chance.getrandbits(32)))
    return episodes


def _rounds(chance: random.Random, deal: Callable[[random.Random], list], only: str) -> Iterator[list]:
    while True:
        hand = deal(chance)
        hand = [each for each in hand if any(re.search(only, fault.__name__) for fault in each)] or hand
        chance.shuffle(hand)
        yield hand


def _everything_else(chance: random.Random) -> list[tuple[Callable, ...]]:
    """Each fault alone, and a few pairs."""
    parts = (sorted(chance.sample(BY_PART, 2), key=BY_PART.index) for _ in range(PAIRS_A_ROUND))
    pairs = [tuple(map(chance.choice, two)) for two in parts]
    return [*((fault,) for part in BY_PART for fault in part), *pairs]

"""The daemon's counts beside the scene's truth."""

from collections import Counter

from scripts.conveyor.scene import LABELS, Conveyor

ON_THE_LINE_S = 0.6  # A part this near its crossing when the demo ends may be counted or not.


def true_crossings(conveyor: Conveyor, until_s: float) -> Counter[str]:
    laps, rest_s = divmod(max(0.0, until_s), conveyor.seconds)
    crossings: Counter[str] = Counter()
    for part in conveyor.parts:
        crossings[part.label] += int(laps) + (part.crosses_s <= rest_s)
    return crossings


def verdict(conveyor: Conveyor, counted: Counter[str], ended_s: float) -> str:
    least, most = (true_crossings(conveyor, ended_s + margin) for margin in (-ON_THE_LINE_S, ON_THE_LINE_S))
    rows = [(label, counted[label], least[label], most[label]) for label in LABELS]
    rows.append(("all", counted.total(), least.total(), most.total()))
    table = [
        f"{label:<8}{count:>8}{low if low == high else f'{low} to {high}':>10}"
        for label, count, low, high in rows
    ]
    if not all(low <= count <= high for _, count, low, high in rows):
        outcome = "The counts differ from the truth."
    elif least == most:
        outcome = "The counts are exact."
    else:
        outcome = "The counts agree. A range means that a part was on the line when the demo ended."
    return "\n".join([f"{'':<8}{'counted':>8}{'true':>10}", *table, outcome])

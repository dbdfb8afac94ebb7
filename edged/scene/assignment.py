"""The pairing of rows with columns that has the greatest total gain."""

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush


def best_pairs(gains: Sequence[Mapping[int, float]]) -> dict[int, int]:
    """The column of each row that gets one. `gains[row]` holds only the columns that the row may take.

    This is the Hungarian method by shortest augmenting paths, which on a sparse table does next to no work
    for rows that do not compete. Column `~row`, with no gain, stands for leaving that row unpaired.
    """
    options = [{**row_gains, ~row: 0.0} for row, row_gains in enumerate(gains)]
    prices: dict[int, float] = {}
    owners: dict[int, int] = {}
    for row in range(len(options)):
        _seat(row, options, prices, owners)
    return {row: column for column, row in owners.items() if column >= 0}


def _seat(
    row: int, options: list[dict[int, float]], prices: dict[int, float], owners: dict[int, int]
) -> None:
    """Gives the row a column, by the chain of displacements that loses least."""
    reached: dict[int, tuple[float, int | None]] = {}  # The loss so far, and the column before.
    queue: list[tuple[float, int, int, int | None]] = []
    mover, base, column = row, 0.0, None
    while True:
        for option, gain in options[mover].items():
            if option not in reached:
                heappush(queue, (base - gain + prices.get(option, 0.0), option, mover, column))
        loss, column, _, before = heappop(queue)
        while column in reached:
            loss, column, _, before = heappop(queue)
        reached[column] = loss, before
        if column not in owners:
            break
        mover = owners[column]
        base = loss + options[mover][column] - prices.get(column, 0.0)
    for visited, (loss_there, _) in reached.items():
        prices[visited] = prices.get(visited, 0.0) + loss - loss_there
    while (before := reached[column][1]) is not None:
        owners[column], column = owners[before], before
    owners[column] = row

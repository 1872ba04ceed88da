"""Many fixed points at once, one in each column, so that they share their solves."""

from collections.abc import Callable

import numpy as np

from irl_opt.numerics.arrays import Floats, Ints, Mask

MOST_ROUNDS = 50
BATCH_ENTRIES = 1_000_000
"""Of the tables of all the columns that are iterated together."""

Update = Callable[[Floats, Ints], tuple[Floats, Floats]]
"""From some columns and their numbers to their next values, and how far each has moved."""


def batch_size(entries: int) -> int:
    """How many columns to iterate together, if each has a table of so many entries."""
    return max(BATCH_ENTRIES // entries, 1)


def fixed_points(update: Update, first: Floats, tolerance: float) -> tuple[Floats, Mask]:
    """Update each column until it moves by at most the tolerance, and say which ones did so.

    A column is given up once it moves further than it did two rounds before.
    """
    found, settled = np.array(first), np.zeros(first.shape[1], bool)
    active, moved = np.arange(len(settled)), np.full((2, len(settled)), np.inf)
    for done in range(MOST_ROUNDS):
        with np.errstate(all="ignore"):
            found[:, active], distance = update(found.take(active, 1), active)
        settled[active] = distance <= tolerance
        going = (distance > tolerance) & (distance < moved[done % 2, active])
        moved[done % 2, active] = distance
        if not len(active := active[going]):
            break
    return found, settled

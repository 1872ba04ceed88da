"""What counts as a probability distribution."""

from collections.abc import Callable

import numpy as np

from irl_opt.arrays import Mask, Sparse, entry_rows
from irl_opt.errors import InputError

ROUNDING = 0.005
"""A distribution whose sum is this close to 1 was rounded, and is normalised."""


def normalised(matrix: Sparse, used: Mask, row: Callable[[int], str], advice: str = "") -> Sparse:
    """A copy in which each `used` row sums to 1 and the others are empty.

    `row` describes a row in the user's words, and `advice` is added where one is all zero.
    """
    result = matrix.copy()
    rows = entry_rows(result)
    result.data[~used[rows]] = 0.0
    for i in np.flatnonzero(~(np.isfinite(result.data) & (result.data >= 0)))[:1]:
        raise InputError(f"{row(int(rows[i]))} include {result.data[i]:g}, which is no probability")
    totals = np.bincount(rows, result.data, len(used))
    for i in np.flatnonzero(used & (np.abs(totals - 1) > ROUNDING + 1e-12))[:1]:
        raise InputError(
            f"{row(int(i))} sum to {totals[i]:.6g}, not 1{advice if totals[i] == 0 else ''}"
        )
    result.data /= np.where(used, totals, 1.0)[rows]
    result.sum_duplicates()
    result.eliminate_zeros()
    return result

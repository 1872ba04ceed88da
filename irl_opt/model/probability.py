"""What counts as a probability distribution."""

from collections.abc import Callable

import numpy as np

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, compact, entry_rows
from irl_opt.numerics.tolerances import PROBABILITY_SUM_TOL, ROUNDING

_FLOAT32_EPS = float(np.finfo(np.float32).eps)


def normalised(matrix: Sparse, used: Mask, row: Callable[[int], str], advice: str = "") -> Sparse:
    """A copy in which each `used` row sums to 1 and the others are empty.

    A row may miss 1 only by what rounding explains, so that a lost outcome is not scaled away.
    `row` describes a row in the user's words, and `advice` is added where one is all zero.
    """
    result = compact(matrix)
    rows = entry_rows(result)
    result.data[~used[rows]] = 0.0
    if (wrong := ~(np.isfinite(result.data) & (result.data >= 0))).any():
        i = wrong.argmax()
        raise InputError(f"{row(int(rows[i]))} include {result.data[i]:g}, which is no probability")
    totals = np.bincount(rows, result.data, len(used))
    if (inexact := used & (np.abs(totals - 1) > _FLOAT32_EPS / 2)).any():
        entries = inexact[rows]
        slack = _rounding_error(result.data[entries], rows[entries], len(used))
        # Halves are rounded up, so a sum can exceed 1 by exactly `slack`, but falls short by less.
        excess = np.where(totals > 1, totals - 1 - ROUNDING, 1 - totals + ROUNDING)
        wrong = inexact & ((excess > slack) | (np.abs(totals - 1) > PROBABILITY_SUM_TOL + ROUNDING))
        if wrong.any():
            total = totals[wrong][0]
            if total > 0:
                cause = "an outcome is missing" if total < 1 else "one is too large"
                advice = f", which is more than rounding; see whether {cause}, or divide by the sum"
            raise InputError(f"{row(int(wrong.argmax()))} sum to {total:.8g}, not 1{advice}")
    result.data /= np.where(used, totals, 1.0)[rows]
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def _rounding_error(values: Floats, rows: Ints, n_rows: int) -> Floats:
    """The most by which rounding can have moved each row's sum.

    Zeros at the end of a number are often dropped, so a row is taken to be rounded to the most
    decimals, or to the most significant digits, that any of its values shows.
    """
    present = values > 0
    exponent = np.floor(np.log10(np.where(present, values, 1.0)) + _FLOAT32_EPS).clip(-300, 300)
    mantissa = values / 10**exponent
    digits = np.full(len(values), 8.0)
    for count in range(7, 0, -1):
        digits[np.abs(mantissa.round(count - 1) - mantissa) <= mantissa * _FLOAT32_EPS / 2] = count
    most_digits, most_decimals = np.zeros(n_rows), np.zeros(n_rows)
    np.maximum.at(most_digits, rows, digits)
    np.maximum.at(most_decimals, rows, digits - 1 - exponent)
    last_place = np.maximum(
        10 ** -most_decimals[rows], present * 10 ** (exponent + 1 - most_digits[rows])
    )
    # Probabilities that were computed in single precision show more digits than are right.
    computed = 1e-6 * np.sqrt((np.bincount(rows, present, n_rows) - 1).clip(0))
    return np.asarray(np.maximum(np.bincount(rows, last_place / 2, n_rows), computed))

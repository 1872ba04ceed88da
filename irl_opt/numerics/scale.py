"""Offsets and outliers: how to find the ordinary size of some numbers.

These choose the units in which a solver works. A poor choice costs accuracy, and the check then
refuses the answer. The check itself looks for no outliers (see `language/judgement.py`).
"""

import numpy as np

from irl_opt.numerics.arrays import Floats, Sparse, compact, largest
from irl_opt.numerics.tolerances import ROUNDING, SUM_ROUNDING

SCALE_GAP = 1000
"""Numbers that are this many times apart are on different scales, and need different units."""


def offset_of(values: Floats) -> float:
    """A constant that can be subtracted from all the values with no loss of digits.

    That is the median, unless it would swamp far smaller values. Then it is the point of their
    range that is nearest to zero.
    """
    middle = [(len(values) - 1) // 2, len(values) // 2]
    median = float(min(np.partition(values, middle)[middle], key=abs))
    if (np.abs(values - median) <= 2 * np.abs(values)).all():
        return median
    return float(np.clip(0.0, values.min(), values.max()))


def outlier_threshold(values: Floats, collected: Floats | None = None) -> float:
    """The absolute value above which `values` are outliers, or infinity if none is.

    Outliers lie beyond the first gap of `SCALE_GAP` above the median. Where an expert is known to
    collect only the values `collected`, the median is theirs, so that outliers can be the majority.
    Above all that the expert collects, a tenth of that gap marks a penalty.
    """
    noise = SUM_ROUNDING * largest(values)
    sizes = np.abs(values[np.abs(values) > noise])
    known = sizes if collected is None else np.abs(collected[np.abs(collected) > noise])
    if largest(sizes) < SCALE_GAP / 10 * sizes.min(initial=np.inf):
        return np.inf
    median = np.quantile(known, 0.5, method="lower") if len(known) else sizes.min()
    steps = np.unique(sizes[sizes >= median])
    gaps = np.where(steps[:-1] >= largest(known), SCALE_GAP / 10, SCALE_GAP)
    top = float(steps[:-1][steps[1:] >= gaps * steps[:-1]].min(initial=np.inf))
    # The tail of a bell curve has wide gaps too, but the values below them have no common size.
    quartile = np.quantile(sizes[sizes <= top], 0.25, method="lower")
    return top if top <= SCALE_GAP * quartile else np.inf


def without_rounding(differences: Sparse, sizes: Floats | float) -> Sparse:
    """Drop the entries that are rounding error beside their column's size.

    Left in, they make solvers call tiny programs infeasible.
    """
    limit = ROUNDING * (sizes[differences.indices] if isinstance(sizes, np.ndarray) else sizes)
    differences.data[np.abs(differences.data) < limit] = 0.0
    differences.eliminate_zeros()
    return compact(differences)

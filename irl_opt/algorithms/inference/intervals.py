"""95% intervals from draws or from a covariance, whatever was estimated.

Each comes as three figures: its low end, its high end, and the standard error.
"""

import numpy as np
from scipy.special import stdtrit

from irl_opt.numerics.arrays import Floats

TAILS = np.array([0.025, 0.975])
"""The quantiles at the ends of an interval."""
FEWEST_DRAWS = round(1 / TAILS[0])
"""With fewer, not even the least and the most of the draws hold 95% of the distribution."""


def order_interval(draws: Floats) -> tuple[Floats, Floats]:
    """The ends alone, for each column: the k-th least and the k-th greatest of n draws.

    They hold (n + 1 − 2k) / (n + 1) of the distribution on average. Nothing is interpolated, so
    draws may be infinite.
    """
    ranked, k = np.sort(draws, axis=0), max(len(draws) // FEWEST_DRAWS, 1)
    return ranked[k - 1], ranked[-k]


def percentile_intervals(draws: Floats) -> Floats:
    """A row for each column of the draws."""
    return np.column_stack([*np.quantile(draws, TAILS, axis=0), draws.std(axis=0, ddof=1)])


def percentile_ratio(top: Floats, bottom: Floats) -> Floats:
    """For the ratio of two drawn quantities. It is unbounded if the denominator may be 0."""
    low, high = np.quantile(bottom, TAILS)
    if low <= 0 <= high:
        return np.array([-np.inf, np.inf, np.nan])
    return np.asarray(percentile_intervals(top[bottom != 0] / bottom[bottom != 0])[0])


def fieller_ratio(estimates: Floats, root: Floats, freedom: float) -> Floats:
    """For the ratio a/b of two estimates whose covariance is root·rootᵀ, by Fieller's method.

    The interval holds each r for which Student's test does not reject a − r·b = 0.
    """
    (a, b), t = estimates, stdtrit(freedom, TAILS[1])
    # With r = a/b + d, that is the quadratic inequality (d·b)² ≤ t²·‖contrast − d·noise‖².
    contrast, noise = root[0] - a / b * root[1], root[1]
    error, leading = np.linalg.norm(contrast) / abs(b), b**2 - t**2 * noise @ noise
    if leading <= 0:
        return np.array([-np.inf, np.inf, error])
    middle = -(t**2) * (contrast @ noise) / leading
    half = np.sqrt(middle**2 + t**2 * (contrast @ contrast) / leading)
    return np.array([a / b + middle - half, a / b + middle + half, error])

"""The relative interior of a polyhedral cone {x : rows·x ≥ 0}, by facial reduction.

By Gordan's theorem, either some x makes every row positive, or a convex combination of the rows is
zero. The point of the rows' convex hull that is nearest to the origin tells which. In the second
case the rows that combine to zero are implicit equalities, and the search goes on where they hold.

This is least squares and no LP. A cone with an empty interior makes an LP ill-posed: its duals are
unbounded, and solvers stall on it or return answers that cannot be verified.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from irl_opt.errors import SolverError
from irl_opt.numerics.arrays import EPSILON, Floats, Mask
from irl_opt.numerics.tolerances import FLAT_CONE_TOL, RANK_TOL
from irl_opt.runtime.call import current_call

ROWS_PER_DIMENSION = 12
"""Few of many rows ever bind, so work starts with this many for each dimension, and adds others."""


class Interior(NamedTuple):
    """Where a cone is not flat."""

    strict: Mask
    """The rows that can be positive. The others are zero on the whole cone."""
    basis: Floats
    """Orthonormal columns that span the cone."""
    axis: Floats
    """The unit vector that is farthest from the boundary of every strict row."""


def relative_interior(rows: Floats, basis: Floats) -> Interior | None:
    """That of the cone rows·x ≥ 0 within the span of `basis`, or None if no row can be positive.

    Where the cone is no wider than `FLAT_CONE_TOL`, one of its faces is taken in its place.
    """
    lengths = np.linalg.norm(rows, axis=1)
    while basis.shape[1]:
        if current_call().deadline.passed:
            raise SolverError("the time limit was reached while exploring the rewards")
        projected = rows @ basis
        remaining = np.linalg.norm(projected, axis=1)
        if not (strict := remaining > RANK_TOL * lengths).any():
            break
        projected = projected[strict] / remaining[strict, None]
        shares = _nearest_combination(projected)
        # Solving for equal slack on the binding rows keeps the digits of a narrow cone.
        binding = projected[shares > 0]
        axis = np.linalg.lstsq(binding, np.ones(len(binding)), rcond=None)[0]
        if (projected @ axis).min() > FLAT_CONE_TOL * np.linalg.norm(axis):
            return Interior(strict, basis, basis @ axis / np.linalg.norm(axis))
        # On the unit ball, no row exceeds the combination's length over that row's share in it.
        equalities = FLAT_CONE_TOL * shares > np.linalg.norm(shares @ projected)
        equalities[shares.argmax()] = True
        basis = basis @ null_space(projected[equalities], FLAT_CONE_TOL)
    return None


def _nearest_combination(rows: Floats) -> Floats:
    """A multiple of the shares of the convex combination of the rows that is nearest to zero."""
    from scipy.optimize import nnls  # It is slow to import.

    system, target = np.vstack([rows.T, np.ones(len(rows))]), np.eye(rows.shape[1] + 1)[-1]
    batch = ROWS_PER_DIMENSION * len(target)
    shares, tried = np.zeros(len(rows)), np.arange(len(rows)) % (1 + len(rows) // batch) == 0
    # Column generation: a row joins only if it would bring the point nearer.
    while True:
        shares[tried] = nnls(system[:, tried], target, maxiter=100 * (tried.sum() + batch))[0]
        gains = np.where(tried, 0.0, (target - system @ shares) @ system)
        if gains.max() <= EPSILON:
            return shares
        best = np.argpartition(-gains, min(batch, len(gains) - 1))[:batch]
        tried[best[gains[best] > 0]] = True

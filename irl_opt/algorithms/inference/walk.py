"""Points drawn uniformly from a polytope, or from a cone's part within the unit ball.

The method is coordinate hit-and-run with many chains. They start at the Chebyshev centre, and step
along axes in which the body is well rounded: first those of the log barrier's Hessian at the start,
and later those of the chains' own covariance.

The order and the signs of the axes are taken from the body itself. So with one seed, the points do
not depend on the order or the signs of the coordinates.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from irl_opt.algorithms.inference.interior import ROWS_PER_DIMENSION, relative_interior
from irl_opt.errors import SolverError
from irl_opt.numerics.arrays import EPSILON, Floats, Ints, Mask
from irl_opt.numerics.tolerances import FLAT_CONE_TOL, RANK_TOL, ROUNDING, TOLERANCE
from irl_opt.runtime.call import current_call

CHAINS = 256
BURN_IN = (2, 2, 3, 3, 4, 6)
"""The sweeps over all axes between one update of the axes and the next."""
KEPT_SWEEPS = 16
MAX_WORK = 4e7
"""Chains × axes × rows in a sweep, past which there are fewer chains."""
CHUNK = 1024
"""The rows whose slack at all the chains is computed at once, so that it stays in the cache."""
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Body:
    """The points x = start + basis·t with rows·x + offsets ≥ 0 and, for a `cone`, ‖x‖ ≤ 1."""

    rows: Floats
    offsets: Floats
    basis: Floats
    """Orthonormal columns that span the directions in which the body is not flat."""
    start: Floats
    """A point strictly inside."""
    cone: bool

    @classmethod
    def of_cone(cls, rows: Floats, basis: Floats) -> Body | None:
        """The cone rows·x ≥ 0 within the span of `basis`, or None if no row can be positive."""
        if (found := relative_interior(rows, basis)) is None:
            return None
        start = found.axis / (1 + 1 / (found.basis.shape[1] + 1))
        return cls(rows[found.strict], np.zeros(found.strict.sum()), found.basis, start, True)

    @classmethod
    def of_polytope(cls, rows: Floats, offsets: Floats) -> Body | None:
        """The bounded polytope rows·x + offsets ≥ 0, or None if it is empty."""
        k = rows.shape[1]
        # It is the slice, where the last coordinate is 1, of a cone with one more dimension.
        found = relative_interior(np.column_stack([rows, offsets]), np.eye(k + 1))
        if found is None or found.axis[k] < FLAT_CONE_TOL:
            return None
        strict, basis, axis = found
        in_slice = (basis @ null_space(basis[k:]))[:k]
        return cls(rows[strict], offsets[strict], in_slice, axis[:k] / axis[k], False)

    def slack(self, points: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Rows × points, for points that are columns."""
        lifted = np.column_stack([self.rows[rows], self.offsets[rows]])
        return np.asarray(lifted @ np.vstack([points, np.ones(points.shape[1])]))


class _Screen:
    """Finds the few rows that some points can have crossed, by distances in rounded coordinates."""

    def __init__(self, body: Body, axes: Floats, slack: Floats) -> None:
        self._body, self._coordinates = body, np.linalg.pinv(axes @ body.basis, 0.0)
        rows = body.rows @ axes / slack[:, None]
        self.nearness = np.linalg.norm(rows, axis=1)
        """For each row, 1 over the distance from the start to its boundary. A copy has 0."""
        # A symmetric model has thousands of copies of a row. They are neighbours when sorted.
        keys = rows @ np.random.default_rng(0).random(rows.shape[1])
        order = np.argsort(keys)
        rounding = RANK_TOL * self.nearness[order[1:]]
        close = np.flatnonzero(np.diff(keys[order]) <= rounding)
        gaps = np.abs(rows[order[close]] - rows[order[close + 1]]).max(axis=1)
        self.nearness[order[close + 1][gaps <= rounding[close]]] = 0.0

    def crossed(self, points: Floats) -> tuple[Mask, Ints]:
        """Which points are outside the body, and for each of those the row that it fails most."""
        near, n = self._within_reach(points), points.shape[1]
        least, worst = np.full(n, np.inf), np.zeros(n, int)
        for first in range(0, len(near), CHUNK):
            slacks = self._body.slack(points, rows := near[first : first + CHUNK])
            lower = np.flatnonzero(slacks.min(axis=0) <= least.clip(max=0))
            at = slacks[:, lower].argmin(axis=0)
            least[lower], worst[lower] = slacks[at, lower], rows[at]
        return least <= 0, worst[least <= 0]

    def _within_reach(self, points: Floats) -> Ints:
        """The rows that cut a ball around the start and, if those are many, a box too.

        Both hold all the points. The box lies along their principal axes, as a thin body needs.
        """
        body, start = self._body, self._body.start
        if body.cone:
            points = points * np.linalg.norm(start) / np.linalg.norm(points, axis=0)
        reach = np.linalg.norm(self._coordinates @ (points - start[:, None]), axis=0).max()
        near = np.flatnonzero(self.nearness >= min(0.99 / reach, self.nearness.max()))
        if len(near) <= CHUNK or 8 * len(start) > points.shape[1]:
            return near
        axes = np.linalg.svd(points - points.mean(axis=1, keepdims=True), full_matrices=False)[0]
        low, high = (axes.T @ points).min(axis=1), (axes.T @ points).max(axis=1)
        slopes = body.rows.take(near, 0) @ axes
        middle = slopes @ (low + high) / 2 + body.offsets[near]
        return near.compress(middle <= np.abs(slopes, out=slopes) @ (high - low) / 2)


def walk(body: Body, rng: np.random.Generator) -> Floats:
    """Points of the body as rows, the latest first. Neighbours come from different chains."""
    dimension = body.basis.shape[1]
    if not dimension:
        return body.start[None]
    slack = body.slack(body.start[:, None])[:, 0]
    axes = _barrier_axes(body, slack)
    # The sort keys are rounded, so that rounding error does not decide between equal ones.
    lengths = np.linalg.norm(axes, axis=0)
    log_lengths = np.log(lengths / lengths.max() + RANK_TOL)
    order = np.lexsort([np.abs(body.start).round(6), log_lengths.round(5)])[::-1]
    signs = np.where(body.start < -FLAT_CONE_TOL, -1.0, 1.0)

    # Chords are computed from the active rows alone: the nearest, and those that have been crossed.
    screen = _Screen(body, axes, slack)
    nearness = screen.nearness
    active = nearness >= np.sort(nearness[nearness > 0])[-ROWS_PER_DIMENSION * dimension :][0] * (
        1 - TOLERANCE
    )
    n_chains = int(np.clip(MAX_WORK / (len(order) * active.sum()), 16, CHAINS))
    points = np.repeat(body.start[:, None], n_chains, axis=1)
    for sweeps in (*BURN_IN, KEPT_SWEEPS):
        seen = []
        for _ in range(sweeps):
            if current_call().deadline.passed:
                raise SolverError("the time limit was reached while drawing rewards")
            moved = _sweep(body, np.flatnonzero(active), points, (axes * signs)[:, order], rng)
            # A move across an inactive row is rejected.
            outside, crossed = screen.crossed(moved)
            active[crossed] = True
            moved[:, outside] = points[:, outside]
            seen.append(points := moved)
        kept = np.hstack(seen[::-1])
        if n_chains >= 4 * dimension:
            axes = _covariance_axes(body, axes, kept)
    return kept.T


def _barrier_axes(body: Body, slack: Floats) -> Floats:
    """The inverse square root of the log barrier's Hessian, at a point with this slack."""
    gradients = body.rows @ body.basis / slack[:, None]
    hessian = gradients.T @ gradients + body.cone * np.eye(body.basis.shape[1])
    values, vectors = np.linalg.eigh(hessian)
    principal = body.basis @ vectors
    return np.asarray(principal / np.sqrt(values.clip(EPSILON * values[-1])) @ principal.T)


def _covariance_axes(body: Body, axes: Floats, points: Floats) -> Floats:
    """The square root of the points' covariance, or the old `axes` if that is singular."""
    spread = body.basis.T @ (points - points.mean(axis=1, keepdims=True))
    vectors, sizes, _ = np.linalg.svd(spread, full_matrices=False)
    if sizes[-1] <= ROUNDING * sizes[0]:
        return axes
    principal = body.basis @ vectors
    return np.asarray(principal * sizes @ principal.T)


def _sweep(
    body: Body, rows: Ints, points: Floats, axes: Floats, rng: np.random.Generator
) -> Floats:
    """Move each point, along each axis in turn, to a uniformly random place on its chord."""
    n, points = points.shape[1], points.copy()
    lengths = np.linalg.norm(axes, axis=0)
    moving = lengths > 10 * ROUNDING * lengths.max()
    axes = axes[:, moving] / lengths[moving]
    slack, slopes = body.slack(points, rows), body.rows[rows] @ axes
    scratch = np.empty_like(slack)
    for axis, slope in zip(axes.T, slopes.T.copy(), strict=True):
        np.divide(slope[:, None], slack, out=scratch)
        low = -1 / scratch.max(axis=0).clip(_TINY)
        high = -1 / scratch.min(axis=0).clip(max=-_TINY)
        if body.cone:
            along = axis @ points
            half = np.sqrt((along**2 + 1 - (points**2).sum(axis=0)).clip(0))
            low, high = np.maximum(low, -along - half), np.minimum(high, -along + half)
        # The steps are stratified over the chains, which lowers the variance of their mean.
        step = low + (high - low) * (rng.permutation(n) + rng.uniform(0.01, 0.99, n)) / n
        points += np.outer(axis, step)
        slack += np.multiply(slope[:, None], step, out=scratch)
    return points

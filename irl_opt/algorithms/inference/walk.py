"""Points spread evenly over a polytope, or over its part within the unit ball.

Many chains take hit-and-run steps along axes in which the body is round. They start at its
Chebyshev centre, and their first axes come from the barrier's Hessian there. Later axes come from
the chains' own covariance.

The random numbers are dealt to the coordinates in an order that the body itself gives them, so the
points do not depend on the order or on the signs of the coordinates.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from irl_opt.errors import SolverError
from irl_opt.numerics.arrays import EPSILON, Floats, Ints, Mask
from irl_opt.runtime.deadline import Deadline

THIN = 1e-7
"""A cone that holds no wider ball than this around a unit vector is flat."""
VANISHED = 1e-8
"""What is left of a unit row that the equalities imply."""
CHAINS = 256
STAGES = (2, 2, 3, 3, 4, 6)
"""Sweeps over all axes between one rounding and the next, before any point is kept."""
KEPT_SWEEPS = 16
WORK = 4e7
"""Chains × axes × rows in a sweep, past which there are fewer chains."""
NEAR_ROWS = 12
"""For each dimension, the rows that are watched from the start. Others join once crossed."""


@dataclass(frozen=True, eq=False)
class Body:
    """The points start + basis·t with rows·x + offsets ≥ 0 and, for a `cone`, ‖x‖ ≤ 1."""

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
        if (found := _interior(rows, basis)) is None:
            return None
        open_rows, basis, axis = found
        rows = rows[open_rows]
        return cls(rows, np.zeros(len(rows)), basis, axis / (1 + 1 / (basis.shape[1] + 1)), True)

    @classmethod
    def of_polytope(cls, rows: Floats, offsets: Floats) -> Body | None:
        """The bounded polytope rows·x + offsets ≥ 0, or None if it is empty."""
        k = rows.shape[1]
        # It is the slice, where the last coordinate is 1, of a cone with one more dimension.
        found = _interior(np.column_stack([rows, offsets]), np.eye(k + 1))
        if found is None or found[2][k] < THIN:
            return None
        open_rows, basis, axis = found
        level = (basis @ null_space(basis[k:]))[:k]
        return cls(rows[open_rows], offsets[open_rows], level, axis[:k] / axis[k], False)

    def slack(self, points: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Rows × points, for points that are columns."""
        return np.asarray(self.rows[rows] @ points + self.offsets[rows, None])

    @cached_property
    def _distances(self) -> Floats:
        """From the start to each row's boundary."""
        return np.asarray(self.slack(self.start[:, None])[:, 0] / np.linalg.norm(self.rows, axis=1))

    def within_reach(self, points: Floats) -> Ints:
        """The rows that any of these points is far enough from the start to have crossed."""
        if self.cone:
            points = points * np.linalg.norm(self.start) / np.linalg.norm(points, axis=0)
        reach = np.linalg.norm(points - self.start[:, None], axis=0).max()
        return np.flatnonzero(self._distances <= max(reach, self._distances.min()))


def _interior(rows: Floats, basis: Floats) -> tuple[Mask, Floats, Floats] | None:
    """For the cone rows·x ≥ 0: the rows that can be positive, its span and its Chebyshev axis.

    The axis points to the nearest point of the unit rows' convex hull. Where that point is the
    origin, the rows that combine to it are equalities, and the search goes on within one of them.
    """
    lengths = np.linalg.norm(rows, axis=1)
    while basis.shape[1]:
        within = rows @ basis
        left = np.linalg.norm(within, axis=1)
        if not (open_rows := left > VANISHED * lengths).any():
            break
        within = within[open_rows] / left[open_rows, None]
        mix = _nearest_mix(within)
        # Solving for equal margins on the rows that bind keeps the digits of a narrow cone.
        binding = within[mix > 0]
        axis = np.linalg.lstsq(binding, np.ones(len(binding)), rcond=None)[0]
        if (within @ axis).min() > THIN * np.linalg.norm(axis):
            return open_rows, basis, basis @ axis / np.linalg.norm(axis)
        basis = basis @ null_space(within[[mix.argmax()]])
    return None


def _nearest_mix(rows: Floats) -> Floats:
    """A multiple of the convex combination of the rows that is nearest to the origin."""
    from scipy.optimize import nnls  # It is slow to import.

    system, target = np.vstack([rows.T, np.ones(len(rows))]), np.eye(rows.shape[1] + 1)[-1]
    batch = NEAR_ROWS * len(target)
    mix, tried = np.zeros(len(rows)), np.arange(len(rows)) % (1 + len(rows) // batch) == 0
    # Few rows are needed in the end, so they join only when they would bring the point nearer.
    while True:
        mix[tried] = nnls(system[:, tried], target, maxiter=100 * (tried.sum() + batch))[0]
        gains = np.where(tried, 0.0, (target - system @ mix) @ system)
        if gains.max() <= EPSILON:
            return mix
        best = np.argsort(-gains)[:batch]
        tried[best[gains[best] > 0]] = True


def walk(body: Body, rng: np.random.Generator, deadline: Deadline) -> Floats:
    """Points of the body as rows. Neighbours come from different chains, the latest first."""
    dimension = body.basis.shape[1]
    if not dimension:
        return body.start[None]
    slack = body.slack(body.start[:, None])[:, 0]
    steep = body.rows @ body.basis / slack[:, None]
    axes = _root(body.basis, steep.T @ steep + body.cone * np.eye(dimension), -0.5)
    order = np.lexsort([np.abs(body.start).round(6), _digits(np.linalg.norm(axes, axis=0))])[::-1]
    signs = np.where(body.start < -THIN, -1.0, 1.0)

    nearness = np.linalg.norm(body.rows @ axes, axis=1) / slack
    watched = nearness >= np.sort(nearness)[-NEAR_ROWS * dimension :][0] * (1 - 1e-6)
    n_chains = int(np.clip(WORK / (len(order) * watched.sum()), 16, CHAINS))
    points = np.repeat(body.start[:, None], n_chains, axis=1)
    for sweeps in (*STAGES, KEPT_SWEEPS):
        seen = []
        for _ in range(sweeps):
            if deadline.passed:
                raise SolverError("the time limit was reached while drawing rewards")
            moved = _sweep(body, np.flatnonzero(watched), points, (axes * signs)[:, order], rng)
            # A chain that crossed a row that was not watched stays where it was.
            near = body.within_reach(moved)
            slacks = body.slack(moved, near)
            outside = np.flatnonzero(slacks.min(axis=0) <= 0)
            watched[near[slacks[:, outside].argmin(axis=0)]] = True
            moved[:, outside] = points[:, outside]
            seen.append(points := moved)
        kept = np.hstack(seen[::-1])
        if n_chains >= 4 * dimension:
            axes = _rounded(body, axes, kept)
    return kept.T


def _rounded(body: Body, axes: Floats, points: Floats) -> Floats:
    """Axes in which the points are uncorrelated, unless they have hardly moved in some."""
    spread = body.basis.T @ (points - points.mean(axis=1, keepdims=True))
    vectors, sizes, _ = np.linalg.svd(spread, full_matrices=False)
    if sizes[-1] <= 1e-12 * sizes[0]:
        return axes
    turned = body.basis @ vectors
    return np.asarray(turned * sizes @ turned.T)


def _root(basis: Floats, matrix: Floats, power: float) -> Floats:
    """A symmetric power of a positive definite matrix over `basis`, in the body's coordinates."""
    values, vectors = np.linalg.eigh(matrix)
    turned = basis @ vectors
    return np.asarray(turned * values.clip(1e-15 * values[-1]) ** power @ turned.T)


def _digits(sizes: Floats) -> Floats:
    return np.asarray(np.log(sizes / sizes.max() + 1e-9).round(5))


def _sweep(
    body: Body, rows: Ints, points: Floats, axes: Floats, rng: np.random.Generator
) -> Floats:
    """Move each point, along each axis in turn, to a random place on its chord."""
    n, points = points.shape[1], points.copy()
    lengths = np.linalg.norm(axes, axis=0)
    axes = (axes / lengths.clip(1e-300))[:, lengths > 1e-11 * lengths.max()]
    slack, slopes = body.slack(points, rows), body.rows[rows] @ axes
    scratch = np.empty_like(slack)
    for axis, slope in zip(axes.T, slopes.T.copy(), strict=True):
        np.divide(slope[:, None], slack, out=scratch)
        low, high = (
            -1 / scratch.max(axis=0).clip(1e-300),
            -1 / scratch.min(axis=0).clip(max=-1e-300),
        )
        if body.cone:
            along = axis @ points
            half = np.sqrt((along**2 + 1 - (points**2).sum(axis=0)).clip(0))
            low, high = np.maximum(low, -along - half), np.minimum(high, -along + half)
        # Each chain takes another share of its chord, which steadies their mean.
        step = low + (high - low) * (rng.permutation(n) + rng.uniform(0.01, 0.99, n)) / n
        points += np.outer(axis, step)
        slack += np.multiply(slope[:, None], step, out=scratch)
    return points

"""Draws of the rewards that explain a policy, and their centre.

Each weight is measured by its largest contribution to the reward. The set takes one of three forms:

a cone         The scale is free. The draws are uniform over its part within a ball.
a polytope     Side constraints set the scale. The draws are uniform over all of it.
an unbounded   No uniform distribution exists, and no mean. The centre is that of a bounded part,
polyhedron     and half of the draws go on from that part along rays, with no limit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space, orth

from irl_opt.algorithms.inference.walk import CHAINS, KEPT_SWEEPS, Body, walk
from irl_opt.algorithms.recover.paper import DEFAULT_R_MAX, ROOM
from irl_opt.language.terms import L1
from irl_opt.language.variables import Variable, Weights
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.numerics.tolerances import RANK_TOL, TOLERANCE
from irl_opt.problem import Problem

DRAWS = CHAINS * KEPT_SWEEPS
CUT_ROUNDS, CUTS = 6, 8
"""A constraint such as `L1() <= 1` is approximated by cutting planes: at most so many rounds of
drawing, in each of which so many draws are tested."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Weights that explain a policy, in the user's units."""

    centre: Floats
    draws: Floats
    """A row for each. Any first few of them are nearly independent."""


def sample(problem: Problem, r_max: float | None, seed: int) -> Sample | None:
    """Draw from the weights that meet a problem's constraints, and the user's `r_max` if any.

    The answer is None if the set is too thin to be told from the rewards that prefer nothing.
    """
    region, sizes = problem.region(margins=True), problem.feature_sizes
    rows, offsets = region.inequalities()
    separable = np.bincount(region.rows.indices, minlength=len(sizes)) == 0
    rng = np.random.default_rng(seed)
    if region.is_cone:
        del region, offsets  # At a million states, each copy of the rows takes 200 MB.
        cone = _in_cone(np.divide(rows, sizes, out=rows), separable, rng)
        if not cone.centre.any():
            return None
        scale = (r_max or DEFAULT_R_MAX) / largest(cone.centre) / sizes
        return Sample(cone.centre * scale, cone.draws * scale)

    low, high, unbounded = _bounding_box(problem, r_max)
    for _ in range(CUT_ROUNDS):
        if (found := _in_box(rows, offsets, low, high, rng)) is None:
            return None
        tested = [found.centre, *found.draws[:CUTS]] if region.left_out else []
        if not (cuts := [cut for w in tested if (cut := _cutting_plane(problem, w, high - low))]):
            break
        normals, constants = zip(*cuts, strict=True)
        rows, offsets = np.vstack([rows, *normals]), np.r_[offsets, constants]
    assert found is not None
    if not unbounded.any() or region.left_out:
        return found
    # The rays are the recession cone. Their lengths have a Pareto distribution.
    widths = (high - low)[unbounded]
    rays = _in_cone(rows[:, unbounded] * widths, separable[unbounded], rng).draws
    farther = found.draws[1::2].copy()
    lengths = rng.pareto(2, (len(farther), 1))
    farther[:, unbounded] += np.resize(rays, (len(farther), len(widths))) * lengths * widths
    allowed = (np.abs(farther * sizes) <= (r_max or np.inf)).all(axis=1)
    found.draws[1::2][allowed] = farther[allowed]
    return found


def _in_cone(rows: Floats, separable: Mask, rng: np.random.Generator) -> Sample:
    """Draws from rows·x ≥ 0. The centre is zero if no row that joins coordinates can be positive.

    A `separable` coordinate shares no row with another, so it is drawn by itself. The rows
    are normalised in place.
    """
    lengths = np.linalg.norm(rows, axis=1)
    rows /= np.where(lengths > 0, lengths, 1.0)[:, None]
    joint = rows[np.ix_((lengths > 0) & ~rows[:, separable].any(axis=1), ~separable)]
    # The walk keeps to the row space. So the centre has no part in directions that change no row.
    row_space = orth(np.transpose(np.linalg.qr(joint, mode="r")), RANK_TOL)
    points, spread = np.zeros((DRAWS, joint.shape[1])), 1.0
    if (body := Body.of_cone(joint, row_space)) is not None:
        points = walk(body, rng)
        spread = np.sqrt((points**2).sum(axis=1).mean() / row_space.shape[1])
    centre, draws = np.zeros(len(separable)), np.zeros((len(points), len(separable)))
    centre[~separable] = points.mean(axis=0)

    # Such directions may matter in another model, so the draws vary along them as along the others.
    unconstrained, noise = null_space(row_space.T), rng.normal(size=draws.shape) * spread
    draws[:, ~separable] = points + noise[:, ~separable] @ unconstrained @ unconstrained.T
    may_rise, may_fall = ((sign * rows[:, separable] >= 0).all(axis=0) for sign in (1, -1))
    one_sided = np.abs(noise[:, separable]) * (1.0 * may_rise - may_fall)
    draws[:, separable] = np.where(may_rise & may_fall, noise[:, separable], one_sided)
    return Sample(centre, draws)


def _bounding_box(problem: Problem, r_max: float | None) -> tuple[Floats, Floats, Mask]:
    """The range of each weight with its infinite ends made finite, and the weights that had any."""
    sizes = problem.feature_sizes
    low, high = problem.ranges().to_frame().to_numpy().T * sizes
    reach = np.maximum(-low, high)
    if (unbounded := np.isinf(reach)).any():
        # Of the fixed weights only the smallest tells the reward's size; others may be penalties.
        fixed = ~unbounded & (high - low <= TOLERANCE * reach) & (reach > 0)
        size = max(largest(reach[~unbounded & ~fixed]), min(reach[fixed], default=0.0))
        least = problem.minimize(L1(scale=sizes * unbounded)).solve().contributions[unbounded]
        far = max(ROOM * size or r_max or DEFAULT_R_MAX, ROOM * largest(least))
        low, high = np.where(np.isinf(low), -far, low), np.where(np.isinf(high), far, high)
    limit = r_max or np.inf
    return low.clip(-limit, limit) / sizes, high.clip(-limit, limit) / sizes, unbounded


def _in_box(
    rows: Floats, offsets: Floats, low: Floats, high: Floats, rng: np.random.Generator
) -> Sample | None:
    """Uniform draws from rows·w + offsets ≥ 0 within a box, or None if nothing is in both."""
    middle, half = (low + high) / 2, (high - low) / 2
    free = half > TOLERANCE * np.abs(middle)
    rounding = RANK_TOL * np.abs(rows) @ np.abs(middle)
    # In the new coordinates the box runs from −1 to 1, and many rows do not cut it.
    rows, offsets = (rows * half)[:, free], offsets + rows @ middle
    reach = np.abs(rows).sum(axis=1)
    cutting = (offsets < reach * (1 - RANK_TOL)) & (reach > rounding)
    # A coordinate that no such row holds is uniform by itself, and needs no walk.
    walked = rows[cutting].any(axis=0)
    eye, points = np.eye(walked.sum()), np.zeros((1, 0))
    if walked.any():
        rows = np.vstack([rows[cutting][:, walked], eye, -eye])
        body = Body.of_polytope(rows, np.r_[offsets[cutting], np.ones(2 * len(eye))])
        if body is None:
            return None
        points = walk(body, rng)
    places = rng.uniform(-1, 1, (DRAWS, len(walked)))
    places[:, walked] = np.resize(points, (DRAWS, len(eye)))
    centre, draws = middle.copy(), np.tile(middle, (DRAWS, 1))
    centre[np.flatnonzero(free)[walked]] += points.mean(axis=0) * half[free][walked]
    draws[:, free] += places * half[free]
    return Sample(centre, draws)


def _cutting_plane(
    problem: Problem, weights: Floats, widths: Floats
) -> tuple[Floats, float] | None:
    """A row and offset that separate these weights from the constraints, or None if they meet them.

    It is the dual of the projection onto the constraints, in the maximum norm.
    """
    move, distance = Variable("move to the constraints", len(weights)), Variable("its length")
    units = np.where(widths > 0, widths, 1 / problem.feature_sizes)
    moved = Weights() - units * move == weights
    nearest = problem.minimize(distance).subject_to(moved, move <= distance, -move <= distance)
    found = nearest.solve()
    if found.objective <= 10 * TOLERANCE or found.duals is None:
        return None
    row = -np.atleast_1d(np.asarray(found.duals[moved], float))
    return row, -float(row @ found.weights.to_numpy())

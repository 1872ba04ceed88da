"""Draws of the rewards that explain a policy, and their centre, which is the draws' mean.

Each weight is measured by its largest contribution to the reward. Where the scale is free, the
rewards are a cone, and the draws are even over its part within a ball. Where side constraints set
the scale, they are even over the polytope, whose open ends are closed at a moderate distance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space, orth

from irl_opt.algorithms.inference.walk import Body, walk
from irl_opt.algorithms.recover.consistent import Polytope
from irl_opt.language.sources import TOLERANCE
from irl_opt.language.terms import L1
from irl_opt.language.variables import Variable, Weights
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.problem import Problem
from irl_opt.runtime.deadline import Deadline

FAR = 1000
"""An end of a weight's range that is this many times beyond the reward's size is open."""
CLOSED_AT = 10
"""The multiple of the reward's size at which an open end is closed."""
FLAT = 1e-9
UNWALKED_DRAWS = 4096
CUT_ROUNDS, CUTS = 6, 8
"""How often the draws are made again, and how many are tested each time, under side constraints
that are no rows over the weights."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Weights that explain a policy, in the user's units."""

    centre: Floats
    draws: Floats
    """A row for each. Any first few of them are as good as independent."""


def sample(problem: Problem, r_max: float, seed: int, deadline: Deadline) -> Sample | None:
    """Draw from the weights that meet a problem's constraints and give at most `r_max` each.

    The answer is None if they are too thin a set to be told from the rewards that prefer nothing.
    """
    polytope, sizes = Polytope.of(problem), problem.scope.sizes
    if polytope.is_cone:
        found = _in_cone(polytope.rows / sizes, polytope.idle, seed, deadline)
        if found is None:
            return None
        scale = r_max / largest(found.centre) / sizes
        return Sample(found.centre * scale, found.draws * scale)
    low, high = _ends(problem, r_max, deadline)
    for _ in range(CUT_ROUNDS):
        found = _in_box(polytope, low, high, seed, deadline)
        if found is None or not polytope.left_out:
            break
        tested = [found.centre, *found.draws[:CUTS]]
        cuts = [cut for w in tested if (cut := _cut(problem, w, high - low, deadline))]
        if not cuts:
            break
        polytope = polytope.cut(*map(np.array, zip(*cuts, strict=True)))
    return found


def _in_cone(rows: Floats, idle: Mask, seed: int, deadline: Deadline) -> Sample | None:
    rng, k = np.random.default_rng(seed), rows.shape[1]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    walked = rows[~rows[:, idle].any(axis=1)][:, ~idle]
    if not walked.size:
        return None
    # Directions that no row feels are kept out of the walk, so the centre has no part in them.
    felt = orth(np.transpose(np.linalg.qr(walked, mode="r")), FLAT)
    if (body := Body.of_cone(walked, felt)) is None:
        return None
    points = walk(body, rng, deadline)
    centre, draws = np.zeros(k), np.zeros((len(points), k))
    centre[~idle], draws[:, ~idle] = points.mean(axis=0), points

    # They may matter in another model, so the draws vary along them as much as a weight does.
    flat = null_space(felt.T)
    noise = rng.normal(size=draws.shape) * np.sqrt((points**2).sum(axis=1).mean() / felt.shape[1])
    draws[:, ~idle] += noise[:, ~idle] @ flat @ flat.T
    rises, falls = ((sign * rows[:, idle] >= 0).all(axis=0) for sign in (1, -1))
    free = noise[:, idle]
    draws[:, idle] = np.where(rises & falls, free, np.abs(free) * (1.0 * rises - falls))
    return Sample(centre, draws)


def _ends(problem: Problem, r_max: float, deadline: Deadline) -> tuple[Floats, Floats]:
    """A box around the weights, which does not depend on an `r_max` that is merely loose."""
    sizes = problem.scope.sizes
    low, high = problem.ranges(time_limit=deadline).to_frame().to_numpy().T * sizes
    reach = np.maximum(-low, high)
    bounded = np.isfinite(reach) & (reach > 0)
    pinned = bounded & (high - low <= TOLERANCE * reach)
    size = reach[pinned].min() if pinned.any() else largest(reach[bounded]) or r_max
    size = np.maximum(size, np.abs(np.clip(0.0, low, high)))
    if (is_open := reach > FAR * size).any():
        needed = problem.minimize(L1(scale=sizes * is_open)).solve(time_limit=deadline).point
        closed = CLOSED_AT * np.maximum(size, largest((needed.weights * sizes)[is_open]))
        low, high = (
            np.where(-low > FAR * size, -closed, low),
            np.where(high > FAR * size, closed, high),
        )
    return low.clip(-r_max, r_max) / sizes, high.clip(-r_max, r_max) / sizes


def _in_box(
    polytope: Polytope, low: Floats, high: Floats, seed: int, deadline: Deadline
) -> Sample | None:
    middle, half = (low + high) / 2, (high - low) / 2
    free = half > TOLERANCE * np.abs(middle)
    rows, offsets = (polytope.rows * half)[:, free], polytope.offsets + polytope.rows @ middle
    # In these coordinates the box runs from −1 to 1, and many rows never meet it.
    reach, noise = np.abs(rows).sum(axis=1), FLAT * np.abs(polytope.rows) @ np.abs(middle)
    cutting = (offsets < reach * (1 - FLAT)) & (reach > noise)
    walked = rows[cutting].any(axis=0)
    rng, eye = np.random.default_rng(seed), np.eye(walked.sum())
    points = np.zeros((1, 0))
    if walked.any():
        rows = np.vstack([rows[cutting][:, walked], eye, -eye])
        body = Body.of_polytope(rows, np.r_[offsets[cutting], np.ones(2 * len(eye))])
        if body is None:
            return None
        points = walk(body, rng, deadline)
    places = rng.uniform(-1, 1, (max(len(points), UNWALKED_DRAWS), len(walked)))
    places[:, walked] = np.resize(points, (len(places), len(eye)))
    centre, draws = middle.copy(), np.tile(middle, (len(places), 1))
    centre[np.flatnonzero(free)[walked]] += points.mean(axis=0) * half[free][walked]
    draws[:, free] += places * half[free]
    return Sample(centre, draws)


def _cut(
    problem: Problem, weights: Floats, widths: Floats, deadline: Deadline
) -> tuple[Floats, float] | None:
    """A row that these weights break and all of the problem's meet, or None if they meet it."""
    move, distance = Variable("move to the constraints", len(weights)), Variable("its length")
    units = np.where(widths > 0, widths, 1 / problem.scope.sizes)
    moved = Weights() - units * move == weights
    nearest = problem.minimize(distance).subject_to(moved, move <= distance, -move <= distance)
    found = nearest.solve(time_limit=deadline)
    if found.objective <= 10 * TOLERANCE or found.duals is None:
        return None
    row = -np.atleast_1d(np.asarray(found.duals[moved], float))
    return row, -float(row @ found.point.weights)

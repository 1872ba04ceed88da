"""Moving an answer's weights by a solver's tolerance, so that the policy passes its check.

A solver leaves each row up to 1e-7 short. Where the rewards that follow two actions cancel, as on
a plateau of a large grid, the check allows far less. Solving again with tighter settings often
fails there, because the rewards that explain the policy form a very thin set. The least change of
the weights that mends those few rows is a small problem of least squares, and it changes the
objective so little that the solver's duals still prove it optimal.
"""

from __future__ import annotations

import numpy as np

from irl_opt.language.declaration import Declaration
from irl_opt.language.expert import Expert
from irl_opt.language.region import Region
from irl_opt.language.scope import Point
from irl_opt.language.terms import Optimal
from irl_opt.language.units import Units
from irl_opt.numerics.arrays import Floats, Mask, csr, largest, selector

MAX_ROUNDS = 10
ROWS_PER_ROUND = 200
MAX_STEP = 1e-3
"""In each weight's unit. After a longer one the duals would no longer prove the objective."""


def polished(problem: Declaration, point: Point) -> Point | None:
    """The nearest point that `Optimal` accepts, or None if none is found close by.

    Zeros stay if they can, since the check is the stricter the smaller the least reward is.
    """
    sparse = Units(problem).point(point.weights * point.nonzero, point.variables)
    return _mended(problem, sparse, point.nonzero) or _mended(problem, point, True)


def _mended(problem: Declaration, point: Point, moving: Mask | bool) -> Point | None:
    """The same, if only some weights may change."""
    units, region = Units(problem), Region.of(problem.scope, problem.constraints)
    start, rows, floors = point.weights, np.zeros((0, len(point.weights))), np.zeros(0)
    bounds = np.minimum(region.lower - start, 0), np.maximum(region.upper - start, 0)
    for _ in range(MAX_ROUNDS):
        new_rows, rises = _short_rows(problem, point)
        if not len(rises):
            return point
        rows = np.vstack([rows, new_rows])
        floors = np.r_[floors, rises + new_rows @ (point.weights - start)]
        changes = Region(*bounds, csr(rows), floors, np.full(len(floors), np.inf))
        try:
            step = changes.nearest(np.zeros(len(start)), np.diag(point.weight_units * moving))
        except RuntimeError:  # SciPy's least squares gives up where the rows contradict each other.
            return None
        if not largest(step) <= MAX_STEP:
            return None
        weights = start + changes.clip(step * point.weight_units * moving)
        point = units.point(weights, point.variables)
    return None


def _short_rows(problem: Declaration, point: Point) -> tuple[Floats, Floats]:
    """The gradients of the margins that fail, and what each must rise to use half its tolerance."""
    scope = problem.scope
    rows, rises = [np.zeros((0, len(scope.names)))], [np.zeros(0)]
    for optimal in (c for c in problem.constraints if isinstance(c, Optimal)):
        expert, deviations = optimal.deviations(scope)
        if not isinstance(expert, Expert) or expert.plans:
            continue
        judged = point.judgement(expert)
        gains, allowed = (
            expert.at_deviations(table)[deviations] for table in (judged.gains, judged.tolerances)
        )
        short = np.flatnonzero(gains > allowed)
        short = short[np.argsort(allowed[short] - gains[short])[:ROWS_PER_ROUND]]
        rows.append(np.zeros((len(short), len(scope.names))))
        if len(short):
            mix = selector(deviations[short], len(expert.groups))
            rows[-1][:, scope.order(expert)] = expert.gradient(mix)
        rises.append((gains - allowed / 2)[short] / expert.mdp.gamma)
    return np.vstack(rows), np.concatenate(rises)

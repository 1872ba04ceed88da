"""The linear programs of a fit: its first weights, and the last program that checks its optimum.

Both go through `Problem`, so any backend solves them, and their answers are verified.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from irl_opt.algorithms.fit.optimiser.objective import Objective, check_time
from irl_opt.algorithms.fit.optimiser.quadratic import LEAST_RADIUS, QuadraticModel
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Expression
from irl_opt.language.loss import LocalLoss
from irl_opt.language.region import Region
from irl_opt.language.terms import L1
from irl_opt.language.variables import Weights
from irl_opt.logit.loss import LogitLoss
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats, csr, selector
from irl_opt.numerics.tolerances import RANK_TOL
from irl_opt.problem import Problem
from irl_opt.solving.solution import Solution

REACH = 1e-3
"""How far the last program lets the weights move, in standard deviations of one decision."""


def smallest_weights(
    features: Features, constraints: tuple[Constraint, ...], region: Region
) -> Floats:
    """The weights of least scaled ‖w‖₁ that the side constraints allow."""
    zeros = np.zeros(len(features.names))
    if region.contains(weights := region.clip(zeros)) and (region.lower <= region.upper).all():
        return weights
    # A constant loss, which sets the program's unit of reward to that of the logit model.
    constant = LocalLoss(zeros, 0.0, zeros, csr((0, len(zeros))), *np.zeros((2, 0)))
    solution = _solve(constant + L1(scale=features.sizes), features, constraints)
    return region.clip(np.asarray(solution.weights))


def last_program(
    loss: LogitLoss, objective: Objective, constraints: tuple[Constraint, ...], *, diagonal: bool
) -> tuple[Solution, float]:
    """Minimise a piecewise-linear model of the objective near the fitted weights.

    The other parameters stay as they are. Also gives the most that a step there can gain.
    `diagonal` needs no dense Hessian.
    """
    only_weights = objective.free & (loss.logit.layout.vector(weights=True) > 0)
    objective = replace(objective, free=only_weights)
    local = (_diagonal_model if diagonal else _full_model)(loss, objective)
    penalty = objective.penalty[loss.logit.layout.weights]
    goal = local + L1(scale=penalty) if penalty.any() else local
    solution = _solve(goal, loss.logit.features, constraints)
    return solution, max(objective.value(loss) - solution.objective, 0.0) + local.chord_error


def with_auxiliary_variables(features: Features, constraints: tuple[Constraint, ...]) -> Region:
    """All the side constraints, over the weights and then the columns of their linear program."""
    # The rows of this constraint say how the program's columns make up each weight.
    marker, k = Weights() == 0, len(features.names)
    program = Problem(features.mdp, features=features).subject_to([*constraints, marker]).compile()
    ends = np.cumsum([block.size for block in program.rows])
    end = ends[[block.title == str(marker) for block in program.rows]][-1]
    links = selector(np.arange(end - k, end), program.n_rows, -1.0).T
    return Region(
        np.r_[np.full(k, -np.inf), program.lower],
        np.r_[np.full(k, np.inf), program.upper],
        csr(sparse.hstack([links, program.matrix])),
        program.row_lower,
        program.row_upper,
    )


def _full_model(loss: LogitLoss, objective: Objective) -> LocalLoss:
    """With the axes of the whole Hessian."""
    model, layout = QuadraticModel.of(loss, objective), loss.logit.layout
    columns, vectors = model.columns, model.axes.copy()
    vectors[np.abs(vectors) < RANK_TOL] = 0.0
    scales = loss.logit.features.sizes.copy()
    scales[columns] = model.scales
    # A weight that a bound or the penalty holds has an axis of its own.
    held = np.setdiff1d(np.flatnonzero(objective.free), columns)
    slope = np.zeros(layout.n_weights)
    slope[held] = loss.gradient[held] if len(held) else 0.0
    slope[columns] = model.gradient * model.scales
    axes = sparse.block_diag([vectors, sparse.eye_array(len(held))], "csr")
    order = np.r_[columns, held]
    axes = csr(axes @ selector(order, len(scales), scales[order]))
    curvature = np.r_[model.curvature, np.ones(len(held))]
    # It stays within the optimiser's smallest trust region, since the model may fail beyond that.
    reach = np.minimum(REACH / np.sqrt(curvature), LEAST_RADIUS / np.sqrt(len(order) or 1))
    return LocalLoss(loss.logit.weights, loss.value, slope, axes, curvature, reach)


def _diagonal_model(loss: LogitLoss, objective: Objective) -> LocalLoss:
    """With an axis for each weight that may move."""
    layout, columns = loss.logit.layout, objective.moving(loss)
    scales = loss.rough_scales()[layout.weights]
    slope = (loss.gradient * objective.free)[layout.weights]
    axes, ones = selector(columns, len(scales), scales[columns]), np.ones(len(columns))
    return LocalLoss(loss.logit.weights, loss.value, slope, axes, ones, REACH * ones)


def _solve(goal: Expression, features: Features, constraints: tuple[Constraint, ...]) -> Solution:
    check_time()
    return Problem(features.mdp, features=features).subject_to(constraints).minimize(goal).solve()

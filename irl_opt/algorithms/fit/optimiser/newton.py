"""The proximal Newton method.

Each round replaces the loss by its quadratic model, and minimises that plus the penalty under the
constraints, within a trust region. A backtracking line search on the true objective follows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.algorithms.fit.optimiser.objective import L, Objective, Search, negligible
from irl_opt.algorithms.fit.optimiser.quadratic import LEAST_RADIUS, RADIUS, QuadraticModel
from irl_opt.numerics.arrays import Floats, largest


def proximal_newton(objective: Objective, search: Search[L], max_rounds: int) -> Search[L]:
    """Continue from a feasible point until a round predicts no gain. Its step is still taken."""
    radius, correction = RADIUS, 1.0
    while not search.converged and len(search.rounds) < max_rounds:
        search.begin_round()
        here = search.loss
        model = QuadraticModel.of(here, objective)
        if not model.exact:
            model = replace(model, curvature=correction * model.curvature)
        target = model.minimiser(objective, radius)
        if target is None:
            # PIQP found no accurate step. A smaller trust region gives it another program.
            there, gain, length = here, np.inf, 0.0
        else:
            predicted = model.value(target) + objective.penalty @ np.abs(target)
            gain = max(objective.value(here) - float(predicted), 0.0)
            there, length = _line_search(objective, here, target, gain)
        search = search.after(objective, there, gain, length, gain <= objective.tolerance(here))
        if search.stalled:
            break
        # A Hessian that was made convex may be far too curved along the constraints that bind.
        # A step that gains more than predicted shows by how much.
        if model.exact or length < 1 or not gain:
            correction = 1.0
        else:
            ratio = (objective.value(here) - objective.value(there)) / gain
            correction = float(np.clip(correction * (2 - ratio), correction / 4, 1.0))
        moved = largest(model.scaled_step(there.point))
        radius = max(3 * moved, min(radius, RADIUS)) if length == 1 else max(moved, LEAST_RADIUS)
    return search


def _line_search(objective: Objective, here: L, target: Floats, gain: float) -> tuple[L, float]:
    """The first point that meets Armijo's condition, and its share of the way to the target."""
    value = objective.value(here)
    noise = negligible(value)
    for length in 0.4 ** np.arange(12 if gain > noise else 1):
        # Written so that a full step lands exactly on the target's zeros and bounds.
        trial = here.at(target + (1 - length) * (here.point - target))
        if trial and objective.value(trial) <= value - (length * gain - noise) / 10:
            return trial, float(length)
    return here, 0.0

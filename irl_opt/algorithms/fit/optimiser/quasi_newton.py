"""L-BFGS-B, for many entries whose only constraints are bounds.

Each entry is split as x = x⁺ − x⁻, which makes the penalty smooth. A round scales the entries by
their curvature, which saves most of the iterations, and runs up to 100 of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from irl_opt.algorithms.fit.optimiser.objective import L, Objective, Search
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import current_call

OPTIONS: Any = {"maxiter": 100, "maxcor": 20, "ftol": 1e-15, "gtol": 0.0}


def quasi_newton(objective: Objective, search: Search[L], max_rounds: int) -> Search[L]:
    """Continue from a feasible point until moving each entry by itself would gain nothing."""
    while not search.converged and len(search.rounds) < max_rounds:
        search.begin_round()
        # Entries that move together gain more than the sum of what each gains alone.
        tolerance = objective.tolerance(search.loss) / 10
        best, gain = _round(objective, search.loss, tolerance)
        search = search.after(objective, best, gain, 1.0, gain <= tolerance)
    return search


def _round(objective: Objective, start: L, tolerance: float) -> tuple[L, float]:
    """The best point found, and what moving each entry by itself could still gain there."""
    from scipy.optimize import minimize  # It is slow to import.

    columns = np.flatnonzero(objective.free)
    scales, n = start.rough_scales()[columns], len(columns)
    cost = np.tile(objective.penalty[columns] / scales, 2)
    lower, upper = (bound[columns] * scales for bound in objective.bounds)
    least, most = np.r_[lower, -upper].clip(0), np.r_[upper, -lower].clip(0)
    latest, best, best_value, gain = start, start, np.inf, np.inf
    first = start.point[columns] * scales
    best_parts = np.r_[first, -first].clip(least, most)

    def value_and_gradient(parts: Floats) -> tuple[float, Floats]:
        nonlocal latest, best, best_parts, best_value, gain
        point = start.point.copy()
        point[columns] = (parts[:n] - parts[n:]) / scales
        if (loss := latest.at(point.clip(*objective.bounds))) is None:
            # Outside the domain. A parabola that rises from the best point makes the line search
            # step back, whereas an infinite value would end it.
            step, rise = parts - best_parts, 0.1
            return best_value + rise, 2 * rise * step / (step @ step)
        latest, smooth = loss, loss.gradient[columns] / scales
        value, gradient = loss.value + float(cost @ parts), np.r_[smooth, -smooth] + cost
        if value <= best_value:
            move = np.clip(parts - gradient, least, most) - parts
            best, best_value, gain = loss, value, -float(move @ (gradient + move / 2))
            best_parts = parts.copy()
        return value, gradient

    def stop_when_done(xk: Floats) -> None:
        if gain <= tolerance or current_call().deadline.passed:
            raise StopIteration

    minimize(
        value_and_gradient,
        best_parts,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(least.tolist(), most.tolist(), strict=True)),
        callback=stop_when_done,
        options=OPTIONS,
    )
    return best, gain

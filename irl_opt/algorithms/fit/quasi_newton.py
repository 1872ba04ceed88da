"""Descent by L-BFGS-B, for many weights whose only constraints are bounds.

Each weight is split as w = w⁺ − w⁻, which makes the penalty smooth, and is scaled by its
sensitivity, which saves most of the iterations where some states are seen far more than others.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from irl_opt.algorithms.fit.newton import sensitivities
from irl_opt.language.region import Region
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.runtime.call import current_call

WALL = 0.1
"""How much worse than the best loss so far a point with no values is said to be."""
OPTIONS: Any = {"maxiter": 100, "maxcor": 20, "ftol": 1e-15, "gtol": 0.0}
"""For one round. The next round measures the sensitivities again."""


def quasi_newton_round(
    start: Logit,
    shares: Floats,
    penalty: Floats,
    free: Mask,
    region: Region,
    tolerance: float,
) -> tuple[Logit, float]:
    """The best expert found, and what moving each parameter by itself could still gain.

    `penalty` is the cost of a unit of each weight. The round ends once that gain is `tolerance`.
    """
    from scipy.optimize import minimize  # It is slow to import.

    columns = np.flatnonzero(free)
    scale, n = sensitivities(start, shares)[columns], len(columns)
    cost = np.tile(np.r_[penalty, np.zeros(3)][columns] / scale, 2)
    lower = np.r_[region.lower, np.full(3, -np.inf)][columns] * scale
    upper = np.r_[region.upper, np.full(3, np.inf)][columns] * scale
    least, most = np.r_[lower, -upper].clip(0), np.r_[upper, -lower].clip(0)
    latest, best, best_value, gain = start, start, np.inf, np.inf
    first = start.parameters.vector[columns] * scale
    best_parts = np.r_[first, -first].clip(least, most)

    def objective(parts: Floats) -> tuple[float, Floats]:
        nonlocal latest, best, best_parts, best_value, gain
        parameters = start.parameters.vector.copy()
        parameters[columns] = (parts[:n] - parts[n:]) / scale
        parameters[: len(penalty)] = region.clip(parameters[: len(penalty)])
        try:
            latest = latest.at_vector(parameters)
        except NoValuesError:
            # The step was too long. A wall that rises away from the best point sends it back.
            step = parts - best_parts
            return best_value + WALL, 2 * WALL * step / (step @ step)
        smooth = latest.gradient(shares)[columns] / scale
        value, slope = latest.loss(shares) + float(cost @ parts), np.r_[smooth, -smooth] + cost
        if value <= best_value:
            move = np.clip(parts - slope, least, most) - parts
            best, best_value, gain = latest, value, -float(move @ (slope + move / 2))
            best_parts = parts.copy()
        return value, slope

    def stop_when_done(xk: Floats) -> None:
        if gain <= tolerance or current_call().deadline.passed:
            raise StopIteration

    minimize(
        objective,
        best_parts,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(least.tolist(), most.tolist(), strict=True)),
        callback=stop_when_done,
        options=OPTIONS,
    )
    return best, gain

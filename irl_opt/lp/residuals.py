"""Checking a claimed optimum outside the solver.

For any row duals y, with reduced costs z = c − Aᵀy, weak duality bounds the minimum from below by

    Σᵢ min(yᵢ·row_lowerᵢ, yᵢ·row_upperᵢ) + Σⱼ min(zⱼ·lowerⱼ, zⱼ·upperⱼ) + offset.

A dual that points at an infinite bound is an error of the solver's. It is charged at the size of
its row or column, and at least 1.
"""

from dataclasses import dataclass

import numpy as np

from irl_opt.arrays import Floats, largest
from irl_opt.lp.program import LinearProgram

FAR = 1e4
"""A bound this many times further out than the answer counts as infinite."""


@dataclass(frozen=True)
class Residuals:
    """How far a claimed optimum is from being one."""

    primal: float
    """The largest violation of a row or a bound."""
    dual: float
    """The largest dual that points at an infinite bound."""
    objective: float
    """cost · x + offset."""
    bound: float
    """The duals' lower bound on the minimum."""

    @property
    def gap(self) -> float:
        return abs(self.objective - self.bound)


def residuals(program: LinearProgram, x: Floats, duals: Floats) -> Residuals:
    """Measure a primal and dual answer against the program."""
    activity = np.concatenate([program.matrix @ x, x])
    lower = np.concatenate([program.row_lower, program.lower])
    upper = np.concatenate([program.row_upper, program.upper])
    prices = np.concatenate([duals, program.reduced_costs(duals)])
    binding = np.where(prices > 0, lower, upper)
    size = np.maximum(np.abs(activity), 1.0)
    stray = np.abs(binding) > FAR * size
    charged = activity - np.sign(prices) * size
    return Residuals(
        primal=largest(activity - np.clip(activity, lower, upper)),
        dual=largest(prices[stray]),
        objective=float(program.cost @ x + program.offset),
        bound=float(prices @ np.where(stray, charged, binding) + program.offset),
    )

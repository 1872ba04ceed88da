"""How accurately a solver has met the conditions of an optimum. For a proof, see `duality.py`."""

from dataclasses import dataclass

import numpy as np

from irl_opt.lp.program import LinearProgram
from irl_opt.numerics.arrays import Floats, largest


@dataclass(frozen=True)
class Residuals:
    """How far a claimed optimum is from being one."""

    primal: float
    """The largest violation of a row or a bound."""
    dual: float
    """The largest dual that points at an infinite bound."""
    objective: float
    """cost · x + offset."""
    gap: float
    """The other duals times the distance to their bounds, in all."""


def residuals(program: LinearProgram, x: Floats, duals: Floats) -> Residuals:
    """Measure a primal and dual answer against the program."""
    activity = np.concatenate([program.matrix @ x, x])
    lower = np.concatenate([program.row_lower, program.lower])
    upper = np.concatenate([program.row_upper, program.upper])
    prices = np.concatenate([duals, program.reduced_costs(duals)])
    binding = np.where(prices > 0, lower, upper)
    stray = np.isinf(binding)
    return Residuals(
        primal=largest(activity - np.clip(activity, lower, upper)),
        dual=largest(prices[stray]),
        objective=float(program.cost @ x + program.offset),
        gap=abs(float(prices @ np.where(stray, 0.0, activity - binding))),
    )

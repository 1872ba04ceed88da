"""The single LP of Syed, Bowling and Schapire, over occupancies x.

    maximise t   subject to   t ≤ ±(μᵢ(x) − μᵢ(expert)) / spreadᵢ

The paper has only the sign +, which assumes that no weight is negative.
"""

import numpy as np

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.language.constraint import Constraint
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.variables import Variable
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.solving.solution import Solution


def solve_program(
    goal: Goal, nonnegative: bool, constraints: list[Constraint]
) -> tuple[Solution, Floats]:
    """The answer, and from its duals the weights under which the apprentice does worst."""
    totals = Occupancy(goal.features.mdp).expectations(goal.features)
    gain, least = (totals - goal.expectations) * (1 / goal.spreads), Variable("least gain")
    sides = [least <= gain] if nonnegative else [least <= gain, least <= -gain]
    problem = Problem(goal.features.mdp).maximize(least).subject_to(sides, constraints)
    solution = problem.solve()
    assert solution.duals is not None
    prices = [np.atleast_1d(solution.duals[side]) for side in sides]
    weights = prices[0] - sum(prices[1:])
    return solution, np.where(np.abs(weights) > TOLERANCE, weights, 0.0) / goal.spreads

"""λ₀: the most margin that a reward can earn for each unit of ‖w‖₁.

At a larger λ no reward has a positive objective, so the paper's LP answers R = 0.
"""

from copy import copy

from irl_opt.arrays import Floats
from irl_opt.builder.constraint import Bound, Constraint
from irl_opt.builder.expressions import as_expression
from irl_opt.builder.problem import Problem
from irl_opt.builder.terms import L1, Margin, Optimal
from irl_opt.builder.units import bound_sizes
from irl_opt.builder.variables import Variable
from irl_opt.errors import InputError
from irl_opt.lp.registry import SolverLike

L1_SHARE = 0.9
"""Of λ₀. Close below it the reward is at its sparsest, which finds sparse true rewards well."""


def critical_l1(problem: Problem, *, solver: SolverLike = "auto") -> float:
    """λ₀ of `Margin() - λ * L1()` under `Optimal()` and the problem's side constraints."""
    if not isinstance(problem, Problem):
        raise InputError(f"critical_l1 takes a Problem, not a {type(problem).__name__}")
    return max(critical_problem(problem, Margin(), L1()).solve(solver).objective, 0.0)


def critical_problem(problem: Problem, margin: Margin, norm: L1) -> Problem:
    """The LP for λ₀, over all multiples of the rewards that the side constraints allow."""
    origin, cone = problem.scope.origin, list[Constraint]()
    size = max(bound_sizes(problem), default=1.0)
    stretch = Variable("stretch of the side constraints")
    for constraint in problem.constraints:
        if isinstance(constraint, Optimal):
            cone.append(loose := copy(constraint))
            loose.margin = 0.0
        elif isinstance(constraint, Bound):
            excess = constraint.excess
            if any(isinstance(x, L1) and x.center.numbers.any() for x in excess.leaves()):
                continue
            if (constant := excess.value(origin)).any():
                # A multiple of a reward meets the same multiple of the constant.
                excess = excess - constant + constant / size * stretch
                cone.append(stretch >= 0)
            cone.append(Bound(excess, constraint.sense, as_expression(0)))
    bare = problem.without(*problem.constraints)
    return bare.maximize(margin).subject_to(Optimal(), cone, norm <= 1)


def feature_scale(problem: Problem) -> Floats | float:
    """The largest size of each feature, as one number where all have the same."""
    sizes = problem.scope.sizes
    return float(sizes[0]) if (sizes == sizes[0]).all() else sizes

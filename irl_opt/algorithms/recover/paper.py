"""Ng and Russell's LP as the methods and commands declare it, and its λ₀.

λ₀ is the most margin that a reward can earn for each unit of ‖w‖₁. At a larger λ no reward has a
positive objective, so the answer is R = 0.
"""

from __future__ import annotations

import numpy as np

from irl_opt.algorithms.recover.ties import proves_no_preference
from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, as_expression
from irl_opt.language.terms import L1, Box, Margin, Optimal, OptimalRows
from irl_opt.language.units import bound_sizes
from irl_opt.language.variables import Variable
from irl_opt.lp.registry import SolverLike
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.solving.attempt import Observer
from irl_opt.types import MaskLike, VectorLike

L1_SHARE = 0.9
"""Of λ₀. Close below it the reward is at its sparsest, which finds sparse true rewards well."""
DEFAULT_R_MAX = 1.0
"""The largest contribution of any feature, where nothing sets the reward's scale."""
ROOM = 10
"""Where the rewards are unbounded, an answer is sought within this multiple of their known size."""


def paper_problem(
    problem: Problem, l1: float, r_max: float = DEFAULT_R_MAX, scale: Floats | float = 1.0
) -> Problem:
    """For the problem's expert, with each weight counted `scale` times."""
    objective = Margin() - number(l1, "l1", least=0) * L1(scale=scale)
    box = Box(number(r_max, "r_max", above=0) / scale)
    return problem.maximize(objective).subject_to(Optimal(), box)


@as_call
def critical_l1(
    problem: Problem,
    *,
    scale: VectorLike = 1.0,
    where: MaskLike | None = None,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
) -> float:
    """Find λ₀, from which the best ``Margin() - λ * L1()`` is that of the zero reward.

    Parameters
    ----------
    problem : Problem
        Its expert and side constraints count, with `Optimal()`. Its objective does not.
    scale : VectorLike, optional
        As in `L1`.
    where : MaskLike, optional
        As in `Margin`.
    solver : str or Backend, optional
        As in `Problem.solve`.
    time_limit : float, optional
        Seconds for the whole call.

    Returns
    -------
    float
        It is 0 where no reward gives the policy a margin.

    Raises
    ------
    InputError
        If the problem has no expert.
    SolverError
        If no answer passed the check in time.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"critical_l1 takes a Problem, not a {type(problem).__name__}")
    return find_critical_l1(problem, Margin(where=where), L1(scale=scale))


def find_critical_l1(
    problem: Problem, margin: Margin, norm: L1, on_attempt: Observer = None, positive: bool = False
) -> float:
    """λ₀ for this margin and this norm. `positive` says that it is known to be above 0."""

    def most_margin(cone: Problem) -> float:
        # The least norm for a margin of 1 is the reciprocal. A dual simplex starts on it from
        # w = 0, which is fast where the answer is sparse.
        reciprocal = cone.minimize(norm).subject_to(margin >= 1)
        if found := reciprocal.try_solve(effort="brief", on_attempt=on_attempt):
            return 1 / found.objective
        direct = cone.maximize(margin).subject_to(norm <= 1)
        if not positive:
            found = direct.try_solve(on_attempt=on_attempt)
            if found is None and proves_no_preference(problem):
                return 0.0
        found = found or direct.solve(on_attempt=on_attempt)
        return 0.0 if found.certificate.trivial else max(found.objective, 0.0)

    sizes = bound_sizes(problem) or [DEFAULT_R_MAX]
    critical, moderate = most_margin(_cone(problem, max(sizes))), min(sizes) * SCALE_GAP
    if critical or max(sizes) <= moderate:
        return critical
    # A penalty fixed at −1e9 beside a cost fixed at −1 takes up all of ‖w‖₁, and leaves margins
    # that count as zero. So count it as a moderate one.
    return most_margin(_cone(problem, moderate))


def _cone(problem: Problem, size: float) -> Problem:
    """All multiples of the rewards that explain the policy and meet the side constraints.

    A constraint a·w ≤ b becomes a·w ≤ t·b for some t ≥ 0. A constant b that would take a reward
    larger than `size` to balance counts as one that takes a reward of that size.
    """
    origin, cone = problem.scope.origin, list[Constraint]()
    multiple = Variable("multiple of the side constraints")
    for constraint in problem.constraints:
        if isinstance(constraint, Optimal):
            cone.append(OptimalRows(on=constraint.on, where=constraint.where))
        elif isinstance(constraint, Bound):
            excess = constraint.excess
            if any(isinstance(x, L1) and x.center.numbers.any() for x in excess.leaves()):
                continue
            if (constant := excess.value(origin)).any():
                own = largest(constant) / (largest(excess.scale_at(origin)) or np.inf)
                excess = excess - constant + constant / max(size, own) * multiple
                cone.append(multiple >= 0)
            cone.append(Bound(excess, constraint.sense, as_expression(0)))
    return (
        problem.with_objective(None).without(*problem.constraints).subject_to(OptimalRows(), cone)
    )

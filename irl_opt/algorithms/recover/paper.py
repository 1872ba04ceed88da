"""Ng and Russell's LP as the methods and commands declare it, and its λ₀.

λ₀ is the most margin that a reward can earn for each unit of ‖w‖₁. At a larger λ no reward has a
positive objective, so the answer is R = 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy

import numpy as np

from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, as_expression
from irl_opt.language.terms import L1, Box, Margin, Optimal
from irl_opt.language.units import SMALL, bound_sizes
from irl_opt.language.variables import Variable
from irl_opt.lp.registry import SolverLike
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.deadline import Deadline, TimeLimit
from irl_opt.solving.attempt import Attempt, summed
from irl_opt.types import MaskLike, VectorLike

L1_SHARE = 0.9
"""Of λ₀. Close below it the reward is at its sparsest, which finds sparse true rewards well."""


def paper_problem(
    problem: Problem, l1: float, r_max: float = 1.0, scale: Floats | float = 1.0
) -> Problem:
    """For the problem's expert, with each weight counted `scale` times."""
    objective = Margin() - number(l1, "l1", least=0) * L1(scale=scale)
    box = Box(number(r_max, "r_max", above=0) / scale)
    return problem.maximize(objective).subject_to(Optimal(), box)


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
    margin, norm, deadline = Margin(where=where), L1(scale=scale), Deadline.after(time_limit)
    return find_critical_l1(problem, margin, norm, solver, deadline)[0]


def find_critical_l1(
    problem: Problem, margin: Margin, norm: L1, solver: SolverLike, deadline: Deadline
) -> tuple[float, Mapping[str, float]]:
    """λ₀, and the seconds that it took by stage."""
    sizes = bound_sizes(problem) or [1.0]
    critical, timings = _most_margin(_cone(problem, max(sizes)), margin, norm, solver, deadline)
    if critical or max(sizes) <= (moderate := min(sizes) / SMALL):
        return critical, timings
    # A weight that is fixed far beyond the others uses up all of ‖w‖₁, so count it as moderate.
    critical, again = _most_margin(_cone(problem, moderate), margin, norm, solver, deadline)
    return critical, summed(timings, again)


def _most_margin(
    cone: Problem, margin: Margin, norm: L1, solver: SolverLike, deadline: Deadline
) -> tuple[float, Mapping[str, float]]:
    densest = cone.maximize(margin).subject_to(norm <= 1)
    attempts: list[Attempt] = []
    # Turned round, the same LP lets the dual simplex start from w = 0 and stay sparse.
    turned = cone.minimize(norm).subject_to(margin >= 1)
    found = turned.try_solve(
        solver, effort="brief", time_limit=deadline, on_attempt=attempts.append
    )
    if found:
        return 1 / found.objective, found.timings
    solution = densest.solve(solver, time_limit=deadline)
    critical = 0.0 if solution.certificate.trivial else max(solution.objective, 0.0)
    return critical, summed(*(a.timings for a in attempts), solution.timings)


def _cone(problem: Problem, size: float) -> Problem:
    """All multiples of the rewards that explain the policy and meet the side constraints.

    A side constraint that asks for more reward than `size` asks for that much.
    """
    origin, cone = problem.scope.origin, list[Constraint]()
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
                own = largest(constant) / (largest(excess.scale_at(origin)) or np.inf)
                excess = excess - constant + constant / max(size, own) * stretch
                cone.append(stretch >= 0)
            cone.append(Bound(excess, constraint.sense, as_expression(0)))
    return problem.with_objective(None).without(*problem.constraints).subject_to(Optimal(), cone)

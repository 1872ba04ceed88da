"""Ng and Russell's LP along λ: how the reward thins out, up to λ₀ where it vanishes."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.paper import critical_l1, paper_problem
from irl_opt.arrays import Floats, count, number
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InfeasibleError, InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.terms import L1, LeastMargin, Margin
from irl_opt.lp.registry import SolverLike
from irl_opt.lp.series import as_series
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.problem import Problem
from irl_opt.progress import Progress, Step, as_progress, spread
from irl_opt.results import Result

POINTS = 15
BEYOND = 1.05
"""The default sweep ends this far past λ₀, so that it shows the reward vanish."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    critical_l1: float
    """λ₀."""
    weights: pd.DataFrame
    """One row for each λ, and one column for each weight."""
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """For each λ: the objective, the margin, the number of non-zero weights and the verdict."""
        return self._table.copy()

    def __repr__(self) -> str:
        return f"Sweep(critical_l1={self.critical_l1:.7g})\n{self._table.to_string(index=False)}"


@as_series
def sweep(
    mdp: MDP,
    policy: Any,
    *,
    features: Any = None,
    l1: float | Iterable[float] | Literal["auto"] = "auto",
    points: int = POINTS,
    r_max: float = 1.0,
    subject_to: Constraint | Iterable[Constraint] = (),
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Solve at each λ in `l1`, or by default at `points` values from 0 to just past λ₀.

    λ and `r_max` mean what they mean in `recover`, and ties are left unbroken. With an `executor`
    the LPs run on it.
    """
    progress = as_progress(progress)
    given = list(l1) if isinstance(l1, Iterable) and not isinstance(l1, str) else [l1]
    values = None if given == ["auto"] else [number(x, "l1", least=0) for x in given]
    if values == []:
        raise InputError("l1 holds no value to solve at")
    mdp, points = as_mdp(mdp, "sweep"), count(points, "points", least=2)
    problem = Problem(mdp, policy, features=features).subject_to(subject_to)
    r_max, deadline = number(r_max, "r_max", above=0), Deadline.after(time_limit)
    progress(Step("finding λ₀"))
    critical = critical_l1(problem, scale=problem.scope.sizes, solver=solver, time_limit=deadline)
    if values is None:
        if not critical:
            raise InfeasibleError(
                "no reward gives this policy a margin, so every λ gives zero; recover says more"
            )
        values = np.linspace(0, BEYOND * critical, points).tolist()
    work = partial(_solve_at, problem, r_max, solver, deadline)
    rows, weights = zip(*spread(work, values, executor, progress, "solving along λ"), strict=True)
    names = problem.scope.names.pandas.rename("name")
    frame = pd.DataFrame(np.array(weights), pd.Index(values, name="l1"), names)
    return Sweep(critical, frame, pd.DataFrame(rows))


def _solve_at(
    problem: Problem, r_max: float, solver: SolverLike, deadline: Deadline, l1: float
) -> tuple[dict[str, Any], Floats]:
    sizes = problem.scope.sizes
    solution = paper_problem(problem, l1, r_max, sizes).solve(solver, time_limit=deadline)
    point, certificate = solution.point, solution.certificate
    row = {
        "l1": l1,
        "objective": solution.objective,
        "margin": solution.value(Margin()),
        "least_margin": solution.value(LeastMargin()),
        "norm": solution.value(L1(scale=sizes)),
        "nonzero": int(point.nonzero.sum()),
        "ties": len(certificate.ties or ()),
        "trivial": certificate.trivial,
        "policy_optimal": certificate.policy_optimal,
    }
    return row, point.weights

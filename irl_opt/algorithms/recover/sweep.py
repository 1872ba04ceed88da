"""Ng and Russell's LP along λ: how the reward grows sparser, up to λ₀ where it vanishes."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.recover.paper import critical_l1, paper_problem
from irl_opt.algorithms.recover.sparse import SparseSearch
from irl_opt.errors import InfeasibleError, InputError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.language.terms import L1, LeastMargin, Margin, Optimal
from irl_opt.lp.registry import SolverLike
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import announce, as_call, spread
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.types import FeaturesLike, PolicyLike

POINTS = 15
PAST_CRITICAL = 1.05
"""The default sweep ends this far past λ₀, so that it shows the reward vanish."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """The result of `sweep`: the answer of the paper's LP at each λ.

    Attributes
    ----------
    critical_l1 : float
        λ₀, from which the answer is zero.
    weights : pandas.DataFrame
        One row for each λ, and one column for each weight.
    """

    critical_l1: float
    weights: pd.DataFrame
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Give a summary of each answer.

        Returns
        -------
        pandas.DataFrame
            For each λ: the objective, the margin, the number of non-zero weights and the verdict.
        """
        return self._table.copy()

    def __repr__(self) -> str:
        return f"Sweep(critical_l1={self.critical_l1:.7g})\n{self._table.to_string(index=False)}"


@as_call
def sweep(
    mdp: MDP,
    policy: PolicyLike,
    *,
    features: FeaturesLike | None = None,
    l1: float | Iterable[float] | Literal["auto"] = "auto",
    points: int = POINTS,
    r_max: float | None = None,
    subject_to: ConstraintsLike = (),
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Solve Ng and Russell's LP at several values of the L1 penalty λ.

    λ and `r_max` mean what they mean in `recover`, and ties are left unbroken.

    Parameters
    ----------
    mdp : MDP
        The model in which the expert acts.
    policy : PolicyLike
        What the expert does in each state that is not terminal.
    features : FeaturesLike, optional
        The reward is their weighted sum. Without them there is one weight per state.
    l1 : float, list of float or "auto", optional
        The values of λ. "auto" goes from 0 to just past λ₀, from which the answer is zero.
    points : int, optional
        How many values "auto" takes.
    r_max : float, optional
        A bound on each feature's largest contribution to the reward. By default there is none,
        as in `recover`.
    subject_to : ConstraintsLike, optional
        Side constraints on the weights, such as ``Weight(name) <= 0``.
    solver : str or Backend, optional
        As in `Problem.solve`.
    time_limit : float, optional
        Seconds for the whole call.
    executor : Executor, optional
        Runs the LPs, which are independent. By default they run here, one at a time.
    progress : callable, optional
        Is called with a `Step` as the work goes on.

    Returns
    -------
    Sweep
        The weights and a summary for each λ.

    Raises
    ------
    InputError
        If the policy or the features do not fit the MDP.
    InfeasibleError
        If the side constraints conflict, or `l1` is "auto" and no reward gives the policy a margin.
    SolverError
        If an answer did not pass the check in time.
    """
    given = list(l1) if isinstance(l1, Iterable) and not isinstance(l1, str) else [l1]
    values = None if given == ["auto"] else [number(x, "l1", least=0) for x in given]
    if values == []:
        raise InputError("l1 holds no value to solve at")
    mdp, points = as_mdp(mdp, "sweep"), count(points, "points", least=2)
    problem = Problem(mdp, policy, features=features).subject_to(subject_to)
    r_max = None if r_max is None else number(r_max, "r_max", above=0)
    announce("finding λ₀")
    critical = critical_l1(problem, scale=problem.feature_sizes)
    if values is None:
        if not critical:
            raise InfeasibleError(
                "no reward gives this policy a margin, so every λ gives zero; recover says more"
            )
        values = np.linspace(0, PAST_CRITICAL * critical, points).tolist()
    work = partial(_solve_at, problem, r_max)
    rows, weights = zip(*spread(work, values, executor, "solving along λ"), strict=True)
    names = problem.weight_names.pandas.rename("name")
    frame = pd.DataFrame(np.array(weights), pd.Index(values, name="l1"), names)
    return Sweep(critical, frame, pd.DataFrame(rows))


def _solve_at(problem: Problem, r_max: float | None, l1: float) -> tuple[dict[str, Any], Floats]:
    sizes = problem.feature_sizes
    if r_max is None:
        search = SparseSearch(problem.subject_to(Optimal()), sizes, l1, None, False, None)
        r_max = search.scale_for(l1, None).size
    solution = paper_problem(problem, l1, r_max, sizes).solve()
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

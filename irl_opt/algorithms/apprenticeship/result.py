"""What `apprentice` gives back."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.model.expectations import by_name
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.results import Result
from irl_opt.tables.policies import policy_frame


@dataclass(frozen=True, eq=False, repr=False)
class Apprentice(Result):
    """The result of `apprentice`: a policy, and how near it comes to the expert.

    Attributes
    ----------
    policy : numpy.ndarray
        S×A probabilities. They are uniform in a state that the policy never reaches.
    feature_expectations : pandas.Series
        μ, computed afresh from `policy`, as are both gaps.
    gap : float
        ‖μ − μ_expert‖₂. Under any weights w the two values differ by at most gap·‖w‖₂.
    scaled_gap : float
        The distance from `aim`, with each feature as a share of its range, per step of the expert's
        horizon.
    weights : pandas.Series
        The last reward under which the expert did better than the apprentice, at length 1, or
        zeros. It is a direction of search, and no estimate of the true reward.
    history : pandas.DataFrame
        For each `round`, its `gap`, `scaled_gap` and `seconds` since the start.
    converged : bool
        Whether the gap is within what was asked for.
    stop_reason : str
        Why the work ended, in words.
    method : str
        The method that ran.
    solver : str or None
        The solver that it used, if any.
    problem : Problem or None
        The linear program of the method "lp".
    goal : Goal
        The expert's feature expectations, as the methods hold them.
    """

    policy: Floats
    feature_expectations: pd.Series[float]
    gap: float
    scaled_gap: float
    weights: pd.Series[float]
    history: pd.DataFrame
    converged: bool
    stop_reason: str
    method: str
    solver: str | None
    problem: Problem | None
    goal: Goal

    @property
    def expert_expectations(self) -> pd.Series[float]:
        """The expert's μ by feature name, as far as it was seen."""
        return by_name(self.goal.features, self.goal.shown + self.goal.base)

    @property
    def aim(self) -> pd.Series[float]:
        """The expert's feature expectations, with the episodes that were cut off continued."""
        return by_name(self.goal.features, self.goal.expectations + self.goal.base)

    @property
    def unseen(self) -> float:
        """The share of the expert's discounted time that cuts and gaps in the episodes hide."""
        return self.goal.unseen

    def to_frame(self) -> pd.DataFrame:
        """Give the policy as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state,action[,probability]``, which `read_policy` reads.
        """
        return policy_frame(self.goal.features.mdp, self.policy)

    def _headline(self) -> str:
        return f"Apprentice(method={self.method!r}, gap={self.gap:.6g}: {self.stop_reason})"

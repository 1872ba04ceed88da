"""What `apprentice` gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.program import Program
from irl_opt.algorithms.sampled.behaviour import Behaviour
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.results import Result
from irl_opt.simulation.policy import SimulatorPolicy
from irl_opt.tables.policies import policy_frame


@dataclass(frozen=True, eq=False, repr=False)
class Apprentice(Result):
    """The result of `apprentice`: a policy, and how near it comes to the expert.

    Attributes
    ----------
    policy : numpy.ndarray or SimulatorPolicy
        In an MDP, S×A probabilities. In a simulator, a function of one observation or of a batch.
    feature_expectations : pandas.Series
        μ, computed afresh from `policy`, as are both gaps. In a simulator it is an estimate.
    expert_expectations : pandas.Series
        The expert's μ, as far as it was seen.
    aim : pandas.Series
        The expert's μ, in an MDP with the episodes that were cut off continued.
    unseen : float
        In an MDP, the share of the expert's discounted time that cuts and gaps in the episodes
        hide. It is 0 in a simulator, where policies are cut off as the episodes were.
    gap : float
        ‖μ − μ_expert‖₂. Under any weights w the two values differ by at most gap·‖w‖₂.
    scaled_gap : float
        The distance from `aim`, with each feature as a share of its range, per step of the expert's
        horizon.
    weights : pandas.Series
        The last reward under which the expert did better than the apprentice, at length 1, or
        zeros. It is a direction of search, and no estimate of the true reward.
    history : pandas.DataFrame
        For each `round`, its `gap`, `scaled_gap` and `seconds` since the start. In a simulator the
        gaps are those of the round's own policy.
    round : int
        The round that gave the policy. In an MDP it is the last.
    converged : bool
        Whether the gap is within what was asked for.
    stop_reason : str
        Why the work ended, in words.
    method : str
        The method that ran.
    solver : str or None
        The solver that it used, if any.
    goal : Goal or None
        In an MDP, the expert's feature expectations as the methods hold them.
    """

    policy: Floats | SimulatorPolicy
    feature_expectations: pd.Series[float]
    expert_expectations: pd.Series[float]
    aim: pd.Series[float]
    unseen: float
    gap: float
    scaled_gap: float
    weights: pd.Series[float]
    history: pd.DataFrame
    round: int
    converged: bool
    stop_reason: str
    method: str
    solver: str | None
    goal: Goal | None
    _judge: Callable[[], Behaviour]
    _program: Callable[[], Program] | None = None

    @cached_property
    def behaviour(self) -> Behaviour:
        """`policy` beside the expert and a random policy, from runs made at first use."""
        return self._judge()

    @cached_property
    def problem(self) -> Problem | None:
        """The linear program of the method "lp", and otherwise None."""
        return None if self._program is None else self._program().problem

    def to_frame(self) -> pd.DataFrame:
        """Give the policy as a table or, for a simulator, what it collects.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state,action[,probability]``, which `read_policy` reads. For a
            simulator they are ``feature,expert,apprentice``.
        """
        if self.goal is not None:
            return policy_frame(self.goal.features.mdp, self.policy)
        columns = {"expert": self.expert_expectations, "apprentice": self.feature_expectations}
        return pd.DataFrame(columns).rename_axis("feature").reset_index()

    def _headline(self) -> str:
        return f"Apprentice(method={self.method!r}, gap={self.gap:.6g}: {self.behaviour})"

"""The loop of `recover_from_simulator`, `recover_from_trajectories` and `apprentice`.

    1. Reward step: choose weights w from the policies found so far.
    2. Policy step: plan for w, and find that policy's feature expectations μ.

The methods differ in the reward step, and in when they have finished.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.sampled.behaviour import (
    Behaviour,
    Cause,
    differences,
    exceeds_noise,
    judge,
    relative_distance,
    unlikeness,
)
from irl_opt.algorithms.sampled.trial import Totals, Trial
from irl_opt.errors import SolverError
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import announce, current_call, until_time_limit

SHORTFALL_TOL = 0.01
"""How much less than the expert a good planner's policy may earn, as a share of the expert's lead
over the random policy."""


class Loop(ABC):
    """Alternates between rewards and policies. A method supplies the two steps."""

    stop_reason = ""
    """Why the loop ended. A step sets it to end the loop."""
    cut_short = False
    """Whether a limit on rounds or time ended it."""
    has_policy = False
    """Whether there is an answer to give at the time limit."""

    @abstractmethod
    def reward_step(self) -> Floats | None:
        """The next weights. None, with a `stop_reason`, if there are none worth planning for."""

    @abstractmethod
    def policy_step(self, weights: Floats) -> None:
        """Plan for the weights, and keep the policy."""

    def run(self, max_rounds: int) -> None:
        """Take rounds until the method has finished, or a limit is reached."""
        deadline = current_call().deadline
        with until_time_limit():
            for done in range(max_rounds):
                if self.stop_reason or (self.has_policy and deadline.passed):
                    break
                announce(self.describe(done + 1), done, self.expected_rounds(max_rounds))
                if (weights := self.reward_step()) is not None:
                    self.policy_step(weights)
                    self.has_policy = True
        if not (self.stop_reason or self.has_policy):
            raise SolverError("the time limit was reached before there was a policy")
        if not self.stop_reason:
            limit = "the time limit" if deadline.passed else f"max_rounds = {max_rounds:,}"
            self.stop_reason, self.cut_short = f"it reached {limit}", True

    def describe(self, number: int) -> str:
        """The progress message of a round."""
        return f"round {number}"

    def expected_rounds(self, max_rounds: int) -> int | None:
        """The length of the progress bar, if it has one."""
        return max_rounds


@dataclass(frozen=True, eq=False)
class Round:
    """A reward, the policy that was planned for it, and what that policy does."""

    weights: Floats
    policy: Any
    totals: Totals


class Search(Loop):
    """A loop whose answer is the policy of one round.

    It ends at a policy that meets the method's goal and behaves like the expert. The rounds do not
    improve steadily, so if there is none, the answer is the policy that is most like the expert.
    """

    converged = False

    def __init__(self, trial: Trial, *, constrained: bool = False) -> None:
        self.trial, self._constrained = trial, constrained
        self.rounds: list[Round] = []

    @abstractmethod
    def goal_met(self, last: Round) -> str | None:
        """If this round meets the method's goal, that in words."""

    def policy_step(self, weights: Floats) -> None:
        """Plan for the weights, and run the policy as the expert ran."""
        trial, policy = self.trial, self.trial.plan(weights)
        last = Round(weights, policy, trial.run(policy))
        reason = self.goal_met(last)
        like = not differences(trial, trial.expert, last.totals, trial.baseline)
        self.rounds.append(last)
        if reason and like:
            self.stop_reason, self.converged = reason, True

    def gaps(self) -> Floats:
        """μ_expert − μ, with a row for the random policy and then one for each round."""
        trial = self.trial
        found = [trial.baseline, *(x.totals for x in self.rounds)]
        return trial.rounded(trial.expert.mu - np.array([totals.mu for totals in found]))

    def lead(self, weights: Floats) -> float:
        """How much more than the random policy the expert earns, or how much less."""
        return abs(float((self.trial.expert.mu - self.trial.baseline.mu) @ weights))

    def advantages(self, found: Round) -> Floats:
        """What a round's policy earns over the expert under its reward, and that resampled."""
        return np.asarray((found.totals.features - self.trial.expert.features) @ found.weights)

    @cached_property
    def best(self) -> int:
        """The position of the round that is the answer."""
        if self.converged:
            return len(self.rounds) - 1
        return int(np.argmin([unlikeness(self.trial, x.totals) for x in self.rounds]))

    def history(self) -> pd.DataFrame:
        """What the policy of each round does."""
        rows = [
            (relative_distance(self.trial, x.totals), self.advantages(x)[0], *x.totals.outcome)
            for x in self.rounds
        ]
        table = pd.DataFrame(rows, columns=["distance", "advantage", "ended", "length"])
        return table.set_axis(table.index + 1).rename_axis("round").reset_index()

    @cached_property
    def behaviour(self) -> Behaviour:
        """The answer's policy beside the expert, on fresh runs."""
        last = self.rounds[-1]
        advantages, allowed = self.advantages(last), SHORTFALL_TOL * self.lead(last.weights)
        short = bool(advantages[0] < 0) and exceeds_noise(advantages, allowed)
        limit: Cause | None = "constraints" if self._constrained else None
        if self.cut_short and self.best == len(self.rounds) - 1:
            limit = "rounds"
        return judge(
            self.trial, self.rounds[self.best].policy, planner_fell_short=short, limit=limit
        )

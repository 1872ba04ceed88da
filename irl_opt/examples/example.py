"""What every built-in finite example holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_opt.algorithms.recover.paper import paper_problem
from irl_opt.model.features import as_features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.types import FeaturesLike, PolicyLike


@dataclass(frozen=True, eq=False)
class Example:
    """An MDP and an expert's policy, with the true reward where it is known.

    Attributes
    ----------
    mdp : MDP
        The model.
    policy : PolicyLike
        The expert's action in each state.
    features : FeaturesLike or None
        None means one weight per state.
    reward : numpy.ndarray or None
        The reward for which the expert is optimal.
    l1 : float
        A λ at which the paper's LP has an answer that is not zero.
    """

    mdp: MDP
    policy: PolicyLike
    features: FeaturesLike | None = None
    reward: Floats | None = None
    l1: float = 0.5

    def problem(self) -> Problem:
        """Declare the paper's LP for this expert.

        Returns
        -------
        Problem
            With λ = `l1` and R_max = 1.
        """
        return paper_problem(Problem(self.mdp, self.policy, features=self.features), self.l1)


def optimal_for(mdp: MDP, features: Any, weights: Iterable[float]) -> Example:
    """The example whose expert is optimal for these weights of the features."""
    reward = as_features(mdp, features).reward(np.fromiter(weights, float))
    return Example(mdp, plan(mdp, reward).policy, features, reward)


def planned(mdp: MDP, rng: np.random.Generator, *, share: float, features: Any = None) -> Example:
    """The optimal expert for random weights, of which `share` are positive and the rest zero."""
    checked = as_features(mdp, features)
    weights = np.zeros(len(checked.names))
    rewarded = rng.choice(len(weights), max(1, round(share * len(weights))), replace=False)
    weights[rewarded] = rng.uniform(0.5, 1.0, len(rewarded))
    return optimal_for(mdp, features, weights)

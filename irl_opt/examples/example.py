"""What every built-in finite example holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_opt.algorithms.paper import paper_problem
from irl_opt.arrays import Floats
from irl_opt.model.features import as_features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning import plan
from irl_opt.problem import Problem


@dataclass(frozen=True, eq=False)
class Example:
    """An MDP and an expert's policy, with the true reward where it is known."""

    mdp: MDP
    policy: Any
    features: Any = None
    reward: Floats | None = None
    l1: float = 0.5
    """A λ at which the paper's LP has an answer worth looking at."""

    def problem(self) -> Problem:
        """The paper's LP for this expert, with R_max = 1."""
        return paper_problem(Problem(self.mdp, self.policy, features=self.features), self.l1)


def planned(mdp: MDP, rng: np.random.Generator, *, share: float, features: Any = None) -> Example:
    """The optimal expert for random weights, of which `share` are positive and the rest zero."""
    checked = as_features(mdp, features)
    weights = np.zeros(len(checked.names))
    rewarded = rng.choice(len(weights), max(1, round(share * len(weights))), replace=False)
    weights[rewarded] = rng.uniform(0.5, 1.0, len(rewarded))
    reward = checked.reward(weights)
    return Example(mdp, plan(mdp, reward).policy, features, reward)

"""A reward that was fitted to estimated margins, and what can be claimed for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_opt.algorithms.estimate import Estimate
from irl_opt.arrays import Floats
from irl_opt.model.mdp import MDP


@dataclass(frozen=True)
class Agreement:
    """How often the expert's action is best under the reward, in states that the LP never saw."""

    share: float
    tied: float
    """The part of `share` in which another action is as good."""
    draws: int
    """The independent states, or episodes, behind it."""

    @property
    def standard_error(self) -> float:
        """Agresti and Coull's, which does not fall to zero at a share of 0 or 1."""
        return float(np.sqrt(self._center * (1 - self._center) / (self.draws + 4)))

    @property
    def interval(self) -> tuple[float, float]:
        """With about 95% confidence."""
        reach = 2 * self.standard_error
        return max(self._center - reach, 0.0), min(self._center + reach, 1.0)

    @property
    def _center(self) -> float:
        return (self.share * self.draws + 2) / (self.draws + 4)


@dataclass(frozen=True, eq=False, repr=False)
class SampledRecovery(Estimate):
    """A reward that was fitted to estimated margins.

    Its plot shows it where states have one or two coordinates, and else the largest weights.
    """

    agreement: Agreement | None
    """None where nothing was held out."""
    undetermined: tuple[Hashable, ...]
    """The features that entered no margin. Their weights are 0 for want of evidence."""
    sizes: Floats
    """The size of each feature: `r_max` bounds weight × size."""
    mdp: MDP | None
    """None for a simulator."""
    _reward_at: Callable[[Any, Floats], Floats]

    @property
    def objective(self) -> float:
        return self.solution.objective

    @property
    def reward(self) -> Any:
        """As a planner takes it: an array for an MDP, and a function of states for a simulator."""
        return self.reward_at(np.arange(self.mdp.n_states)) if self.mdp else self.reward_at

    def reward_at(self, states: Any) -> Floats:
        """The reward in each of a batch of states."""
        return self._reward_at(states, self.solution.point.weights)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.sizes)} weights, agreement={self.agreement})"

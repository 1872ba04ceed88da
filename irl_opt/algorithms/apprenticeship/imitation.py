"""Nearness to the expert's actions, which decides among the policies that match its features.

A policy's disagreement is its expected discounted number of steps at which it acts otherwise than
the expert would. In a state that no episode shows, the expert is taken to use each action as often
as it did elsewhere.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_opt.algorithms.apprenticeship.cuts import action_counts
from irl_opt.errors import InputError, SolverError
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import optimal_policy
from irl_opt.model.policy import policy_of
from irl_opt.numerics.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Imitation:
    """The expert's actions, as far as they are known."""

    mdp: MDP
    expert: Chain | Log

    @cached_property
    def _counts(self) -> Floats:
        expert = self.expert
        return expert.policy if isinstance(expert, Chain) else action_counts(self.mdp, expert)

    @property
    def seen(self) -> Mask:
        """The states in which the expert's choice is known."""
        return np.asarray(self._counts.any(axis=1))

    @cached_property
    def probabilities(self) -> Floats:
        """S×A: the chance that the expert takes each action."""
        usual = self.mdp.allowed * self._counts.sum(axis=0)
        return policy_of(self.mdp, np.where(self.seen[:, None], self._counts, usual))

    @cached_property
    def costs(self) -> Floats:
        """S×A: the chance that the expert takes another action."""
        return np.asarray(self.mdp.allowed * (1 - self.probabilities))

    @cached_property
    def nearest(self) -> tuple[Chain, Floats]:
        """The policy that disagrees least, with its disagreement in one step from each state.

        It acts as the expert did, and is planned in the other states.
        """
        mdp, seen = self.mdp, self.seen
        if isinstance(self.expert, Chain):
            return self.expert, np.zeros(mdp.n_states)
        planned, _ = optimal_policy(mdp, -self.costs, [])
        # Without discounting, the logged actions may never end, or may close several classes.
        with suppress(InputError, SolverError):
            chain = Chain(mdp, np.where(seen[:, None], self.probabilities, planned.policy))
            chain.visits()
            return chain, ~seen * planned.earned(self.costs)
        return planned, planned.earned(self.costs)

    def completed(self, policy: Floats) -> Floats:
        """The policy, with the actions of `nearest` in the states that it never reaches."""
        mdp, (nearest, _) = self.mdp, self.nearest
        unreached = mdp.criterion.replaceable(Chain(mdp, policy).matrix, nearest.matrix, mdp.start)
        return np.where(unreached[:, None], nearest.policy, policy)

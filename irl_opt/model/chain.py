"""Policy evaluation: the Markov chain of a policy π, and solves with I − γP_π.

    V = (I − γP_π)⁻¹ R_π          Q(s, a) = R(s, a) + γ P_a(s) V

A terminal state has an empty row in P_π, so V there is its own reward.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats, Sparse, csr
from irl_opt.model.features import Features
from irl_opt.model.linear import Solve, factorise
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Chain:
    """An MDP under fixed S×A action probabilities. The factorisation is made once."""

    mdp: MDP
    policy: Floats

    @cached_property
    def mixer(self) -> Sparse:
        """The S×(S·A) matrix that averages over the policy's actions.

        For a terminal state it picks the first entry, which holds that state's own reward.
        """
        n_states, n_actions = self.mdp.shape
        shares = self.policy.copy()
        shares[self.mdp.terminal, 0] = 1.0
        pairs = np.flatnonzero(shares)
        starts = np.searchsorted(pairs, np.arange(n_states + 1) * n_actions)
        return sparse.csr_array(
            (shares.ravel()[pairs], pairs, starts), (n_states, n_states * n_actions)
        )

    @cached_property
    def matrix(self) -> Sparse:
        """P_π."""
        return csr(self.mixer @ self.mdp.matrix)

    @cached_property
    def bellman(self) -> Sparse:
        """I − γP_π."""
        identity = sparse.eye_array(self.mdp.n_states, format="csr")
        return csr(identity - self.mdp.discount * self.matrix)

    @cached_property
    def _solve(self) -> Solve:
        return factorise(self.bellman)

    def solve(self, rhs: Floats, *, transposed: bool = False) -> Floats:
        """(I − γP_π)⁻¹ rhs, for a vector or a matrix."""
        return self._solve(rhs, transposed)

    def values(self, reward: Floats) -> Floats:
        """V under a reward of shape S or S×A."""
        return self.solve(reward if reward.ndim == 1 else self.mixer @ reward.ravel())

    def collected(self, features: Features) -> Sparse:
        """Φ_π: the S×k features that the policy collects in each state."""
        return csr(self.mixer @ features.matrix) if features.per_action else features.matrix

    def feature_values(self, features: Features) -> Floats:
        """The S×k matrix Ψ with V = Ψw."""
        return self.solve(self.collected(features).toarray())

    def visits(self) -> Floats:
        """The expected discounted number of visits to each state, from the MDP's start."""
        return self.solve(np.array(self.mdp.start), transposed=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # A factorisation cannot be sent to another process.
        return Chain, (self.mdp, self.policy)


def q_values(mdp: MDP, reward: Floats, values: Floats) -> Floats:
    """S×A: the value of one action and `values` after it; −∞ where it is not allowed."""
    ahead = (mdp.matrix @ values).reshape(mdp.shape)
    now = reward.reshape(mdp.n_states, -1)
    return np.where(mdp.allowed, now + mdp.discount * ahead, -np.inf)
